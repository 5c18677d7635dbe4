//! Whether a change fits in journal space that the disk has really given.
//!
//! Enough of that space is always kept back for every held key to settle.

use super::session::Session;
use super::storage::Storage;
use crate::error::{Error, Result};
use crate::proto::{NEVER, Record, encode};
use crate::store::Counters;
use crate::store::local::archive::Summary;
use crate::store::local::journal::{Change, FIRST_FRAME, FRAME_HEADER, Kind, RING, Replaces};

impl Session<'_> {
    pub(super) fn unflushed_weight(&self) -> u64 {
        self.replica.segments().map(|segment| segment.weight).sum()
    }

    /// The room that it takes to work off the keys that nobody holds, however full the disk gets:
    /// to flush the journal, to flush their settling, and to hand out the largest of them.
    pub(super) fn wanted_reserve(&self) -> u64 {
        let pending = self.replica.burden();
        let flushing = if pending.items == 0 { pending.unheld_weight } else { u64::MAX };
        flushing.min(self.unflushed_weight())
            + pending.unheld_weight.min(self.storage.config.segment_size)
            + 2 * pending.largest_unheld
    }

    /// Whether the ballast has its reserve, with `more` bytes on top. No key is added otherwise.
    pub(super) fn make_reserve(&mut self, more: u64) -> Result<bool> {
        let wanted = self.wanted_reserve() + more;
        if wanted > self.ballast_reserve {
            let Some(reserve) = self.storage.files.ballast.fill(wanted)? else {
                self.storage.demand.note_lack_of_reserve();
                return Ok(false);
            };
            self.ballast_reserve = reserve;
        }
        Ok(true)
    }

    /// The segments that will next take the files that hold only flushed ones.
    fn coming_segments(&self) -> std::ops::Range<u64> {
        let next = self.replica.current.number + 1;
        next..next + (RING - 1).saturating_sub(self.replica.sealed.len()) as u64
    }

    /// Gives back the space of the journal's files that hold only flushed segments.
    pub fn shrink_flushed(&self) -> Result<()> {
        self.coming_segments().try_for_each(|segment| self.storage.journal.shrink(segment, 0))
    }

    /// Likewise, but only the space beyond a segment's usual size.
    pub fn trim_flushed(&self) -> Result<()> {
        let Storage { journal, config, .. } = self.storage;
        self.coming_segments().try_for_each(|segment| journal.shrink(segment, config.segment_size))
    }

    /// Leaves nothing of any flushed segment in the journal's files, except for the header of
    /// each one's first frame, which shows that the ledger has been used.
    pub(super) fn wipe_flushed(&mut self) -> Result<()> {
        self.shrink_flushed()?;
        let journal = &self.storage.journal;
        let flushed =
            self.coming_segments().map(|next| (next, (FIRST_FRAME + FRAME_HEADER) as u64));
        let unflushed = self.replica.segments().map(|segment| (segment.number, segment.len()));
        // Other handles' frames may be among what these syncs fail to write.
        let wiped = flushed.chain(unflushed).try_for_each(|(segment, offset)| {
            journal.wipe(segment, offset).and_then(|()| journal.sync(segment))
        });
        wiped.map_err(|error| self.break_off(error))
    }

    /// Makes room for `size` bytes at the expense of the reserve and of flushed segments.
    pub(super) fn draw_on_reserve(&mut self, size: u64) -> Result<bool> {
        let (storage, len) = (self.storage, self.replica.current.len() + self.kept_back() + size);
        self.ballast_reserve = 0;
        storage
            .files
            .ballast
            .lend_reserve(|| self.shrink_flushed().and_then(|()| self.grow_to(len)))
    }

    pub(super) fn make_spare_room(&mut self, size: usize) -> Result<bool> {
        self.make_room(size as u64 + self.storage.config.spare(), 0)
    }

    /// Makes room for `size` more bytes, of which `released` were kept back for them.
    pub(super) fn make_room(&mut self, size: u64, released: u64) -> Result<bool> {
        self.storage.files.check_writable()?;
        let current = &self.replica.current;
        let needed = current.len() + self.kept_back() + size - released;
        let allocated = current.allocated;
        if needed <= allocated {
            return Ok(true);
        }
        // The ballast comes first, or the journal would take the room that is the way out.
        let target = needed.max(allocated + allocated.min(self.storage.config.segment_size / 8));
        let has_ballast = self.storage.files.ballast.fill(self.wanted_reserve())?.is_some();
        let has_grown = has_ballast && self.grow_to(target)?;
        self.writer.cannot_grow = !has_grown;
        Ok(has_grown)
    }

    fn grow_to(&mut self, len: u64) -> Result<bool> {
        let current = &self.replica.current;
        let target = len.max(current.allocated).next_multiple_of(4096);
        let file = self.storage.journal.file(current.number)?;
        match file.write_zeros(current.allocated, target).map_err(Error::from) {
            Err(Error::Full) => return Ok(false),
            other => other?,
        }
        // Other handles' frames may be among what this sync fails to write.
        file.sync().map_err(|error| self.break_off(error.into()))?;
        // The frame tells other handles, and recovery, of the new length.
        self.open_frame();
        self.replica.current.allocated = target;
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
        let summary = Summary::of(record, body.len());
        let kind = if summary.is_some() { Kind::Unsettled } else { Kind::Settled };
        let change = Change { kind, hash, stamp, replaces: Replaces::Nothing, body };
        let reserve = summary.map_or(0, |summary| summary.reserve as usize);
        if !self.make_spare_room(change.size() + reserve)? {
            return Err(Error::Full);
        }
        self.push(&change, summary, record.expires())
    }
}
