use std::assert_matches;
use std::sync::Arc;

use onceledger::{Error, Ledger};
use parking_lot::Mutex;

use crate::support::{ANY, MILLI, Scratch, eventually, fill};

#[test]
fn the_janitor_sweeps_unasked_unless_it_is_off() {
    let [on, off] =
        [true, false].map(|on| Ledger::builder().retention(MILLI).janitor(on).temporary().unwrap());
    fill(&off.scope("s"), 0..100);
    fill(&on.scope("s"), 0..100);
    eventually("the keys are swept", || on.stats().unwrap().scopes.is_empty());
    assert_eq!(off.stats().unwrap().sweep_backlog, 100);
    assert_eq!(off.sweep().unwrap(), 100);
}

#[test]
#[cfg_attr(windows, ignore = "Windows lets nobody rename an open ledger's files")]
fn the_janitor_reports_its_errors() {
    let (scratch, heard) = (Scratch::new(), Arc::new(Mutex::new(None)));
    drop(Ledger::open(scratch.ledger()).unwrap());
    let errors = heard.clone();
    let builder = Ledger::builder()
        .segment_size(4096)
        .on_error(move |error| *errors.lock() = Some(error.clone()));
    let scope = builder.open(scratch.ledger()).unwrap().scope("s");
    std::fs::rename(scratch.ledger().join("records.redb"), scratch.join("gone")).unwrap();

    // Once the journal is full, claims fail with the flush's error instead of piling up in memory.
    let failure = (0..10_000).find_map(|key| scope.claim(format!("{key}"), ANY).err());
    assert_matches!(failure, Some(Error::Damaged(_)), "{failure:?}");
    eventually("it is reported", || matches!(*heard.lock(), Some(Error::Damaged(_))));

    std::fs::rename(scratch.join("gone"), scratch.ledger().join("records.redb")).unwrap();
    eventually("it recovers", || scope.claim("new", ANY).is_ok());
}
