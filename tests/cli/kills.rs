//! Signals to the wrapper, to the supervisor, and to the whole job.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Child;

use onceledger::State;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::site::{Finished, GATE, Site, sh};
use crate::support::state;

const ROWS: &str = "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n";

/// In a process group of its own, as a shell starts it.
fn start_job(site: &Site, words: &str, script: &str, input: &str) -> Child {
    let mut job = site.command(words, &sh(script)).process_group(0).spawn().unwrap();
    job.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    site.await_effects(1);
    job
}

#[test]
fn killing_the_wrapper_neither_frees_the_key_nor_loses_the_result() {
    for signal in [Signal::KILL, Signal::TERM] {
        let site = Site::new();
        let script = format!("{GATE}; echo receipt");
        let mut wrapper = start_job(&site, "run --key k", &script, "");
        kill_process(Pid::from_child(&wrapper), signal).unwrap();
        wrapper.wait().unwrap();
        drop(wrapper);

        site.script("run --key k", &script).exits(69);
        site.call("resolve k --did-not-happen --reason guess --yes").exits(68);
        site.open_gate();
        assert_eq!(site.script("run --key k --wait 1m", &script).exits(0).out, "receipt\n");
        assert_eq!(site.effects().len(), 1);
    }
}

#[test]
fn killing_the_whole_job_leaves_the_key_in_doubt() {
    for signal in [Signal::KILL, Signal::TERM] {
        let site = Site::new();
        let job = start_job(&site, "run --key k", GATE, "");
        kill_process_group(Pid::from_child(&job), signal).unwrap();
        Finished::of(job);
        site.script("run --key k --wait 1m", GATE).exits(70);
        assert_eq!(site.effects().len(), 1);
    }
}

#[test]
fn a_command_that_outlives_a_signal_is_still_recorded() {
    let site = Site::new();
    let job = start_job(&site, "run --key k", &format!("trap '' TERM; {GATE}"), "");
    kill_process_group(Pid::from_child(&job), Signal::TERM).unwrap();
    site.open_gate();
    Finished::of(job);
    assert_eq!(state(&site.scope(), "k"), Some(State::Completed));
}

#[test]
fn killing_the_supervisor_leaves_the_key_in_doubt() {
    let site = Site::new();
    site.script("run --key k", "kill -9 $PPID").exits(70).says("supervisor was killed");
    assert_eq!(state(&site.scope(), "k"), Some(State::InDoubt));
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let site = Site::new();
    let outer = "trap '' HUP; exec \"$0\" run --key k -- sh -c 'kill -HUP $$; echo alive'";
    let child = site.program("sh").args(["-c", outer, env!("CARGO_BIN_EXE_onceledger")]).spawn();
    assert_eq!(Finished::of(child.unwrap()).exits(0).out, "alive\n");
}

#[test]
fn a_batch_whose_wrapper_is_killed_finishes_its_row_and_begins_no_other() {
    let site = Site::new();
    let mut wrapper = start_job(&site, "each --key-field id", GATE, ROWS);
    wrapper.kill().unwrap();
    wrapper.wait().unwrap();
    site.open_gate();
    Finished::of(wrapper).says("1 done, 0 skipped").says("interrupted");

    site.feed("each --key-field id", &sh(GATE), ROWS).exits(0).says("2 done, 1 skipped");
    assert_eq!(site.effects(), ["1", "2", "3"]);
}

#[test]
fn a_stopped_batch_does_not_wait_for_more_input() {
    let site = Site::new();
    let mut job = start_job(&site, "each --key-field id", GATE, "{\"id\":1}\n");
    let _still_open = job.stdin.take();
    kill_process_group(Pid::from_child(&job), Signal::TERM).unwrap();
    Finished::of(job).says("0 done, 0 skipped, 0 refused, 1 in doubt").says("interrupted");
}
