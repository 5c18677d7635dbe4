//! Whether a change fits: under the size cap, and in journal space that the disk has really given.
//!
//! Enough of that space is always kept back for every held key to settle.

use super::session::Session;
use crate::error::{Error, Result};
use crate::proto::{Growth, NEVER, Record, encode};
use crate::store::Counters;
use crate::store::local::archive::Summary;
use crate::store::local::files::ballast;
use crate::store::local::journal::{Change, Kind, RING, Replaces};
use crate::store::local::weight::weight;

impl Session<'_> {
    /// New keys stop short of the cap, which leaves room for the results of those in progress.
    pub(super) fn is_under_cap(&self, growth: Growth, size: usize) -> bool {
        let config = &self.storage.config;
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
        self.make_room(size as u64 + self.storage.config.spare(), 0)
    }

    /// Makes room for `size` more bytes, of which `released` were kept back for them.
    pub(super) fn make_room(&mut self, size: u64, released: u64) -> Result<bool> {
        let current = &self.replica.current;
        let needed = current.len() + self.kept_back() + size - released;
        let (number, allocated) = (current.number, current.allocated);
        if needed <= allocated {
            return Ok(true);
        }

        let storage = self.storage;
        let usual = storage.config.segment_size;
        let target = needed.max(allocated + allocated.min(usual / 8)).next_multiple_of(4096);
        let file = storage.journal.file(number)?;
        // The ballast comes first, or the journal would take the room that a sweep needs.
        let zeroed = ballast::fill(&*storage.files.disk, usual)
            .and_then(|()| file.write_zeros(allocated, target));
        match zeroed.map_err(Error::from) {
            Err(Error::Full) => {
                self.writer.cannot_grow = true;
                return Ok(false);
            }
            other => other?,
        }
        // Other handles' frames may be among what this sync fails to write.
        file.sync().map_err(Error::from).inspect_err(|error| self.broken = Some(error.clone()))?;
        // The frame tells other handles, and recovery, of the new length.
        self.open_frame();
        self.replica.current.allocated = target;
        self.writer.cannot_grow = false;
        Ok(true)
    }

    /// Adds to a scope's counters. They are approximate, so this does nothing if there is no room.
    pub fn push_tally(&mut self, scope: &[u8], counters: Counters) -> Result<()> {
        let mut body = Vec::new();
        encode((scope, counters), &mut body);
        let (kind, stamp) = (Kind::Tally, self.next_stamp());
        let change = Change { kind, hash: 0, stamp, replaces: Replaces::Nothing, body: &body };
        if self.make_spare_room(change.size())? {
            self.push(&change, None, NEVER)?;
        }
        Ok(())
    }

    /// Adds a record from another ledger, whose key this one does not have.
    pub fn push_copy(&mut self, record: &Record<'_>, body: &[u8]) -> Result<()> {
        let identity = self.storage.files.identity;
        let (hash, stamp) = (identity.hash_of(record.name), self.next_stamp());
        let summary = Summary::of(record, hash, body.len(), identity.seed());
        let kind = if summary.is_some() { Kind::Unsettled } else { Kind::Settled };
        let change = Change { kind, hash, stamp, replaces: Replaces::Nothing, body };
        let reserve = summary.map_or(0, |summary| summary.reserve as usize);
        if !self.make_spare_room(change.size() + reserve)? {
            return Err(Error::Full);
        }
        self.push(&change, summary, record.expires())
    }
}
