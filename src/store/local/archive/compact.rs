//! Shortening the file, and leaving nothing of a removed record in the pages that are in use.

use std::sync::Arc;

use redb::{CompactionError, CompactionMode, ReadableTable};

use super::backend::{OrLedgerError, contain};
use super::edit::Edit;
use super::rows::{LEAF_HEADER, PAGE, Table};
use super::{Archive, WRITER_CACHE, builder};
use crate::disk::Patience;
use crate::error::{Error, Result};

/// How many bytes of blocks one step of [`Edit::renew_shared_pages`] reads, and rewrites.
const MOST_READ: usize = 64 << 20;
const MOST_REWRITTEN: usize = 256 << 10;

impl Edit<'_> {
    /// Small blocks share pages, and redb leaves the bytes of a removed row in such a page. So
    /// this moves them to new pages, from the key `from` on. Gives the key to go on from, if any.
    pub fn renew_shared_pages(&mut self, from: u64) -> Result<Option<u64>> {
        let mut blocks = self.open(Table::Blocks)?;
        let (mut small, mut read, mut rewritten, mut next) = (Vec::new(), 0, 0, None);
        for row in blocks.range(from..).ours()? {
            let (key, row) = row.ours()?;
            if read > MOST_READ || rewritten > MOST_REWRITTEN {
                next = Some(key.value()).filter(|&key| key > from);
                break;
            }
            read += row.value().len();
            if row.value().len() < PAGE - LEAF_HEADER {
                rewritten += row.value().len();
                small.push((key.value(), row.value().to_vec()));
            }
        }
        for (key, _) in &small {
            blocks
                .remove(key)
                .ours()?
                .ok_or_else(|| Table::Blocks.damaged(*key, "is misplaced"))?;
        }
        for (key, row) in &small {
            blocks.insert(key, &**row).ours()?;
        }
        Ok(next)
    }
}

impl Archive {
    /// Gives free pages back to the filesystem, once no process holds a snapshot. It calls
    /// `on_activity` as it works.
    pub fn compact(&self, on_activity: Arc<dyn Fn() + Send + Sync>) -> Result<()> {
        let open = || {
            self.open(self.file()?, |mut backend| {
                backend.on_activity = Some(on_activity);
                builder(WRITER_CACHE).create_with_backend(backend).ours()
            })
        };
        let mut handle = self.compactor.lock().take().map_or_else(open, Ok)?;
        // An idle process takes up to two seconds to drop its snapshot.
        let mut patience = Patience::new(self.timeout);
        let compacted = contain(&handle.health, || {
            loop {
                match handle.database.compact(CompactionMode::Balanced) {
                    Err(CompactionError::TransactionInProgress) => patience.pause()?,
                    other => return other.map(drop).ours(),
                }
            }
        });
        if matches!(compacted, Err(Error::Busy)) && !handle.health.has_failed() {
            *self.compactor.lock() = Some(handle);
        }
        compacted
    }
}
