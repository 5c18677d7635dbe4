use std::fmt::{Debug, Write};
use std::sync::Once;
use std::time::Duration;

use onceledger::{Fingerprint, Ledger, Outcome, Request, Resolution};
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::break_the_janitor;
use crate::support::{ANY, Scratch, eventually, granted, in_doubt};

/// Every span and event of every test, at every level. Each test has scopes of its own.
static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Capture;

fn log(mut line: String, record: impl FnOnce(&mut dyn tracing::field::Visit)) {
    record(&mut |field: &Field, value: &dyn Debug| write!(line, " {field}={value:?}").unwrap());
    LINES.lock().push(line);
}

impl Subscriber for Capture {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        log(span.metadata().name().to_owned(), |fields| span.record(fields));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        log(String::new(), |fields| values.record(fields));
    }

    fn event(&self, event: &Event<'_>) {
        log(event.metadata().level().to_string(), |fields| event.record(fields));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

fn listen() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        tracing::subscriber::set_global_default(Capture).unwrap();
        // Tests that do not listen may have reached a call site while this was being installed.
        tracing::callsite::rebuild_interest_cache();
    });
}

fn count(words: &[&str]) -> usize {
    LINES.lock().iter().filter(|line| words.iter().all(|word| line.contains(word))).count()
}

#[test]
fn opening_claiming_and_sweeping_have_spans() {
    listen();
    let scratch = Scratch::new();
    let ledger = Ledger::open(scratch.ledger()).unwrap();
    granted(ledger.scope("spanned").claim("k", ANY)).complete(&1).unwrap();
    ledger.sweep().unwrap();
    assert_eq!(count(&["onceledger.open", scratch.ledger().to_str().unwrap()]), 1);
    assert_eq!(count(&["onceledger.claim", "scope=\"spanned\""]), 1);
    assert!(count(&["onceledger.sweep"]) > 0);
}

#[test]
fn only_an_attempt_that_is_dropped_unsettled_is_warned_of() {
    listen();
    let scope = Ledger::temporary().unwrap().scope("warned");
    granted(scope.claim("completed", ANY)).complete(&1).unwrap();
    granted(scope.claim("released", ANY)).release().unwrap();
    assert_eq!(count(&["WARN", "warned"]), 0);

    drop(scope.claim("dropped", ANY));
    drop(in_doubt(scope.claim("dropped", ANY)));
    let attempt = granted(scope.claim("panicked", ANY));
    let work = move || {
        let _held = attempt;
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(std::thread::spawn(work).join().is_err());
    assert_eq!(count(&["WARN", "warned", "the attempt was dropped"]), 1);
    assert_eq!(count(&["WARN", "warned", "the holder panicked"]), 1);
}

#[test]
#[cfg_attr(windows, ignore = "Windows lets nobody rename an open ledger's files")]
fn a_janitors_error_is_warned_of_without_its_keys() {
    listen();
    let scratch = Scratch::new();
    let _ledger = break_the_janitor(&scratch, "hidden-");
    eventually("it is logged", || count(&["WARN", "background work", "records.redb"]) > 0);
    assert_eq!(count(&["hidden-"]), 0);
}

#[test]
fn no_key_request_result_or_tenant_reaches_a_log() {
    const SECRET: &str = "hunter2";
    listen();
    let ledger = Ledger::temporary().unwrap();
    let scope = ledger.scope("discreet").scope(SECRET);
    let request = || Request::stored(SECRET).unwrap();
    let key = |name| format!("{SECRET}-{name}");

    // As an application would log whatever the ledger gives it.
    let attempt = granted(scope.claim(key("done"), request()));
    attempt.save_step("step", SECRET).unwrap();
    tracing::info!(?ledger, ?scope, ?attempt, request = ?request(), entry = ?scope.get(key("done")));
    attempt.complete(SECRET).unwrap();
    tracing::info!(replay = ?scope.claim(key("done"), request()), entry = ?scope.get(key("done")));
    tracing::info!(mismatch = ?scope.claim(key("done"), Fingerprint::of_bytes(SECRET)));
    let undecodable = scope.run(key("done"), request(), |_| anyhow::Ok(Outcome::Done(1)));
    let undecodable = undecodable.unwrap_err();
    tracing::info!(%undecodable, ?undecodable);
    let too_long = scope.claim(SECRET.repeat(200), ANY).unwrap_err();
    tracing::info!(%too_long, ?too_long);

    drop(scope.claim(key("dropped"), request()));
    let hooked = scope.reconcile_with(Duration::ZERO, |_| Err::<Resolution, _>(SECRET));
    tracing::info!(doubt = ?hooked.claim(key("dropped"), request()));
    tracing::info!(accepted = ?scope.accept(key("queued"), request()), taken = ?scope.take(1));
    tracing::info!(stats = ?ledger.stats(), verified = ?ledger.verify(), swept = ?ledger.sweep());

    assert_eq!(count(&["WARN", "discreet", "hook failed"]), 1);
    let as_numbers = format!("{:?}", SECRET.as_bytes());
    for spelling in [SECRET, as_numbers.trim_matches(['[', ']'])] {
        assert_eq!(LINES.lock().iter().find(|line| line.contains(spelling)), None);
    }
}
