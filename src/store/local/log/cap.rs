//! Keeping the directory under the size cap.
//!
//! Changes are let in by what their records will weigh. The archive's file can be larger than
//! that, since it keeps its free pages, and a reader that is frozen keeps them from being used.
//! So its real size is checked too, and upkeep compacts it when that is what stands in the way.

use super::session::Session;
use crate::error::Result;
use crate::proto::Growth;
use crate::store::local::weight::weight;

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
