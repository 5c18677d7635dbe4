//! `run` and `each` with batch files.

use std::fs;

use onceledger::State;

use crate::site::{Finished, Site, rows};
use crate::support::{eventually, state};

/// Waits for the test, or for its directory to be removed.
const GATE: &str = ":wait\nif exist effects if not exist gate goto wait";

impl Site {
    /// Writes a batch file that records an effect and then does `rest`, and gives its arguments.
    fn batch_file(&self, rest: &str) -> [&'static str; 4] {
        let text = format!("@echo off\n>>effects echo %ONCELEDGER_KEY%\n{rest}\n");
        fs::write(self.path("work.bat"), text.replace('\n', "\r\n")).unwrap();
        ["--", "cmd", "/c", "work.bat"]
    }
}

#[test]
fn a_command_runs_once_and_replays_both_streams() {
    let site = Site::in_use();
    let work = site.batch_file("echo %ONCELEDGER_DOWNSTREAM_KEY%\n>&2 echo warning");
    let [first, second] = [(); 2].map(|()| site.call_with("run --key k", &work).exits(0));
    assert_eq!(first.out.trim(), site.scope().get("k").unwrap().unwrap().downstream_key());
    assert_eq!(first.err, "warning\r\n");
    assert_eq!((first.bytes, first.err), (second.bytes, second.err));
    assert_eq!(site.effects(), ["k"]);
}

#[test]
fn the_exit_status_decides_the_state() {
    const ACCESS_VIOLATION: i32 = 0xC000_0005_u32.cast_signed();
    for (flags, ending, code, after, runs) in [
        ("", 3, 3, Some(State::InDoubt), 1),
        ("", 1603, 1603, Some(State::InDoubt), 1),
        ("", 75, 75, None, 2),
        ("--refused-on 1603", 1603, 1603, Some(State::Refused), 1),
        ("--retry-failures", 3, 3, None, 2),
        ("--retry-failures", 28, 28, Some(State::InDoubt), 1),
        ("--retry-failures", ACCESS_VIOLATION, 70, Some(State::InDoubt), 1),
    ] {
        let site = Site::new();
        let work = site.batch_file(&format!("exit {ending}"));
        for _ in 0..2 {
            site.call_with(&format!("run --key k {flags}"), &work).exits(code);
        }
        assert_eq!((state(&site.scope(), "k"), site.effects().len()), (after, runs), "{ending}");
    }
}

#[test]
fn a_missing_command_leaves_its_key_free() {
    let site = Site::new();
    site.call("run --key k -- no-such-program").exits(127);
    site.call("run --key k -- true").exits(0);
}

#[test]
fn killing_the_wrapper_neither_frees_the_key_nor_loses_the_result() {
    let site = Site::new();
    let work = site.batch_file(&format!("{GATE}\necho receipt"));
    let mut wrapper = site.command("run --key k", &work).spawn().unwrap();
    site.await_effects(1);
    wrapper.kill().unwrap();
    wrapper.wait().unwrap();

    site.call_with("run --key k", &work).exits(69);
    site.open_gate();
    assert_eq!(site.call_with("run --key k --wait 1m", &work).exits(0).out, "receipt\r\n");
    assert_eq!(site.effects(), ["k"]);
}

#[test]
fn killing_the_supervisor_leaves_the_key_in_doubt() {
    let site = Site::new();
    let work = site.batch_file(GATE);
    let wrapper = site.command("run --key k", &work).spawn().unwrap();
    site.await_effects(1);
    let supervisor = site.scope().get("k").unwrap().unwrap().history()[0].pid.to_string();
    let killer = site.program("taskkill").args(["/f", "/pid", &supervisor]).spawn();
    Finished::of(killer.unwrap()).exits(0);
    eventually("its death is seen", || state(&site.scope(), "k") == Some(State::InDoubt));
    site.open_gate();
    Finished::of(wrapper).exits(70).says("supervisor was killed");
    site.call_with("run --key k", &work).exits(70);
    assert_eq!(site.effects(), ["k"]);
}

#[test]
fn a_batch_with_a_failure_runs_only_that_row_again() {
    let site = Site::new();
    let work = site.batch_file("if not exist gate if %ONCELEDGER_KEY%==2 exit 7\nexit 0");
    let each = |flags| site.feed(&format!("each --key-field id {flags}"), &work, rows(1..=3));
    each("").exits(70).says("2 done, 0 skipped, 0 refused, 1 in doubt");
    site.open_gate();
    each("").exits(70).says("0 done, 2 skipped");
    each("--retry-failures").exits(0).says("1 done, 2 skipped");
    assert_eq!(site.effects(), ["1", "2", "3", "2"]);
}
