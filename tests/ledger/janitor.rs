use std::sync::Arc;
use std::time::SystemTime;

use onceledger::{Error, Ledger, ManualClock, State};
use parking_lot::Mutex;

use crate::support::{ANY, HOUR, MILLI, Scratch, WEEK, eventually, fill, granted, state};

const YEAR: std::time::Duration = WEEK.saturating_mul(52);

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
    assert!(matches!(failure, Some(Error::Damaged(_))), "{failure:?}");
    eventually("it is reported", || matches!(*heard.lock(), Some(Error::Damaged(_))));

    std::fs::rename(scratch.join("gone"), scratch.ledger().join("records.redb")).unwrap();
    eventually("it recovers", || scope.claim("new", ANY).is_ok());
}

#[test]
fn a_stepped_wall_clock_expires_nothing_even_for_a_handle_opened_meanwhile() {
    let (scratch, clock) = (Scratch::new(), ManualClock::new());
    let open = || Ledger::builder().clock(clock.clone()).open(scratch.ledger()).unwrap().scope("s");
    let scope = open();
    fill(&scope, 0..1);
    let sleeper = granted(scope.claim("sleeper", ANY));
    clock.advance(HOUR);

    let right = clock.wall();
    clock.set_wall(right + YEAR);
    assert_eq!(open().ledger().sweep().unwrap(), 0);
    clock.set_wall(right);
    sleeper.complete(&()).unwrap();
    assert_eq!(scope.list().count(), 2);
}

#[test]
fn across_a_reboot_only_a_wall_clock_that_moved_on_counts() {
    let scratch = Scratch::new();
    let clock = ManualClock::starting_at(SystemTime::UNIX_EPOCH);
    let open = || Ledger::builder().clock(clock.clone()).open(scratch.ledger()).unwrap().scope("s");

    // A machine that boots in 1970, and learns the date a little later.
    let scope = open();
    clock.set_wall(SystemTime::now());
    fill(&scope, 0..1);
    drop(scope);
    clock.reboot();
    clock.advance(HOUR);
    assert_eq!(state(&open(), "0"), Some(State::Completed));

    clock.reboot();
    clock.advance(WEEK);
    assert_eq!(state(&open(), "0"), None);
}
