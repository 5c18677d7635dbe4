//! True time, the machine's clocks, and the check that no wrong clock shortens protection.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use super::dice::Dice;
use super::model::Moment;
use crate::clock::ManualClock;
use crate::proto::{Millis, Timeline, system_time};

const START: Millis = 1_800_000_000_000;
const HOUR: Millis = 3_600_000;
const YEAR: Millis = 365 * 24 * HOUR;
/// Clocks that are this close are taken to agree.
const UNNOTICED: Millis = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClockFault {
    None,
    /// The wall clock is stepped while the machine runs.
    Steps,
    /// The machine boots with a wrong wall clock, which may be corrected later.
    WrongBoots,
}

pub(super) struct Time {
    pub clock: ManualClock,
    fault: ClockFault,
    truth: Millis,
    booted: Millis,
    /// When a boot first had its clock ahead. The ledger believes a gap that stands for an hour,
    /// so the clock is never ahead for longer.
    ahead_since: Option<Millis>,
    /// The most that an acknowledged write's date was behind true time. If the ledger's time ever
    /// comes closer than this, that key loses some of its protection.
    lag: Millis,
    /// Ledger time when it was last seen in this boot, and the true time then.
    seen: Option<(Timeline, Millis)>,
    /// What has happened since then. With both, the ledger cannot tell its machine from a clone,
    /// and counts only the time that both clocks show.
    was_set_back: bool,
    was_closed: bool,
    latest: Millis,
}

impl Time {
    pub(super) fn new(dice: &Dice) -> Self {
        Self {
            clock: ManualClock::starting_at(system_time(START)),
            fault: dice.pick(&[ClockFault::None, ClockFault::Steps, ClockFault::WrongBoots]),
            truth: START,
            booted: START,
            ahead_since: None,
            lag: 0,
            seen: None,
            was_set_back: false,
            was_closed: false,
            latest: 0,
        }
    }

    pub(super) fn pass(&mut self, span: Millis) {
        self.truth += span;
        self.clock.advance(Duration::from_millis(span));
        if self.clock.wall() > system_time(self.truth) && !self.may_be_ahead() {
            self.set_wall(self.truth);
        }
    }

    fn set_wall(&mut self, wall: Millis) {
        self.was_set_back |= system_time(wall) < self.clock.wall();
        self.clock.set_wall(system_time(wall));
    }

    /// No handle is open.
    pub(super) fn note_closed(&mut self) {
        self.was_closed = true;
    }

    fn may_be_ahead(&self) -> bool {
        self.ahead_since.is_none_or(|since| self.truth < since + HOUR)
    }

    pub(super) fn step_wall_clock(&mut self, dice: &Dice) {
        let truth = self.truth;
        let wall = match self.fault {
            // A step before the boot's first look at the clock is a wrong boot.
            ClockFault::Steps if self.seen.is_some() => {
                dice.pick(&[truth + YEAR, truth - YEAR, truth])
            }
            _ => truth,
        };
        self.set_wall(wall);
    }

    /// `has_keys` is false while the ledger may yet be made afresh, and start from any clock.
    pub(super) fn reboot(&mut self, dice: &Dice, has_keys: bool) {
        let off = dice.pick(&[0, 0, 0, 40_000, 8 * 24 * HOUR]);
        // No real machine boots twice within the second by which two clocks may differ.
        self.truth = (self.truth + off).max(self.booted + 2_000);
        (self.booted, self.seen) = (self.truth, None);
        let mut wall = self.truth;
        if self.fault == ClockFault::WrongBoots && has_keys {
            let ahead = if self.may_be_ahead() { wall + YEAR } else { wall };
            wall = dice.pick(&[wall, 0, ahead]);
        }
        if wall > self.truth {
            self.ahead_since.get_or_insert(self.truth);
        }
        self.clock.reboot();
        self.clock.set_wall(system_time(wall));
    }

    /// Checks the time that a group was decided at. A head that is torn or rots forgets a
    /// probation, which may hold time back. It can put it forward only by a gap too short to notice.
    /// A failed sync can lose the frame that the head's time follows, which also holds time back.
    pub(super) fn check(&mut self, time: Timeline, is_head_sound: bool, may_lose_frames: bool) {
        let latest = self.truth + if is_head_sound { 0 } else { UNNOTICED };
        assert!(time.proven() + self.lag <= latest, "ledger time ran ahead of true time");
        let seen = self.seen.replace((time, self.truth));
        let may_be_a_clone = take(&mut self.was_set_back) & take(&mut self.was_closed);
        if !is_head_sound {
            return;
        }
        if self.fault == ClockFault::None {
            assert_eq!(time.facts().now, self.truth, "ledger time did not follow a right clock");
        }
        if let Some((before, then)) = seen.filter(|_| !may_be_a_clone && !may_lose_frames) {
            let elapsed = self.truth - then;
            assert!(time.proven() >= before.proven() + elapsed, "ledger time lost elapsed time");
            let was_believed = before.gap() == 0 || time.gap() < before.gap();
            assert!(
                was_believed || elapsed < HOUR || self.fault != ClockFault::None,
                "a true gap was not believed after its hour"
            );
        }
    }

    pub(super) fn note_write(&mut self, time: Timeline) {
        self.lag = self.lag.max(self.truth.saturating_sub(time.facts().now));
    }

    /// Upkeep may sweep whatever has truly expired.
    pub(super) fn note_upkeep(&mut self) {
        self.latest = self.latest.max(self.truth - self.lag);
    }

    pub(super) fn is_seen(&self) -> bool {
        self.seen.is_some()
    }

    /// `None` until ledger time has been seen in this boot.
    pub(super) fn moment(&mut self, live_owners: BTreeSet<u64>) -> Option<Moment> {
        let (time, then) = self.seen?;
        let facts = time.at_uptime(time.anchor().uptime + self.truth - then).facts();
        self.latest = self.latest.max(facts.proven());
        Some(Moment {
            now: facts.now,
            proven: facts.proven(),
            latest: self.latest,
            unknown_gap_at: facts.unknown_gap_at,
            live_owners,
        })
    }
}
