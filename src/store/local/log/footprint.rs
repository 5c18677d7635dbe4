//! What the directory's files take on disk, as the [cap](super::cap) counts it.

use super::storage::Storage;
use crate::error::{Error, Result};
use crate::store::local::journal::RING;

/// What the files take. Asking costs, so a handle keeps this until a segment or a commit ends.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// The journal's files, but for the current one if that is known, each at least as large as
    /// it is going to be.
    pub journal: u64,
    pub ballast: u64,
    pub archive: u64,
}

impl Storage {
    /// The part of the cap that is left for what redb needs besides the records.
    pub(super) fn margin(&self) -> u64 {
        (self.config.max_size / 32).max(128 << 10).min(self.config.max_size / 8)
    }

    pub(super) fn footprint(&self, current: Option<u64>) -> Result<Footprint> {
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
    pub(super) fn is_bloated(&self, footprint: Footprint, weight: u64) -> bool {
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
