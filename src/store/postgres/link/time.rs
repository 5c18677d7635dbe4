//! Ledger time, which is the server's clock without the steps that handles have seen it take.
//!
//! A handle carries the time forward on a clock that nobody can step. If the server then tells a
//! very different time, the handle uses none of that answer, and its next renewal stores a skew
//! that takes the step up.

use std::ops::RangeInclusive;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::disk::os;
use crate::proto::{Millis, Timeline};
use crate::store::postgres::client::Fault;
use crate::store::postgres::schema::column;

/// A smaller difference between two clocks is taken for drift. Milliseconds, as are all times here.
const DRIFT: i64 = 1_000;
/// While any handle is in touch, renewals are never further apart than this.
const LONGEST_WATCHED_GAP: i64 = 5_000;

/// A time on a clock that, unlike `Instant`, runs on while the machine sleeps.
#[derive(Clone, Copy)]
pub(crate) struct Moment(i64);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(column(os::uptime_millis()))
    }

    pub(crate) fn elapsed(self) -> Duration {
        Duration::from_millis((Self::now().0 - self.0).try_into().unwrap_or(0))
    }
}

/// What a renewal reads of the server's time.
#[derive(Clone, Copy)]
pub(super) struct ServerClock {
    pub wall: i64,
    pub skew: i64,
    /// The latest ledger time that any handle has gone along with.
    pub vouched: i64,
}

impl ServerClock {
    fn now(self) -> i64 {
        self.wall.saturating_add(self.skew)
    }

    /// Whether some time has passed that only the server's clock tells of.
    pub(super) fn has_gap(self) -> bool {
        self.now().saturating_sub(self.vouched) > LONGEST_WATCHED_GAP
    }

    /// The skew that it should have, for a handle that `expected` a time or for a new one.
    fn corrected(self, expected: Option<RangeInclusive<i64>>) -> i64 {
        let now = match expected {
            // If others have gone along with the later time, this handle's own clock stood still.
            Some(expected) if (self.vouched..self.now()).contains(&(expected.end() + DRIFT)) => {
                *expected.start()
            }
            // A clock that was behind may have been put right meanwhile, which is no time passing.
            None if self.has_gap() && self.wall >= self.vouched => self.now().min(self.wall),
            _ => self.now(),
        };
        let skew = now.max(self.vouched).saturating_sub(self.wall);
        if skew.saturating_sub(self.skew).abs() > DRIFT { skew } else { self.skew }
    }
}

/// One telling of the time, which the server made at some point between two moments.
#[derive(Clone, Copy)]
struct Told {
    now: i64,
    skew: i64,
    asked: Moment,
    answered: Moment,
}

impl Told {
    fn new(wall: i64, skew: i64, asked: Moment) -> Self {
        Self { now: wall.saturating_add(skew), skew, asked, answered: Moment::now() }
    }

    /// What the server could tell in answer to a question from `asked`, if it was not stepped.
    fn expected(self, asked: Moment) -> RangeInclusive<i64> {
        let after = |from: Moment, to: Moment| self.now.saturating_add(to.0 - from.0);
        after(self.answered, asked)..=after(self.asked, Moment::now())
    }
}

pub(crate) struct Time {
    /// `None` until the first renewal.
    told: Mutex<Option<Told>>,
    /// A test's clock. It times the keys, while the server's still times the leases.
    manual: Option<(Clock, Mutex<Timeline>)>,
}

impl Time {
    pub(super) fn new(clock: &Clock) -> Self {
        let manual = matches!(clock, Clock::Manual(_))
            .then(|| (clock.clone(), Mutex::new(Timeline::starting(clock.read()))));
        Self { told: Mutex::default(), manual }
    }

    pub(super) fn skew_for(&self, clock: ServerClock, asked: Moment) -> i64 {
        clock.corrected(self.told.lock().map(|told| told.expected(asked)))
    }

    /// Counts on from what a renewal has settled.
    pub(super) fn adopt(&self, wall: i64, skew: i64, asked: Moment) {
        *self.told.lock() = Some(Told::new(wall, skew, asked));
    }

    /// Takes in the server's clock from an answer, and gives the time to decide its rows at.
    pub(crate) fn hear(&self, wall: i64, asked: Moment) -> Result<Millis, Fault> {
        let mut told = self.told.lock();
        let last = told.ok_or(Fault::ClockStepped)?;
        let (next, expected) = (Told::new(wall, last.skew, asked), last.expected(asked));
        if !(expected.start() - DRIFT..=expected.end() + DRIFT).contains(&next.now) {
            return Err(Fault::ClockStepped);
        }
        *told = Some(next);
        Ok(self.manual_now().unwrap_or(next.now.try_into().unwrap_or(0)))
    }

    /// The server's ledger time. It lags by the time that an answer takes, and never runs ahead.
    pub(crate) fn estimate(&self) -> i64 {
        // Both clocks round down to a millisecond.
        let carried = |told: Told| (*told.expected(Moment::now()).start() - 1).max(told.now);
        self.told.lock().map_or(0, carried)
    }

    /// The time to decide at, without asking the server.
    pub(crate) fn now(&self) -> Millis {
        self.manual_now().unwrap_or_else(|| self.estimate().try_into().unwrap_or(0))
    }

    /// What turns the server's clock into the time of keys; `None` if that clock has no say.
    pub(crate) fn skew(&self) -> Option<i64> {
        self.told.lock().filter(|_| self.manual.is_none()).map(|told| told.skew)
    }

    /// The wall clock less ledger time, by which times are shifted when they are shown.
    pub(super) fn wall_lead(&self) -> i64 {
        let Some((_, timeline)) = &self.manual else {
            return self.skew().map_or(0, i64::saturating_neg);
        };
        let facts = timeline.lock().facts();
        facts.wall_lead.saturating_add_unsigned(facts.unproven)
    }

    fn manual_now(&self) -> Option<Millis> {
        let (clock, timeline) = self.manual.as_ref()?;
        let mut timeline = timeline.lock();
        *timeline = clock.advance(*timeline, true);
        Some(timeline.proven())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_taken_up_and_true_gaps_are_not() {
        const DAY: i64 = 86_400_000;
        let (last, expected) = (100 * DAY, Some(100 * DAY + 3_000..=100 * DAY + 3_002));
        for (what, wall, skew, vouched, expected, now) in [
            ("no step", last + 3_001, 0, last, expected.clone(), last + 3_001),
            ("a step forward", last + DAY, 0, last, expected.clone(), last + 3_000),
            ("a step back", last - DAY, 0, last, expected.clone(), last),
            ("a paused handle", last + DAY, 0, last + DAY - 9, expected, last + DAY),
            ("a true gap", last + DAY, 0, last, None, last + DAY),
            ("a step forward, undone unseen", last + 9, -DAY, last, None, last),
            ("a step back, undone unseen", last + 9, DAY, last, None, last + 9),
            ("a step back that stands", last - DAY / 2, DAY, last, None, last + DAY / 2),
        ] {
            assert_eq!(
                wall + ServerClock { wall, skew, vouched }.corrected(expected),
                now,
                "{what}"
            );
        }
    }
}
