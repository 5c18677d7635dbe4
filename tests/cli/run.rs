use std::fs::{self, File};
use std::io::Read;

use onceledger::State;

use crate::site::{Finished, GATE, Site, sh};
use crate::support::{HOUR, state};

#[test]
fn a_command_runs_once_and_replays_byte_for_byte() {
    let site = Site::in_use();
    let mut rng = fastrand::Rng::with_seed(6);
    let noise: Vec<u8> = (0..300_000).map(|_| rng.u8(..)).collect();
    fs::write(site.path("noise"), &noise).unwrap();
    for _ in 0..2 {
        let ran = site.script("run --key k", "echo x >> effects; cat noise; printf é >&2").exits(0);
        assert!(ran.bytes == noise);
        assert_eq!(ran.err, "é");
    }
    assert_eq!(site.effects().len(), 1);
}

#[test]
fn a_replay_interleaves_the_streams_as_the_first_run_did() {
    let site = Site::in_use();
    let merged = ["first", "second"].map(|name| {
        let file = File::create(site.path(name)).unwrap();
        let script = "for n in $(seq 200); do echo out $n; echo err $n >&2; done";
        let mut command = site.command("run --key k", &sh(script));
        assert!(command.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap().success());
        fs::read_to_string(site.path(name)).unwrap()
    });
    assert_eq!(merged[0].lines().count(), 400);
    assert_eq!(merged[0], merged[1]);
}

#[test]
fn the_exit_status_decides_the_state() {
    for (flags, ending, code, after, runs) in [
        ("", "exit 0", 0, Some(State::Completed), 1),
        ("", "exit 3", 3, Some(State::InDoubt), 1),
        ("", "exit 75", 75, None, 2),
        ("", "kill -9 $$", 70, Some(State::InDoubt), 1),
        ("--refused-on 3,4", "exit 4", 4, Some(State::Refused), 1),
        ("--refused-on 3,4", "exit 5", 5, Some(State::InDoubt), 1),
        ("--retry-failures", "exit 3", 3, None, 2),
        ("--retry-failures --refused-on 3", "exit 3", 3, Some(State::Refused), 1),
        ("--retry-failures", "sh -c 'kill -9 $$'; exit", 137, Some(State::InDoubt), 1),
        ("--retry-failures", "kill -9 $$", 70, Some(State::InDoubt), 1),
        ("--retry-doubts 2", "kill -9 $$", 70, Some(State::InDoubt), 2),
    ] {
        let site = Site::new();
        let script = format!("echo x >> effects; {ending}");
        for _ in 0..2 {
            site.script(&format!("run --key k {flags}"), &script).exits(code);
        }
        assert_eq!((state(&site.scope(), "k"), site.effects().len()), (after, runs), "{ending}");
    }
}

#[test]
fn another_command_line_is_a_mismatch_and_another_scope_is_not() {
    let site = Site::new();
    site.call_with("run --key k -- echo", &["a b"]).exits(0);
    assert_eq!(site.call("run --key k -- echo a b").exits(65).out, "");
    assert_eq!(site.call("run --key k --scope other -- echo c").exits(0).out, "c\n");
}

#[test]
fn a_command_that_cannot_start_leaves_its_key_free() {
    let site = Site::new();
    site.call("run --key k -- ./missing").exits(127).says("./missing");
    fs::write(site.path("plain"), "").unwrap();
    site.call("run --key k -- ./plain").exits(126);
    site.call("run --key k -- true").exits(0);
}

#[test]
fn the_command_gets_the_input_and_a_steady_downstream_key() {
    let site = Site::new();
    let script = sh("cat; echo $ONCELEDGER_KEY $ONCELEDGER_DOWNSTREAM_KEY; exit 75");
    let [first, second] = [(); 2].map(|()| site.feed("run --key k", &script, "in ").exits(75).out);
    assert!(first.starts_with("in k ") && first.len() > 20, "{first}");
    assert_eq!(first, second);
}

#[test]
fn output_streams_while_the_command_runs_and_racers_wait_for_it() {
    let site = Site::new();
    let script = format!("printf early; {GATE}; printf late");
    let start =
        |flags| site.command(&format!("run --key k {flags}"), &sh(&script)).spawn().unwrap();
    let mut first = start("");
    let mut early = [0; 5];
    first.stdout.as_mut().unwrap().read_exact(&mut early).unwrap();
    assert_eq!(&early, b"early");

    let racers = [(); 4].map(|()| start("--wait 1m"));
    Finished::of(start("")).exits(69);
    Finished::of(start("--wait 300ms")).exits(69);
    site.open_gate();
    assert_eq!(Finished::of(first).exits(0).out, "late");
    for racer in racers {
        assert_eq!(Finished::of(racer).exits(0).out, "earlylate");
    }
    assert_eq!(site.effects().len(), 1);
}

#[test]
fn output_past_the_limit_streams_whole_and_never_replays_in_part() {
    let site = Site::new();
    let script = "echo x >> effects; head -c 17000000 /dev/zero";
    let first = site.script("run --key k", script).exits(0).says("cannot replay");
    assert_eq!(first.bytes.len(), 17_000_000);
    assert_eq!(site.script("run --key k", script).exits(76).says("succeeded earlier").out, "");
    assert_eq!(site.effects().len(), 1);
}

#[test]
fn a_reader_that_leaves_does_not_disturb_the_command() {
    let site = Site::in_use();
    let mut child = site.command("run --key k -- seq 100000", &[]).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(Finished::of(child).exits(0).err, "");
    assert_eq!(site.call("run --key k -- seq 100000").exits(0).out.lines().count(), 100_000);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_reported_and_kept() {
    let site = Site::new();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let child = site.command("run --key k -- echo hi", &[]).stdout(full).spawn().unwrap();
    Finished::of(child).exits(74);
    assert_eq!(site.call("run --key k -- echo hi").exits(0).out, "hi\n");
}

#[test]
fn retention_is_as_asked() {
    let site = Site::new();
    site.call("run --key day --retention 1d -- true").exits(0);
    site.call("run --key ever --retention forever -- true").exits(0);
    site.call("run --key unsaid -- true").exits(0);
    site.call("run --key none --retention 0s -- true").exits(64);
    let day = site.scope().get("day").unwrap().unwrap();
    assert_eq!(day.expires_at, Some(day.since + 24 * HOUR));
    for key in ["ever", "unsaid"] {
        assert_eq!(site.scope().get(key).unwrap().unwrap().expires_at, None);
    }
}

#[test]
fn a_resolved_key_replays_what_the_operator_gave() {
    for (finding, code, output) in [
        ("--completed", 0, ""),
        ("--completed --result \"sent\"", 0, "sent\n"),
        ("--completed --result {\"id\":7}", 0, "{\"id\":7}\n"),
        ("--completed --result {\"exit\":0}", 0, "{\"exit\":0}\n"),
        ("--completed --result-file bytes", 0, "\0raw"),
        ("--refused", 1, ""),
        ("--refused --result {\"exit\":4,\"output\":[[\"stdout\",\"no\"]]}", 4, "no"),
        ("--refused --result {\"exit\":0,\"output\":[]}", 1, "{\"exit\":0,\"output\":[]}\n"),
    ] {
        let site = Site::new();
        fs::write(site.path("bytes"), "\0raw").unwrap();
        site.script("run --key k", "kill -9 $$").exits(70);
        site.call(&format!("resolve k --reason checked {finding}")).exits(0);
        let replay = site.script("run --key k", "kill -9 $$").exits(code);
        assert_eq!((&*replay.out, &*replay.err), (output, ""), "{finding}");
    }
}
