//! The command line, with a URL for its ledger.

#[allow(dead_code, reason = "the tests in a directory use the rest")]
#[path = "../cli/site.rs"]
mod site;
#[path = "../cli/stores/mod.rs"]
mod stores;

use std::process::Command;
use std::time::Duration;

use onceledger::{Builder, Ledger};

use crate::copying::{contents, populate};
use crate::harness::server::PASSWORD;
use crate::site::Site;
use crate::support::{ANY, Scratch, granted};

/// Where the tests in `stores` run.
fn new_site() -> site::Site {
    site::Site::new().with_store(Site::new())
}

impl site::Store for Site {
    fn location(&self) -> String {
        self.url()
    }

    fn open(&self, builder: Builder) -> Ledger {
        Self::open(self, builder)
    }

    fn let_pass(&self, time: Duration) {
        let now = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        let ahead = self.sql(&format!("SELECT @.wall() - {now} + {}", time.as_millis()));
        self.sql(&format!(
            "CREATE OR REPLACE FUNCTION @.wall() RETURNS bigint LANGUAGE sql AS 'SELECT {now} + {ahead}'"
        ));
    }
}

/// Gives all that the command printed, which never has a password in it.
#[track_caller]
fn call(scratch: &Scratch, words: &str, status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_onceledger"));
    command.current_dir(scratch.join(".")).args(words.split(' ')).env("PGPASSWORD", PASSWORD);
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{words}: {printed}");
    assert!(!printed.contains("hunter2"), "{printed}");
    printed
}

#[test]
fn commands_work_on_a_url() {
    let (url, scratch) = (Site::new().url(), Scratch::new());
    call(&scratch, &format!("stats --ledger {url}"), 66);
    let first = call(&scratch, &format!("run --ledger {url} --key k -- mktemp -p ."), 0);
    let again = call(&scratch, &format!("run --ledger {url} --key k -- mktemp -p ."), 0);
    assert!(again.contains(first.lines().next().unwrap()));
    assert_eq!(std::fs::read_dir(scratch.join(".")).unwrap().count(), 1);

    let bare = url.replace(&format!(":{PASSWORD}"), "");
    for words in ["show k", "show k --json", "list", "export"] {
        assert!(call(&scratch, &format!("{words} --ledger {bare}"), 0).contains("completed"));
    }
    for words in ["stats", "sweep", "compact", "verify", "expire k --reason r --yes"] {
        call(&scratch, &format!("{words} --ledger {url}"), 0);
    }
    assert!(call(&scratch, &format!("show k --ledger {url}"), 67).contains("expired: r"));
}

#[test]
fn a_url_in_the_wrong_place_is_neither_printed_nor_made_a_directory() {
    let (url, scratch) = (Site::new().url(), Scratch::new());
    for words in [
        format!("stats {url}"),
        url.clone(),
        format!("stats --leger={url}"),
        format!("stats --fail-on-doubt={url}"),
        format!("bench --ledger {url}"),
        format!("salvage --ledger {url} copy"),
        format!("salvage --ledger copy {url}"),
        format!("backup --ledger copy {url}"),
        format!("run --key k --ledger {} -- true", url.replace("://", ":/")),
        format!("run --key k --ledger {} -- true", url.replace("postgres:", "pg:")),
    ] {
        call(&scratch, &words, 64);
    }
    call(&scratch, &format!("stats --ledger {}", url.replace("sesame", "wrong")), 74);
    call(&scratch, &format!("--ledger {url} --help"), 0);
    assert_eq!(std::fs::read_dir(scratch.join(".")).unwrap().count(), 0);
}

#[test]
fn copy_moves_a_stopped_ledger_there_and_back() {
    let (site, scratch) = (Site::new(), Scratch::new());
    let (there, back) = (
        format!("copy --ledger ledger {}", site.url()),
        format!("copy --ledger {} back", site.url()),
    );
    let source = Ledger::open(scratch.ledger()).unwrap();
    populate(&source);
    let held = granted(source.scope("s").claim("held", ANY));
    let token = held.token();
    assert!(call(&scratch, &there, 69).contains("in progress"));
    held.release().unwrap();
    let keys = contents(&source);
    drop(source);

    assert!(call(&scratch, &there, 0).starts_with(&format!("Copied {} keys.", keys.len())));
    call(&scratch, &back, 0);
    for again in [there, back] {
        assert!(call(&scratch, &again, 64).contains("not empty"));
    }
    for copy in [site.open(Ledger::builder()), Ledger::open_existing(scratch.join("back")).unwrap()]
    {
        assert_eq!(contents(&copy), keys);
        assert!(granted(copy.scope("s").claim("held", ANY)).token() > token);
    }
}
