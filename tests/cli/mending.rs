//! `resolve` and `expire`.

use std::time::Duration;

use onceledger::{Claim, Reason, State};
use serde_json::{Value, json};

use crate::site::{Finished, Site, complete, doubt};
use crate::support::{ANY, eventually, fill, granted, replayed, state};

/// Each change as "who: to (why: note)".
fn story(shown: &Finished) -> Vec<String> {
    let tell = |change: &Value| {
        let [actor, to, why, note] =
            ["actor", "to", "why", "note"].map(|field| change[field].as_str().unwrap());
        format!("{actor}: {to} ({why}: {note})")
    };
    shown.json()["history"].as_array().unwrap().iter().map(tell).collect()
}

#[test]
fn the_service_replays_what_was_resolved_and_history_says_who_did_it() {
    let site = Site::new();
    let scope = site.scope();
    doubt(&scope, "paid");
    doubt(&scope, "declined");
    site.call("resolve paid --completed --result {\"receipt\":0.1} --reason found").exits(0);
    site.call("resolve declined --refused --result \"no\" --reason found").exits(0);

    assert_eq!(replayed::<Value>(scope.claim("paid", ANY)), json!({"receipt": 0.1}));
    let Ok(Claim::Refused(why)) = scope.claim("declined", ANY) else { panic!("not refused") };
    assert_eq!(why.decode::<&str>().unwrap(), "no");
    let last = scope.get("paid").unwrap().unwrap().history().last().cloned().unwrap();
    assert_eq!((last.reason, &*last.actor, &*last.note), (Reason::Resolved, "operator", "found"));
}

#[test]
fn a_faulty_resolution_changes_nothing() {
    let site = Site::new();
    let scope = site.scope();
    doubt(&scope, "k");
    std::fs::File::create(site.path("huge")).unwrap().set_len((16 << 20) + 1).unwrap();
    for (flags, code) in [
        ("--completed", 64),
        ("--completed --reason=", 64),
        ("--reason r", 64),
        ("--completed --refused --reason r", 64),
        ("--completed --reason r --result unquoted", 64),
        ("--completed --reason r --result 123456789012345678901234567890", 64),
        ("--completed --reason r --result-file huge", 64),
        ("--completed --reason r --result-file missing", 64),
        ("--completed --reason r --scope other", 67),
        ("--did-not-happen --reason r", 77),
    ] {
        site.call(&format!("resolve k {flags}")).exits(code);
        assert_eq!(state(&scope, "k"), Some(State::InDoubt), "{flags}");
    }
    let _examined = scope.take_doubt("k").unwrap().unwrap();
    site.call("resolve k --completed --reason r").exits(69);
    complete(&scope, "done");
    site.call("resolve done --did-not-happen --reason r --yes").exits(68);
}

#[test]
fn freeing_a_key_warns_of_a_late_attempt_even_after_retries_have_given_up() {
    let site = Site::new();
    let scope = site.scope().retry_doubts(1).deadline(Duration::from_millis(1));
    let _late = granted(scope.claim("k", ANY));
    eventually("the deadline passes", || state(&scope, "k") == Some(State::InDoubt));
    let free = || site.call("resolve k --did-not-happen --reason r").exits(77);
    free().says("may still be working");
    drop(scope.claim("k", ANY).unwrap());
    free().says("the last attempt may still be running");
}

#[test]
fn a_piped_yes_is_not_consent() {
    let site = Site::new();
    complete(&site.scope(), "k");
    for words in ["expire k --reason r", "expire --all --scope default --reason r"] {
        site.feed(words, &[], "y\n").exits(77).says("--yes");
    }
    assert_eq!(site.ledger().list().count(), 1);
}

#[test]
fn show_tells_why_work_ran_again() {
    let site = Site::new();
    let scope = site.scope();
    doubt(&scope, "k");
    site.call("resolve k --did-not-happen --reason absent --yes --actor night-shift").exits(0);
    complete(&scope, "k");
    site.call("expire k --reason resend --yes").exits(0);
    assert_eq!(site.call("show k --json").exits(67).json()["state"], "absent");
    complete(&scope, "k");

    let expected = [
        "service: in_progress (claimed: )",
        "service: in_doubt (the outcome is unknown: )",
        "night-shift: absent (did not happen: absent)",
        "service: in_progress (claimed: )",
        "service: completed (settled: )",
        "operator: absent (expired: resend)",
        "service: in_progress (claimed: )",
        "service: completed (settled: )",
    ];
    assert_eq!(story(&site.call("show k --json").exits(0)), expected);
    site.call("expire --all --scope onceledger.audit --reason tidy --yes").exits(64);
}

#[test]
fn a_queued_item_that_did_not_happen_goes_back_to_its_queue() {
    let site = Site::new();
    let scope = site.scope();
    let _ = scope.accept("k", ANY).unwrap();
    drop(scope.take(1).unwrap());
    let resolved = site.call("resolve k --did-not-happen --reason absent --yes --json").exits(0);
    assert_eq!(resolved.json()["state"], "accepted");
    let told = story(&site.call("show k --json"));
    assert_eq!((told.len(), &*told[3]), (4, "operator: accepted (did not happen: absent)"));
}

#[test]
fn expiring_a_scope_spares_unsettled_keys_and_other_scopes() {
    let site = Site::new();
    let ledger = site.ledger();
    let charges = ledger.scope("charges");
    fill(&charges.scope("tenant"), 0..300);
    doubt(&charges, "lost");
    let _held = granted(charges.claim("held", ANY));
    complete(&ledger.scope("refunds"), "7");

    site.call("expire --all --reason r --yes").exits(64);
    for (key, code) in [("lost", 68), ("held", 68), ("unknown", 67)] {
        site.call(&format!("expire {key} --scope charges --reason r --yes")).exits(code);
    }
    let expired = site.call("expire --all --scope charges --reason staging --yes --json").exits(0);
    assert_eq!(expired.json(), json!({"expired": 300, "skipped": 0}));
    assert_eq!((charges.list().count(), ledger.scope("refunds").list().count()), (2, 1));
    let shown = site.call("show 7 --scope charges --scope tenant --json").exits(67);
    assert_eq!(story(&shown), ["operator: absent (whole scope expired: staging)"]);
}
