//! A directory with a ledger in it, and ways to run the binary there.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use onceledger::{Builder, Ledger, ManualClock, Scope};
use serde_json::Value;

use crate::support::{ANY, Scratch, eventually, granted};

pub struct Site {
    scratch: Scratch,
    store: Box<dyn Store>,
}

/// Where a site keeps its ledger.
pub trait Store: Sync {
    /// What `--ledger` takes, in the site's directory.
    fn location(&self) -> String;

    fn open(&self, builder: Builder) -> Ledger;

    /// Moves the ledger's time on. Nobody may have it open.
    fn let_pass(&self, time: Duration);
}

struct Directory(PathBuf);

impl Store for Directory {
    fn location(&self) -> String {
        "ledger".to_owned()
    }

    fn open(&self, builder: Builder) -> Ledger {
        builder.open(&self.0).unwrap()
    }

    fn let_pass(&self, time: Duration) {
        let clock = ManualClock::new();
        let ledger = self.open(Ledger::builder().clock(clock.clone()));
        clock.advance(time);
        // Only a write records the time.
        granted(ledger.scope("time").claim("now", ANY)).release().unwrap();
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

impl Finished {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code(),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
            bytes: output.stdout,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {:.2000}\nstderr: {:.2000}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "{words:?} is not in {:?}", self.err);
        self
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Site {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        Self { store: Box::new(Directory(scratch.ledger())), scratch }
    }

    #[allow(dead_code, reason = "the tests on PostgreSQL share this file")]
    pub fn with_store(self, store: impl Store + 'static) -> Self {
        Self { store: Box::new(store), ..self }
    }

    pub fn let_pass(&self, time: Duration) {
        self.store.let_pass(time);
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(file), contents).unwrap();
    }

    /// With a ledger whose default scope is in use, so that no call says that either is new.
    pub fn in_use() -> Self {
        let site = Self::new();
        complete(&site.scope(), "earlier");
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.join(name)
    }

    pub fn ledger(&self) -> Ledger {
        self.store.open(Ledger::builder().actor("service"))
    }

    pub fn scope(&self) -> Scope {
        self.ledger().scope("default")
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path("."))
            .env("ONCELEDGER_LEDGER", self.store.location())
            .env("ONCELEDGER_ACTOR", "operator")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// The binary, with `words` split at spaces, and then `more` as they are.
    pub fn command(&self, words: &str, more: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_onceledger"));
        let mut words = words.to_owned();
        if cfg!(windows) {
            words = words.replace("-- true", "-- cmd /c rem").replace("-- echo", "-- cmd /c echo");
        }
        command.args(words.split_whitespace()).args(more);
        command
    }

    pub fn call(&self, words: &str) -> Finished {
        self.call_with(words, &[])
    }

    pub fn call_with(&self, words: &str, more: &[&str]) -> Finished {
        self.feed(words, more, b"")
    }

    pub fn feed(&self, words: &str, more: &[&str], input: impl AsRef<[u8]>) -> Finished {
        let mut child = self.command(words, more).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|threads| {
            threads.spawn(move || stdin.write_all(input));
            Finished::of(child)
        })
    }

    /// Calls `run` or `each` on a script.
    pub fn script(&self, words: &str, script: &str) -> Finished {
        self.call_with(words, &sh(script))
    }

    /// What scripts have appended to the file `effects`.
    pub fn effects(&self) -> Vec<String> {
        let text = fs::read_to_string(self.path("effects")).unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    pub fn await_effects(&self, count: usize) {
        eventually("the script has begun", || self.effects().len() >= count);
    }

    /// Lets scripts that are at the [`GATE`] go on.
    pub fn open_gate(&self) {
        fs::write(self.path("gate"), "").unwrap();
    }
}

/// Records an effect, and waits for the test, or for its directory to be removed.
pub const GATE: &str = "echo $ONCELEDGER_KEY >> effects
    while [ -e effects ] && [ ! -e gate ]; do sleep 0.01; done";

/// The arguments that run a script in the platform's shell.
pub fn sh(script: &str) -> [&str; 4] {
    if cfg!(windows) { ["--", "cmd", "/c", script] } else { ["--", "sh", "-c", script] }
}

/// JSON Lines with these ids.
pub fn rows(ids: impl IntoIterator<Item = u32>) -> String {
    ids.into_iter().map(|id| serde_json::json!({ "id": id }).to_string() + "\n").collect()
}

pub fn complete(scope: &Scope, key: impl AsRef<[u8]>) {
    granted(scope.claim(key, ANY)).complete("receipt").unwrap();
}

pub fn doubt(scope: &Scope, key: impl AsRef<[u8]>) {
    granted(scope.claim(key, ANY)).leave_in_doubt().unwrap();
}

/// The same text, as different programs save it.
pub fn ways_to_save(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    vec![
        ("clean", text.into()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("no final newline", text.trim_end().into()),
        ("blank lines", format!("\n{}", text.replace('\n', "\n\n \t\n")).into()),
        ("trailing spaces", text.replace('\n', " \n").into()),
        ("joined files", text.replace('\n', "\n\u{FEFF}").into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("BOM", marked.into()),
    ]
}
