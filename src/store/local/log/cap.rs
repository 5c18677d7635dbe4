//! Keeping the directory under the size cap.
//!
//! Changes are let in by what their records will weigh. The archive's file can be larger than
//! that, since it keeps its free pages, and a reader that is frozen keeps them from being used.
//! So its real size is checked too, and upkeep compacts it when that is what stands in the way.

use super::session::Session;
use super::storage::Storage;
use crate::error::{Error, Result};
use crate::proto::Growth;
use crate::store::local::journal::RING;
use crate::store::local::weight::weight;

/// What the files take. Asking costs, so a handle keeps this until a segment or a commit ends.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// The journal's files, but for the current one if that is known, each at least as large as it is going to be.
    journal: u64,
    ballast: u64,
    archive: u64,
}

impl Storage {
    /// The part of the cap that is left for what redb needs besides the records.
    fn margin(&self) -> u64 {
        (self.config.max_size / 32).max(128 << 10).min(self.config.max_size / 8)
    }

    fn footprint(&self, current: Option<u64>) -> Result<Footprint> {
        let ballast = self.files.ballast.len()?;
        let (mut journal, mut archive) = (0, self.files.disk.usage()?.saturating_sub(ballast));
        for segment in 0..RING as u64 {
            let len = self.journal.file(segment)?.len()?;
            archive = archive.saturating_sub(len);
            journal += if Some(segment) == current.map(|current| current % RING as u64) {
                0
            } else {
                len.max(self.config.segment_size)
            };
        }
        Ok(Footprint { journal, ballast, archive })
    }

    /// Whether the archive's file holds much besides its records, which weigh `weight`.
    fn is_bloated(&self, footprint: Footprint, weight: u64) -> bool {
        footprint.archive > weight + self.margin().max(256 << 10)
    }

    /// Refuses a commit of `size` bytes that could pass the cap, if compacting would make room.
    pub fn check_cap(&self, weight: u64, size: u64) -> Result<()> {
        let cap = self.config.max_size;
        if cap == u64::MAX {
            return Ok(());
        }
        let footprint = self.footprint(None)?;
        let used = footprint.archive + footprint.journal + footprint.ballast;
        if used + size > cap - self.margin() && self.is_bloated(footprint, weight) {
            return Err(Error::Full);
        }
        Ok(())
    }
}

impl Session<'_> {
    /// New keys stop short of the cap, which leaves room for the results of those in progress.
    pub(super) fn is_under_cap(&mut self, growth: Growth, size: usize) -> Result<bool> {
        let (storage, cap) = (self.storage, self.storage.config.max_size);
        let limit = match growth {
            _ if cap == u64::MAX => return Ok(true),
            Growth::None => return Ok(true),
            Growth::NewKey => cap - cap / 8,
            Growth::Result => cap - storage.margin(),
        };
        let (current, meta) = (&self.replica.current, &self.replica.catalog.meta);
        let as_of = (current.number, meta.generation);
        let known = self.writer.footprint.take().filter(|&(then, _)| then == as_of);
        let footprint = known
            .map_or_else(|| storage.footprint(Some(current.number)), |(_, known)| Ok(known))?;

        let segment_size = storage.config.segment_size;
        let needed = current.len() + self.kept_back() + size as u64 + segment_size / 4;
        let ballast = footprint.ballast.max(storage.files.ballast.base() + self.wanted_reserve());
        let others = footprint.journal + needed.max(current.allocated).max(segment_size) + ballast;
        let fits = meta.weight + self.unflushed_weight() + weight(size) + others <= limit;
        if fits
            && footprint.archive + others > cap - storage.margin()
            && storage.is_bloated(footprint, meta.weight)
        {
            storage.demand.note_lack_of_reserve();
            return Ok(false);
        }
        // After a refusal it is measured again, since files may shrink at any time.
        self.writer.footprint = fits.then_some((as_of, footprint));
        Ok(fits)
    }
}
