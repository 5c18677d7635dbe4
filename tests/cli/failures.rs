//! A failure is a doubt. The scripts pay through a mock gateway, which counts its charges.

use std::fs;

use onceledger::{Fingerprint, State};
use serde_json::json;

use crate::site::{Finished, Site, rows, sh};
use crate::support::{HOUR, granted, state};

/// The gateway charges once for each downstream key that it remembers. A file `down-KEY` is an
/// outage before the charge, and `after-KEY` holds what the script does after it.
const PAY: &str = r#"
    [ -e "down-$ONCELEDGER_KEY" ] && { echo cannot connect >&2; exit 7; }
    mkdir -p remembered
    mkdir "remembered/$ONCELEDGER_DOWNSTREAM_KEY" 2>/dev/null && echo "$ONCELEDGER_KEY" >> effects
    echo "sent $ONCELEDGER_KEY"
    [ ! -e "after-$ONCELEDGER_KEY" ] || . "./after-$ONCELEDGER_KEY""#;

impl Site {
    fn pay_each(&self, flags: &str) -> Finished {
        self.feed(&format!("each --key-field id {flags}"), &sh(PAY), rows(1..=3))
    }

    fn mend(&self, file: &str) {
        fs::remove_file(self.path(file)).unwrap();
    }

    fn forget_downstream_keys(&self) {
        fs::remove_dir_all(self.path("remembered")).unwrap();
    }
}

#[test]
fn a_script_that_pays_and_fails_is_in_doubt_and_replays_until_it_is_resolved() {
    for code in [1, 28, 70, 124, 137] {
        let site = Site::in_use();
        site.write("after-k", format!("echo no answer >&2; exit {code}"));
        for _ in 0..2 {
            let ran = site.script("run --key k", PAY).exits(code);
            assert_eq!((&*ran.out, &*ran.err), ("sent k\n", "no answer\n"));
        }
        let shown = site.call("show k --json").exits(0).json();
        assert_eq!((&shown["state"], &shown["expires_at"]), (&json!("in_doubt"), &json!(null)));
        assert_eq!(shown["failure"]["exit"], code);
        assert!(site.call("show k").out.contains("no answer"));
        site.call("stats --fail-on-doubt 0s").exits(70);

        site.call("resolve k --completed --result \"paid\" --reason found").exits(0);
        assert_eq!(site.script("run --key k", PAY).exits(0).out, "paid\n");
        assert_eq!(site.effects(), ["k"]);
    }
}

#[test]
fn a_failure_replays_while_someone_else_holds_its_doubt() {
    let site = Site::new();
    site.write("after-k", "exit 3");
    site.script("run --key k", PAY).exits(3);
    let _held = site.scope().take_doubt("k").unwrap().unwrap();
    assert_eq!(site.script("run --key k", PAY).exits(3).out, "sent k\n");
    site.script("run --key k --retry-failures", PAY).exits(69);
}

#[test]
fn a_batch_with_a_timeout_pays_nobody_twice_on_day_nine() {
    let site = Site::new();
    site.write("after-2", "exit 28");
    site.pay_each("").exits(70).says("line 2: key \"2\" is in doubt: exit status 28");
    site.let_pass(9 * 24 * HOUR);
    site.forget_downstream_keys();
    site.pay_each("").exits(70).says("0 done, 2 skipped, 0 refused, 1 in doubt");
    site.call("resolve 2 --completed --reason found").exits(0);
    site.pay_each("").exits(0).says("3 skipped");
    assert_eq!(site.effects(), ["1", "2", "3"]);
}

#[test]
fn retry_failures_reruns_the_row_that_failed_in_an_outage_and_no_other() {
    let site = Site::new();
    site.write("down-2", "");
    site.pay_each("").exits(70).says("2 done");
    site.pay_each("--retry-failures").exits(70).says("2 skipped, 0 refused, 1 in doubt");
    site.mend("down-2");
    site.pay_each("").exits(70).says("exit status 7 earlier");
    site.pay_each("--retry-failures").exits(0).says("1 done, 2 skipped");
    assert_eq!(site.effects(), ["1", "3", "2"]);
}

#[test]
fn retry_failures_never_reruns_a_kill_or_a_timeout() {
    let endings = [
        "exit 28",
        "exit 70",
        "exit 124",
        "sh -c 'kill $$'; exit",
        "exit 162",
        "exit 247",
        "kill -9 $$",
    ];
    for ending in endings {
        for first_flags in ["", "--retry-failures"] {
            let site = Site::new();
            site.write("after-2", ending);
            site.pay_each(first_flags).exits(70);
            site.mend("after-2");
            site.forget_downstream_keys();
            site.pay_each("--retry-failures").exits(70).says("0 done, 2 skipped");
            assert_eq!(site.effects().len(), 3, "{ending}");
        }
    }
}

#[test]
fn a_key_in_doubt_never_asks_to_be_tried_again() {
    let site = Site::new();
    let run = |flags: &str, status: &str| {
        site.write("status", status);
        site.script(&format!("run --key k {flags}"), "echo k >> effects; exit $(cat status)")
    };
    run("", "1").exits(1);
    run("--retry-failures", "75").exits(70).says("in doubt");
    run("", "0").exits(70).says("in doubt");
    assert_eq!(site.effects().len(), 2);
    run("--retry-failures", "0").exits(0);
}

#[test]
fn a_later_failure_does_not_hide_a_timeout() {
    let site = Site::new();
    site.write("after-2", "exit 124");
    site.pay_each("").exits(70);
    site.write("down-2", "");
    site.pay_each("--retry-doubts 2").exits(70).says("exit status 7");
    site.mend("down-2");
    site.forget_downstream_keys();
    site.pay_each("--retry-failures").exits(70).says("0 done");
    assert_eq!(site.effects().len(), 3);
}

#[test]
fn a_timeout_of_a_rerun_is_not_run_again() {
    let site = Site::new();
    site.write("down-2", "");
    site.pay_each("").exits(70);
    site.mend("down-2");
    site.write("after-2", "kill -9 $$");
    site.pay_each("--retry-failures").exits(70);
    site.forget_downstream_keys();
    site.pay_each("--retry-failures").exits(70);
    assert_eq!(site.effects(), ["1", "3", "2"]);
}

/// The first release stored every failure so, timeouts included.
#[test]
fn a_stored_refusal_is_never_rerun() {
    let site = Site::new();
    for code in [1, 124] {
        let command = Fingerprint::of_bytes(["sh", "-c", PAY].join("\0"));
        let transcript = json!({"exit": code, "output": [["stdout", "old"]]});
        granted(site.scope().claim(code.to_string(), command)).refuse(&transcript).unwrap();
        let ran = site.script(&format!("run --key {code} --retry-failures"), PAY).exits(code);
        assert_eq!(ran.out, "old");
        assert_eq!(state(&site.scope(), code.to_string()), Some(State::Refused));
    }
    assert_eq!(site.effects(), [""; 0]);
}

#[test]
fn doubts_are_retried_only_while_the_gateway_remembers_their_keys() {
    let site = Site::new();
    site.write("after-2", "exit 28");
    site.pay_each("").exits(70);
    site.write("after-2", "");
    site.pay_each("--retry-doubts 5").exits(0).says("1 done");
    assert_eq!(site.effects().len(), 3);

    for (flags, status, charges) in [("", 70, 3), ("--retry-doubts-within forever", 0, 4)] {
        let site = Site::new();
        site.write("after-2", "exit 28");
        site.pay_each("").exits(70);
        site.mend("after-2");
        site.let_pass(25 * HOUR);
        site.forget_downstream_keys();
        site.pay_each(&format!("--retry-doubts 5 {flags}")).exits(status);
        assert_eq!(site.effects().len(), charges);
    }
}

#[test]
fn paying_again_after_expire_reaches_the_gateway_as_a_new_charge() {
    let site = Site::new();
    site.pay_each("").exits(0);
    site.call("expire 2 --reason again --yes").exits(0);
    site.pay_each("").exits(0).says("1 done");
    assert_eq!(site.effects(), ["1", "2", "3", "2"]);
}

#[test]
fn a_rerun_writes_nothing_for_the_doubts_that_it_only_reports() {
    let site = Site::in_use();
    // Every change to the ledger uses up a token.
    let token_after_each = |key| {
        site.feed("each --key-field id", &sh("exit 1"), rows(1..=20)).exits(70);
        granted(site.scope().claim(key, Fingerprint::NONE)).token()
    };
    let (before, after) = (token_after_each("before"), token_after_each("after"));
    assert!(after - before < 10, "{before} to {after}");
}

#[test]
fn a_run_that_waits_does_so_for_whoever_is_resolving_its_doubt() {
    let site = Site::in_use();
    let kill = "kill -9 $$";
    site.script("run --key k", kill);
    let _held = site.scope().take_doubt("k").unwrap().unwrap();
    site.script("run --key k", kill).exits(70);
    site.script("run --key k --wait 100ms", kill).exits(69);
}
