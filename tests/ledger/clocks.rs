//! No wrong clock shortens a key's protection, and a true gap still ends it.

use std::time::{Duration, SystemTime};

use onceledger::{Cause, Claim, FOREVER, Ledger, ManualClock, Scope, State};

use crate::support::{ANY, HOUR, MILLI, Scratch, WEEK, fill, granted, in_doubt, state};

const YEAR: Duration = Duration::from_hours(365 * 24);
const MINUTE: Duration = Duration::from_mins(1);

/// A date in 2030.
fn today() -> SystemTime {
    SystemTime::UNIX_EPOCH + 60 * YEAR
}

struct Machine {
    scratch: Scratch,
    clock: ManualClock,
}

impl Machine {
    fn starting_at(wall: SystemTime) -> Self {
        Self { scratch: Scratch::new(), clock: ManualClock::starting_at(wall) }
    }

    /// With the key "0", completed today and kept for a week.
    fn with_a_key() -> Self {
        let machine = Self::starting_at(today());
        fill(&machine.open(), 0..1);
        machine
    }

    fn open(&self) -> Scope {
        let builder = Ledger::builder().clock(self.clock.clone());
        builder.open(self.scratch.ledger()).unwrap().scope("s")
    }

    fn boot_at(&self, wall: SystemTime) {
        self.clock.reboot();
        self.clock.set_wall(wall);
    }

    /// Whether the key is there after a sweep.
    fn keeps(&self, key: &str) -> bool {
        let scope = self.open();
        scope.ledger().sweep().unwrap();
        state(&scope, key).is_some()
    }
}

#[test]
fn a_stepped_wall_clock_expires_nothing_even_for_a_handle_opened_meanwhile() {
    let machine = Machine::with_a_key();
    let scope = machine.open();
    let sleeper = granted(scope.claim("sleeper", ANY));
    machine.clock.set_wall(today() + YEAR);
    for _ in 0..3 {
        assert!(machine.keeps("0"));
        machine.clock.advance(HOUR);
    }
    sleeper.complete(&()).unwrap();
    assert_eq!(scope.list().count(), 2);
}

#[test]
fn a_true_gap_expires_keys_once_it_has_stood_for_an_hour() {
    let machine = Machine::with_a_key();
    machine.boot_at(today() + 2 * WEEK);
    let scope = machine.open();
    fill(&scope, 1..2);
    machine.clock.advance(HOUR.saturating_sub(MILLI));
    assert!(machine.keeps("0"));
    machine.clock.advance(MILLI);
    assert_eq!(state(&scope, "0"), None);

    // A key from the probation has its whole week, and no more.
    machine.clock.advance(WEEK.saturating_sub(HOUR + MILLI));
    assert!(machine.keeps("1"));
    machine.clock.advance(MILLI);
    assert!(!machine.keeps("1"));
}

#[test]
fn a_gap_can_stand_its_hour_across_short_boots() {
    let machine = Machine::with_a_key();
    for (minutes, is_kept) in [(0, true), (59, true), (60, false)] {
        machine.boot_at(today() + 2 * WEEK + minutes * MINUTE);
        assert_eq!(machine.keeps("0"), is_kept);
    }
}

#[test]
fn a_later_gap_does_not_borrow_the_hour_of_an_earlier_one() {
    let machine = Machine::with_a_key();
    for wall in [today() + MINUTE, today() + YEAR] {
        machine.boot_at(wall);
        assert!(machine.keeps("0"));
    }
}

#[test]
fn a_ledger_first_used_in_1970_loses_nothing_when_the_date_is_learnt() {
    for is_correction_seen in [false, true] {
        let machine = Machine::starting_at(SystemTime::UNIX_EPOCH);
        fill(&machine.open(), 0..1);
        machine.clock.set_wall(today());
        assert!(!is_correction_seen || machine.keeps("0"));
        machine.boot_at(today() + MINUTE);
        for _ in 0..3 {
            assert!(machine.keeps("0"));
            machine.clock.advance(HOUR);
        }
        machine.boot_at(today() + 2 * WEEK);
        assert!(machine.keeps("0"));
        machine.clock.advance(HOUR);
        assert!(!machine.keeps("0"));
    }
}

#[test]
fn a_key_from_a_boot_in_1970_is_not_aged_by_the_gap_before_that_boot() {
    let machine = Machine::with_a_key();
    machine.boot_at(SystemTime::UNIX_EPOCH);
    fill(&machine.open(), 1..2);
    machine.boot_at(today() + YEAR);
    for _ in 0..2 {
        assert!(machine.keeps("1"));
        machine.clock.advance(HOUR);
    }
}

#[test]
fn a_boot_with_the_clock_a_year_ahead_expires_nothing_and_strands_nothing() {
    for is_corrected_by_a_reboot in [false, true] {
        let machine = Machine::with_a_key();
        machine.boot_at(today() + YEAR);
        let scope = machine.open();
        let _ = scope.accept("item", ANY).unwrap();
        drop(granted(scope.claim("doubt", ANY)));
        machine.clock.advance(59 * MINUTE);
        assert!(machine.keeps("0"));
        drop(scope);

        if is_corrected_by_a_reboot {
            machine.clock.reboot();
        }
        machine.clock.set_wall(today() + HOUR);
        let scope = machine.open();
        assert_eq!(scope.take(1).unwrap().len(), 1);
        let retried = in_doubt(scope.retry_doubts(3).claim("doubt", ANY));
        assert_eq!(retried.cause(), Cause::TooLateToRetry);
        drop(retried);
        machine.clock.advance(2 * HOUR);
        assert_eq!(in_doubt(scope.claim("doubt", ANY)).quiet_for(), 2 * HOUR);
        assert!(machine.keeps("0"));
    }
}

/// Gateways forget their keys in true time, so a gap closes the window before it is proven.
#[test]
fn a_doubt_is_not_retried_after_a_gap_on_probation_or_one_of_unknown_length() {
    let walls = [today() + MINUTE, today() + WEEK, SystemTime::UNIX_EPOCH, today() - WEEK];
    for (wall, is_retried) in walls.into_iter().zip([true, false, false, false]) {
        let machine = Machine::with_a_key();
        drop(machine.open().claim_many([("a", ANY), ("b", ANY)]));
        machine.boot_at(wall);
        let retrying = machine.open().retry_doubts(3);
        assert_eq!(matches!(retrying.claim("a", ANY), Ok(Claim::Granted(_))), is_retried);
        drop(granted(retrying.retry_doubts_within(FOREVER).claim("b", ANY)));
    }
}

#[test]
fn the_uptime_of_a_clone_with_the_same_boot_id_expires_nothing() {
    let mut machine = Machine::with_a_key();
    machine.clock = ManualClock::starting_at(today());
    machine.clock.advance(2 * WEEK);
    machine.clock.set_wall(today() + MINUTE);
    for _ in 0..3 {
        assert!(machine.keeps("0"));
        machine.clock.advance(HOUR);
    }
}

#[test]
fn a_backup_made_during_probation_is_on_probation_too() {
    let machine = Machine::with_a_key();
    machine.boot_at(today() + 2 * WEEK);
    let copy = Machine { scratch: Scratch::new(), clock: machine.clock.clone() };
    machine.open().ledger().backup(copy.scratch.ledger()).unwrap();
    assert!(copy.keeps("0"));
    copy.clock.advance(HOUR);
    assert!(!copy.keeps("0"));
}

#[test]
fn shown_times_follow_the_wall_clock() {
    let machine = Machine::starting_at(SystemTime::UNIX_EPOCH);
    let scope = machine.open();
    fill(&scope, 0..1);
    machine.clock.advance(HOUR);
    machine.clock.set_wall(today() + HOUR);
    let check = |scope: &Scope| {
        let entry = scope.get("0").unwrap().unwrap();
        assert_eq!(
            (entry.state, entry.created_at, entry.since),
            (State::Completed, today(), today())
        );
        assert_eq!((entry.expires_at, entry.history()[1].at), (Some(today() + WEEK), today()));
        let Ok(Claim::Completed(stored)) = scope.claim("0", ANY) else { panic!("not replayed") };
        assert_eq!(stored.settled_at(), today());
        entry.age
    };
    assert_eq!(check(&scope), HOUR);
    drop(scope);
    machine.boot_at(today() + 5 * HOUR);
    assert_eq!(check(&machine.open()), 5 * HOUR);
}
