//! Whether a waiting caller yields for a moment before it sleeps.
//!
//! On a fast disk, waking a thread costs more than all the rest of its call. But on a slow one
//! yielding would burn a core, and on a busy machine it gives away a whole time slice.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::sync::{Instant, thread};

const LONGEST_SPIN: Duration = Duration::from_micros(500);
/// A yield that takes this long went to a thread with other work.
const CROWDED: Duration = Duration::from_millis(1);
/// How many groups pass without spinning after that.
const PENALTY: u32 = 200;

#[derive(Default)]
pub(super) struct Spinner {
    is_on: AtomicBool,
    penalty: AtomicU32,
}

impl Spinner {
    /// Called by the leader, with the time that the store took over its group.
    pub(super) fn group_took(&self, took: Duration) {
        let is_penalised =
            self.penalty.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        self.is_on.store(took < LONGEST_SPIN && !is_penalised, Relaxed);
    }

    /// Yields once, unless a caller who has waited since `started` should sleep.
    pub(super) fn spin(&self, started: Instant) -> bool {
        let before = started.elapsed();
        if before >= LONGEST_SPIN || !self.is_on.load(Relaxed) {
            return false;
        }
        thread::yield_now();
        if started.elapsed() > before + CROWDED {
            self.penalty.store(PENALTY, Relaxed);
        }
        true
    }
}
