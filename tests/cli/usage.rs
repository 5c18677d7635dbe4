//! What holds for every command.

use std::fs;

use crate::site::{Finished, Site};

const OPERATING: [&str; 14] = [
    "stats",
    "show k",
    "list",
    "export",
    "resolve k --completed --reason r",
    "expire k --reason r --yes",
    "keep --all",
    "reconcile -",
    "sweep",
    "compact",
    "verify",
    "backup copy",
    "salvage copy",
    "bench",
];

#[test]
fn only_run_and_each_make_a_ledger() {
    let site = Site::new();
    for words in OPERATING {
        site.call(words).exits(66);
        assert_eq!(fs::read_dir(site.path(".")).unwrap().count(), 0, "{words}");
    }
    site.call("run --ledger first --key k -- true").exits(0);
    site.call("each --ledger second --key-field id -- true").exits(0);
    site.call("stats --ledger first").exits(0);
    site.call("--ledger second stats").exits(0);
    site.call("stats").exits(66);
}

#[test]
fn a_directory_of_other_things_is_left_alone() {
    let site = Site::new();
    fs::write(site.path("notes"), "").unwrap();
    site.call("run --ledger . --key k -- true").exits(66).says("other than a ledger");
    assert_eq!(fs::read_dir(site.path(".")).unwrap().count(), 1);
}

#[test]
fn bad_arguments_have_a_status_of_their_own() {
    let site = Site::new();
    for words in [
        "frobnicate",
        "run --key k",
        "run --key= -- true",
        "run --key k --scope= -- true",
        "each --key-field id --scope= -- true",
        "each --key-field id --jobs 0 -- true",
        "run --key k --refused-on 0 -- true",
        "run --key k --refused-on 75 -- true",
        "run --key k --retry-doubts-within 1h -- true",
        "stats --fail-on-doubt soon",
        "each --key-field id --encoding klingon -- true",
        "each --key-field id --input missing.csv -- true",
        "reconcile - --where status=paid",
        "reconcile - --key-field a --downstream-field b",
        "reconcile - --key-field a --result-field b",
        "keep",
        "expire k --state completed --reason r",
        "expire --state completed --reason r",
        "resolve --all --completed --reason r",
        "resolve k --did-not-happen --status 200 --reason r",
        "show k --caller someone",
    ] {
        site.call(words).exits(64);
    }
    let unnamed = site.command("stats", &[]).env_remove("ONCELEDGER_LEDGER").spawn().unwrap();
    Finished::of(unnamed).exits(64).says("ONCELEDGER_LEDGER");
}

#[test]
fn every_command_has_an_example_a_completion_and_a_place_in_the_reference() {
    let site = Site::new();
    let (help, reference) = (site.call("--help").exits(0).out, include_str!("../../docs/cli.md"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help"].contains(name)).collect();
    assert!(names.len() > OPERATING.len());
    let scripts = ["bash", "zsh", "fish", "powershell"]
        .map(|shell| site.call(&format!("completions {shell}")).exits(0).out);
    for name in names {
        let usage = format!("onceledger {name}");
        let help = site.call(&format!("{name} --help")).exits(0).out;
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&usage)),
            "{name}"
        );
        assert!(scripts.iter().all(|script| script.contains(name)), "{name}");
        assert!(reference.contains(&usage), "{name}");
    }
}
