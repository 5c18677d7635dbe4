//! Passwords, keys and results reach neither errors nor logs.

use std::assert_matches;
use std::fmt::Write;

use onceledger::{Error, Ledger};
use parking_lot::Mutex;

use crate::harness::server::{PASSWORD, free_port, url_at};
use crate::site::{SERVER, Site};
use crate::support::{ANY, granted};

#[track_caller]
fn discreet_error(url: &str) -> Error {
    let error = Ledger::connect(url).unwrap_err();
    for cause in causes(&error) {
        let shown = format!("{cause} {cause:?}");
        assert!(!shown.contains("hunter2") && !shown.contains("sesame"), "{shown}");
    }
    error
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

#[test]
fn a_bad_url_is_refused_without_being_quoted() {
    let server = format!("127.0.0.1:{}", SERVER.port);
    for url in [
        format!("mysql://ledger:hunter2@{server}/postgres"),
        format!("postgres://ledger:hunter2@sesame@{server}/postgres"),
        format!("postgres://ledger:hunter2/sesame@{server}/postgres"),
        format!("postgres://{server}?password=hunter2@sesame"),
        format!("postgres://127.0.0.1:{}/hunter2?sesame=1@{server}/postgres", SERVER.port),
        format!("postgres://{server}/postgres?password=hunter2&sesame=1"),
        format!("postgres://{server}/postgres?sslmode=hunter2"),
        format!("postgres://{server}/postgres?schema=hunter2%22;"),
        "postgres://ledger:hunter2".to_owned(),
        "postgres:///postgres?password=hunter2".to_owned(),
        "password=hunter2".to_owned(),
    ] {
        assert_matches!(discreet_error(&url), Error::InvalidUrl(_), "{url}");
    }
}

#[test]
fn a_failure_to_connect_says_why_without_the_password() {
    let wrong = discreet_error(&SERVER.url("s").replace(PASSWORD, "hunter2-wrong"));
    assert!(wrong.to_string().contains("password authentication failed"), "{wrong}");
    let refused = discreet_error(&url_at(free_port(), "s"));
    let root = causes(&refused).last().and_then(|root| root.downcast_ref::<std::io::Error>());
    assert_eq!(root.unwrap().kind(), std::io::ErrorKind::ConnectionRefused);
    assert!(root.unwrap().raw_os_error().is_some());
}

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        writeln!(self.0.lock(), "{}", record.args()).unwrap();
    }

    fn flush(&self) {}
}

#[test]
fn the_clients_debug_log_has_no_secrets() {
    static LOG: Log = Log(Mutex::new(String::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    let scope = Site::new().open(Ledger::builder()).scope("s");
    granted(scope.claim("card-4242", ANY)).complete("card-4242").unwrap();
    log::set_max_level(log::LevelFilter::Off);

    let log = LOG.0.lock();
    assert!(log.contains("with parameters"));
    for secret in [PASSWORD, "card-4242"] {
        let as_bytes = format!("{:?}", secret.as_bytes());
        assert!(!log.contains(secret) && !log.contains(as_bytes.trim_matches(['[', ']'])));
    }
}
