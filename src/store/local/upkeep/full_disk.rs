//! The last resort on a full disk, when a flush or the ballast finds no room.
//!
//! Sweeps free pages inside redb's file, where the ballast cannot use them. Even redb may prefer
//! parts of its file that were never written, and so have no space behind them. Compacting helps.

use super::edits;
use crate::proto::{Millis, NEVER};
use crate::store::local::log::Log;

const RETRY_AFTER: Millis = 60_000;

/// Keeps a disk that stays full from being compacted over and over.
#[derive(Default)]
pub struct LastResort {
    /// The most that the archive has weighed since it was last tried.
    heaviest: u64,
    /// When to try again even if the archive has lost no weight.
    retry_at: Millis,
}

impl LastResort {
    pub fn note_weight(&mut self, log: &Log) {
        self.heaviest = self.heaviest.max(log.replica().catalog.meta.weight);
    }

    /// Whether it compacted the archive.
    pub fn compact(&mut self, log: &Log, now: Millis) -> bool {
        let weight = log.replica().catalog.meta.weight;
        let worthwhile = log.storage.config.segment_size.min(1 << 20).max(weight / 16);
        if self.heaviest.saturating_sub(weight) < worthwhile && now < self.retry_at {
            return false;
        }
        let is_done =
            log.storage.files.ballast.lend_all(|| edits::compact(log, |_| Ok(()))).is_ok();
        let retry_at = if is_done { NEVER } else { now.saturating_add(RETRY_AFTER) };
        *self = Self { heaviest: weight, retry_at };
        is_done
    }
}
