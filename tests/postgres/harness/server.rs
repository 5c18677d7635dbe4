//! A PostgreSQL server on loopback, in a temporary directory.

// The benchmark uses only part of this.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};

pub const PASSWORD: &str = "hunter2-sesame";
/// The server refuses to run as root.
const NOBODY: u32 = 65534;

/// `PG_BINDIR` chooses a version. Debian keeps the server's programs off the `PATH`.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(chosen) = std::env::var_os("PG_BINDIR") {
        return chosen.into();
    }
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin"));
    programs.filter(|programs| programs.join("initdb").exists()).max().unwrap_or_default()
});

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn unprivileged(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/");
    command
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn url_at(port: u16, schema: &str) -> String {
    format!("postgres://ledger:{PASSWORD}@127.0.0.1:{port}/postgres?schema={schema}")
}

/// Runs a shell script when it is dropped, or when this process dies.
pub struct Undertaker(Child);

impl Undertaker {
    pub fn new(script: &str, arguments: &[&OsStr]) -> Self {
        let mut shell = unprivileged("sh");
        shell.args(["-c", &format!("read -r _; {script}"), "sh"]).args(arguments).process_group(0);
        Self(
            shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Undertaker {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub struct Server {
    pub port: u16,
    pub home: PathBuf,
    _undertaker: Undertaker,
}

impl Server {
    pub fn new() -> Self {
        let server = Self::initialised();
        server.start();
        server
    }

    /// One that is yet to be started.
    pub fn initialised() -> Self {
        let server = Self::vacant();
        server.write("password", PASSWORD);
        run(server
            .program("initdb")
            .args(["-D", "data", "-U", "ledger", "--pwfile=password", "--no-sync", "--no-locale"])
            .args(["--encoding=UTF8", "--auth-local=trust", "--auth-host=scram-sha-256"]));
        server
    }

    /// Makes it a standby that has all of the primary's data so far, and will get no more.
    pub fn start_as_stale_standby(&self, primary: &Self) {
        let mut backup = self.program("pg_basebackup");
        run(primary.aim(&mut backup).args(["-D", "data", "--checkpoint=fast", "--no-sync"]));
        self.write("data/standby.signal", "");
        self.start();
    }

    /// A port and a directory, with no data.
    pub fn vacant() -> Self {
        let home = tempfile::Builder::new().prefix("onceledger-pg-").tempdir().unwrap().keep();
        hand_over(&home);
        let undertaker = Undertaker::new(
            r#""$1" stop -D "$2/data" -m immediate; rm -rf "$2""#,
            &[PROGRAMS.join("pg_ctl").as_ref(), home.as_ref()],
        );
        Self { port: free_port(), home, _undertaker: undertaker }
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = unprivileged(PROGRAMS.join(name));
        command.current_dir(&self.home);
        command
    }

    fn aim<'a>(&self, client: &'a mut Command) -> &'a mut Command {
        client.args(["-U", "ledger", "-p", &self.port.to_string(), "-h"]).arg(&self.home)
    }

    pub fn write(&self, name: &str, contents: &str) {
        let path = self.home.join(name);
        std::fs::write(&path, contents).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
        hand_over(&path);
    }

    pub fn start(&self) {
        let options = format!("-h 127.0.0.1 -p {} -k {} -N 300", self.port, self.home.display());
        run(self.program("pg_ctl").args(["start", "-D", "data", "-l", "log", "-o", &options]));
    }

    /// Stops it without a checkpoint, so that it has to recover.
    pub fn crash(&self) {
        run(self.program("pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]));
    }

    pub fn restart(&self) {
        run(self.program("pg_ctl").args(["stop", "-D", "data", "-m", "fast"]));
        self.start();
    }

    /// Kills one of its processes, so that it recovers without being restarted.
    pub fn crash_one_process(&self) {
        let checkpointer = || {
            let sql = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'";
            self.psql(sql).output().unwrap().stdout
        };
        let killed = checkpointer();
        let pid = Pid::from_raw(str::from_utf8(&killed).unwrap().trim().parse().unwrap());
        kill_process(pid.unwrap(), Signal::KILL).unwrap();
        let is_back = |now: Vec<u8>| !now.is_empty() && now != killed;
        assert!((0..10_000).any(|_| is_back(checkpointer())), "the server did not recover");
    }

    pub fn promote(&self) {
        run(self.program("pg_ctl").args(["promote", "-D", "data"]));
    }

    pub fn url(&self, schema: &str) -> String {
        url_at(self.port, schema)
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        run(&mut self.psql(sql))
    }

    fn psql(&self, sql: &str) -> Command {
        let mut psql = self.program("psql");
        self.aim(&mut psql).args(["-XAtq", "-d", "postgres", "-c", sql]);
        psql
    }
}

fn hand_over(path: &Path) {
    if is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
