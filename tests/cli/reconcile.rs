use serde_json::Value;

use crate::site::{Finished, Site, complete, doubt, ways_to_save};
use crate::support::{ANY, fill, granted};

fn differences(report: &Finished) -> Vec<String> {
    let tell =
        |line: &Value| Some(format!("{} {}", line["difference"].as_str()?, line["key"].as_str()?));
    let mut found: Vec<_> = report.lines().iter().filter_map(tell).collect();
    found.sort();
    found
}

#[test]
fn every_kind_of_difference_is_found() {
    let site = Site::new();
    let scope = site.scope();
    for key in ["both", "here", "twice"] {
        complete(&scope, key);
    }
    for key in ["declined", "declined-but-there"] {
        granted(scope.claim(key, ANY)).refuse("no").unwrap();
    }
    doubt(&scope, "doubt");
    doubt(&scope, "doubt-there");
    let _held = granted(scope.claim("held", ANY));
    complete(&site.ledger().scope("other"), "there");

    let file = "both\ntwice\nthere\ntwice\ndoubt-there\ndeclined-but-there\nheld\n";
    let report = site.feed("reconcile - --json", &[], file).exits(1);
    let expected = [
        "in_doubt_but_there doubt-there",
        "only_here here",
        "only_there declined-but-there",
        "only_there there",
        "there_twice twice",
    ];
    assert_eq!(differences(&report), expected);
    let table = site.feed("reconcile -", &[], file).exits(1).out;
    assert!(table.contains("2 matched, 1 only here, 2 only there, 1 there twice, 1 in doubt but"));
    assert!(table.contains("1 in doubt and not there, 1 in progress"), "{table}");
}

#[test]
fn any_one_difference_fails_the_check() {
    let site = Site::new();
    complete(&site.scope(), "a");
    doubt(&site.scope(), "lost");
    for (file, code) in [("a", 0), ("", 1), ("a\nb", 1), ("a\na", 1), ("a\nlost", 1)] {
        site.feed("reconcile -", &[], file).exits(code);
    }
}

#[test]
fn the_period_limits_what_the_file_must_have() {
    let site = Site::new();
    complete(&site.scope(), "a");
    for (period, file, code) in [
        ("--since 1h", "", 1),
        ("--until 1h", "", 0),
        ("--until 1h", "a", 0),
        ("--until 1h", "a\na", 1),
    ] {
        site.feed(&format!("reconcile - {period}"), &[], file).exits(code);
    }
}

#[test]
fn a_key_that_two_nested_scopes_completed_is_expected_twice() {
    let site = Site::new();
    complete(&site.scope().scope("first"), "a");
    complete(&site.scope().scope("second"), "a");
    for (file, expected) in [("a", "only_here a"), ("a\na", ""), ("a\na\na", "there_twice a")] {
        assert_eq!(differences(&site.feed("reconcile - --json", &[], file)).concat(), expected);
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let site = Site::new();
    let longest = "k".repeat(1024);
    let keys = [&longest, "заказ-1", "注文 2", "007", " padded "];
    for key in keys {
        complete(&site.scope(), key);
    }
    for (way, bytes) in ways_to_save(&(keys.join("\n") + "\n")) {
        std::fs::write(site.path("keys"), bytes).unwrap();
        assert!(site.call("reconcile keys").exits(0).out.starts_with("5 matched"), "{way}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_an_error_and_not_a_difference() {
    let site = Site::new();
    complete(&site.scope(), "a");
    site.call("reconcile missing").exits(64).says("missing");
    for (file, why) in [
        (&b"a\ncaf\xE9\n"[..], "line 2: it is not UTF-8"),
        (b"a\0\n\0", "line 1: it is not UTF-8"),
        (b"a\rb\r", "line 1: it holds a bare carriage return"),
        (&[b'k'; 1025], "line 1: it is longer than the limit of 1024"),
    ] {
        assert_eq!(site.feed("reconcile -", &[], file).exits(64).says(why).out, "");
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_difference() {
    let site = Site::new();
    fill(&site.scope(), 0..3000);
    let mut child = site.command("reconcile -", &[]).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(Finished::of(child).exits(1).err, "");
}
