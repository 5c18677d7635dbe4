//! Whether a change fits: under the size cap, and in journal space that the disk has really given.
//!
//! Enough of that space is always kept back for every held key to settle.

use std::sync::atomic::Ordering;

use super::ballast;
use super::journal::{FRAME_HEADER, RING};
use super::session::Session;
use crate::error::{Error, Result};
use crate::proto::Growth;

/// Roughly what a record of this size takes in redb, which gives large rows a power of two.
pub(super) fn weight(size: usize) -> u64 {
    let size = size as u64 + 48;
    if size > 1024 { size.next_power_of_two() } else { size + size / 4 }
}

impl Session<'_> {
    /// For the held keys, for this frame's header, and for the seal.
    pub(super) fn kept_back(&self) -> u64 {
        self.replica.pending.reserve + 2 * FRAME_HEADER as u64
    }

    /// Left over when new keys are refused, so that keys can still be expired and resolved.
    pub(super) fn spare(&self) -> u64 {
        (self.store.config.segment_size / 4).min(16 << 10)
    }

    /// New keys stop short of the cap, which leaves room for the results of those in progress.
    pub(super) fn is_under_cap(&self, growth: Growth, size: usize) -> bool {
        let config = &self.store.config;
        let limit = match growth {
            _ if config.max_size == u64::MAX => return true,
            Growth::None => return true,
            Growth::NewKey => config.max_size - config.max_size / 8,
            Growth::Result => config.max_size,
        };
        let unflushed: u64 = self.replica.segments().map(|segment| segment.weight).sum();
        let journal = (RING as u64 + 4) * config.segment_size;
        self.replica.catalog.meta.weight + unflushed + journal + weight(size) <= limit
    }

    pub(super) fn make_spare_room(&mut self, size: usize) -> Result<bool> {
        self.make_room(size as u64 + self.spare(), 0)
    }

    /// Makes room for `size` more bytes, of which `released` were kept back for them.
    pub(super) fn make_room(&mut self, size: u64, released: u64) -> Result<bool> {
        let current = &self.replica.current;
        let needed = current.len() + self.kept_back() + size - released;
        let (number, allocated) = (current.number, current.allocated);
        if needed <= allocated {
            return Ok(true);
        }

        let store = self.store;
        let usual = store.config.segment_size;
        let target = needed.max(allocated + allocated.min(usual / 8)).next_multiple_of(4096);
        let file = store.journal.file(number);
        // The ballast comes first, or the journal would take the room that a sweep needs.
        let zeroed =
            ballast::fill(&*store.disk, usual).and_then(|()| file.write_zeros(allocated, target));
        match zeroed.map_err(Error::from) {
            Err(Error::Full) => {
                self.writer.cramped = true;
                return Ok(false);
            }
            other => other?,
        }
        // Other handles' frames may be among what this sync fails to write.
        file.sync().map_err(Error::from).inspect_err(|error| self.broken = Some(error.clone()))?;
        // The frame tells other handles, and recovery, of the new length.
        self.open_frame();
        self.replica.current.allocated = target;
        self.writer.cramped = false;
        Ok(true)
    }

    pub(super) fn note_starved(&self) {
        if !self.store.starved.swap(true, Ordering::Relaxed) {
            (self.store.config.options.wake)();
        }
    }
}
