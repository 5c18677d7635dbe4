//! What the integration tests share.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use onceledger::{Attempt, Claim, Doubt, Fingerprint, Result, Scope, State};

pub const ANY: Fingerprint = Fingerprint::NONE;
pub const MILLI: Duration = Duration::from_millis(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const WEEK: Duration = Duration::from_hours(7 * 24);

/// A path for a ledger, in a directory that is removed on drop.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn ledger(&self) -> PathBuf {
        self.join("ledger")
    }
}

#[track_caller]
pub fn granted(claim: Result<Claim>) -> Attempt {
    match claim {
        Ok(Claim::Granted(attempt)) => attempt,
        other => panic!("expected a grant, got {other:?}"),
    }
}

#[track_caller]
pub fn in_doubt(claim: Result<Claim>) -> Doubt {
    match claim {
        Ok(Claim::InDoubt(doubt)) => doubt,
        other => panic!("expected a doubt, got {other:?}"),
    }
}

#[track_caller]
pub fn replayed<T: serde::de::DeserializeOwned>(claim: Result<Claim>) -> T {
    match claim {
        Ok(Claim::Completed(stored)) => stored.decode().unwrap(),
        other => panic!("expected a replay, got {other:?}"),
    }
}

#[track_caller]
pub fn state(scope: &Scope, key: impl AsRef<[u8]>) -> Option<State> {
    scope.get(key).unwrap().map(|entry| entry.state)
}

/// Completes the keys `"0"`, `"1"` and so on, each with its own number.
pub fn fill(scope: &Scope, keys: std::ops::Range<u32>) {
    for start in keys.clone().step_by(100) {
        let chunk = start..keys.end.min(start + 100);
        let mut batch = scope.ledger().batch();
        let claims = scope.claim_many(chunk.clone().map(|key| (key.to_string(), ANY)));
        for (key, claim) in chunk.zip(claims) {
            batch.complete(granted(claim), &key);
        }
        batch.commit().into_iter().for_each(Result::unwrap);
    }
}

/// Waits for something that a background thread or another process brings about.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_mins(1), "gave up waiting until {what}");
        std::thread::sleep(5 * MILLI);
    }
}

pub fn copy_directory(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(std::io::Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// The running test, started again as another process. It is killed on drop.
pub struct Peer {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

const ROLE: &str = "ONCELEDGER_TEST_PEER";

/// In a [`Peer`], the argument that it was started with.
pub fn peer_argument() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// Sends a line from a [`Peer`] to its parent.
pub fn say(line: impl std::fmt::Display) {
    println!("\n>> {line}");
}

/// Leaves a [`Peer`] running until it is killed, or its parent dies.
pub fn linger() -> ! {
    let _ = std::io::stdin().read_line(&mut String::new());
    std::process::exit(0)
}

impl Peer {
    /// Call it on the test's own thread, whose name is the test's.
    pub fn start(argument: impl AsRef<std::ffi::OsStr>) -> Self {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([&test, "--exact", "--nocapture", "--include-ignored"])
            .env(ROLE, argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output }
    }

    /// The next thing that it [says](say); `None` once it has ended.
    pub fn hear(&mut self) -> Option<String> {
        let mut lines = (&mut self.output).lines().map(std::io::Result::unwrap);
        lines.find_map(|line| line.strip_prefix(">> ").map(str::to_owned))
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.kill();
    }
}
