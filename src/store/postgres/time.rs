//! The database's time, as last heard and carried forward.

use std::time::Instant;

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::proto::{Anchor, Millis, millis};

pub(super) enum Time {
    /// The estimate lags by the time that an answer takes to arrive. The server turns down a
    /// decision that was made at an estimate which is ahead of its clock, or far behind it.
    Database(Mutex<(Millis, Instant)>),
    Manual(Clock, Mutex<Anchor>),
}

impl Time {
    pub(super) fn new(clock: &Clock) -> Self {
        match clock {
            Clock::Manual(_) => {
                Self::Manual(clock.clone(), Mutex::new(Anchor::default().at(clock.read())))
            }
            Clock::System { .. } => Self::Database(Mutex::new((0, Instant::now()))),
        }
    }

    /// Takes in a time that the server told, and gives the time to decide its rows at.
    pub(super) fn hear(&self, told: i64) -> Millis {
        let Self::Database(heard) = self else {
            return self.now();
        };
        let now = told.try_into().unwrap_or(0);
        *heard.lock() = (now, Instant::now());
        now
    }

    pub(super) fn now(&self) -> Millis {
        match self {
            Self::Database(heard) => {
                let (then, at) = *heard.lock();
                // `millis` rounds up, and the estimate must not run ahead.
                then.saturating_add(millis(at.elapsed()).saturating_sub(1))
            }
            Self::Manual(clock, anchor) => {
                let mut anchor = anchor.lock();
                *anchor = anchor.at(clock.read());
                anchor.now
            }
        }
    }

    /// The time that the server is to use in place of its own, if any.
    pub(super) fn imposed(&self) -> Option<i64> {
        matches!(self, Self::Manual(..)).then(|| column(self.now()))
    }

    /// `now`, for the server to check, if it is an estimate.
    pub(super) fn to_check(&self, now: Millis) -> Option<i64> {
        matches!(self, Self::Database(_)).then(|| column(now))
    }
}

/// A time as SQL holds it. One that never comes stays later than all that do.
pub(super) fn column(time: Millis) -> i64 {
    match time {
        Millis::MAX => i64::MAX,
        _ => time.try_into().unwrap_or(i64::MAX).min(i64::MAX - 1),
    }
}
