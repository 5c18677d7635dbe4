//! `run` and `each` say when they start a new ledger or scope.

use std::fs;

use crate::site::{Finished, Site, complete, rows, sh};

const NOISY: &str = "echo working >&2";

#[test]
fn a_relative_path_from_another_directory_is_announced_before_the_first_row() {
    let site = Site::new();
    fs::write(site.path("rows"), rows(1..=2)).unwrap();
    let each_in = |directory: &str| {
        fs::create_dir_all(site.path(directory)).unwrap();
        let mut command = site.command("each --key-field id", &sh(NOISY));
        command.current_dir(site.path(directory)).stdin(fs::File::open(site.path("rows")).unwrap());
        Finished::of(command.spawn().unwrap()).exits(0).err
    };
    for directory in ["home", "elsewhere"] {
        let said = each_in(directory);
        let first_line = said.lines().next().unwrap();
        assert!(first_line.starts_with("onceledger: starting a new ledger in "), "{said}");
        assert!(first_line.contains(directory), "{said}");
    }
    assert!(!each_in("home").contains("new"));
}

#[test]
fn a_scope_with_no_keys_of_its_own_is_announced() {
    for command in ["each --key-field id", "run --key 1"] {
        let site = Site::new();
        complete(&site.ledger().scope("payouts").scope("march"), "0");
        let call =
            |scopes| site.feed(&format!("{command} {scopes}"), &sh(NOISY), rows([1])).exits(0);
        assert!(!call("--scope payouts --scope march").err.contains("new"));
        for (scopes, name) in [
            ("", "default"),
            ("--scope payouts", "payouts"),
            ("--scope payouts --scope april", "payouts > april"),
        ] {
            let said = call(scopes).err;
            assert!(
                said.starts_with(&format!("onceledger: starting a new scope \"{name}\"")),
                "{said}"
            );
            assert!(!call(scopes).err.contains("new"));
        }
    }
}
