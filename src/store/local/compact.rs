//! Giving the archive's free pages back to the filesystem, on request or on a full disk.

use std::sync::Arc;

use super::head::Head;
use super::{LocalStore, ballast, identity};
use crate::error::Result;
use crate::proto::{Millis, NEVER};

const RETRY_AFTER: Millis = 60_000;

/// What has happened since a full disk last had the archive compacted.
#[derive(Clone, Copy)]
pub(super) struct Squeezed {
    /// The most that the archive has weighed.
    pub heaviest: u64,
    /// When to try again even if it has lost no weight.
    retry_at: Millis,
}

impl LocalStore {
    pub(super) fn shrink(&self) -> Result<()> {
        let _upkeep = self.upkeep.lock();
        self.flush_all()?;
        self.compact_archive()
    }

    /// The last resort of a flush on a full disk. Sweeps free pages inside redb's file, but redb
    /// may prefer parts of it that were never written, and so have no space behind them.
    pub(super) fn squeeze(&self, squeezed: &mut Option<Squeezed>, now: Millis) -> bool {
        let weight = self.replica.read().catalog.meta.weight;
        let Squeezed { heaviest, retry_at } =
            squeezed.unwrap_or(Squeezed { heaviest: weight, retry_at: now });
        if heaviest.saturating_sub(weight) < self.config.segment_size.max(weight / 16)
            && now < retry_at
        {
            return false;
        }
        let is_done =
            ballast::release(&*self.disk).is_ok_and(|_lent| self.compact_archive().is_ok());
        let retry_at = if is_done { NEVER } else { now.saturating_add(RETRY_AFTER) };
        *squeezed = Some(Squeezed { heaviest: weight, retry_at });
        is_done
    }

    fn compact_archive(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer)?;
        session.replica.snapshot = None;
        // News of a commit sends every other handle to the append lock, where it drops its snapshot.
        let ((), generation) = self.archive.edit(&session.replica.catalog, true, |_| Ok(()))?;
        self.head.publish_generation(generation)?;
        let head = Head::new(self.disk.open(identity::FILE)?, self.identity.seed());
        let entropy = self.config.options.entropy.clone();
        self.archive.compact(Arc::new(move || drop(head.publish_pulse(entropy.draw()))))
    }
}
