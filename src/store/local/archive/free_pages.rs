//! Clearing the archive's free pages, while others go on reading it.
//!
//! redb does not say which pages are free, but it uses them all before it extends the file. So a
//! transaction adds rows of zeros until the file grows, and is then aborted. Its pages never reach
//! the file: where they would have gone is all that is wanted.

use std::ops::Range;
use std::sync::Arc;

use redb::{TableDefinition, WriteTransaction};

use super::backend::{Contained, OrLedgerError, contain};
use super::diversion::Diversion;
use super::rows::{LEAF_HEADER, PAGE};
use super::{Archive, builder};
use crate::disk::File;
use crate::error::{Error, Result};
use crate::store::local::files::names::ARCHIVE;

const LARGE_PAGE: usize = 256 << 10;

impl Archive {
    /// Punches the free pages out of the file, and gives whether the filesystem can do that. If it
    /// cannot, and they are `few`, they are overwritten instead.
    pub fn clear_free_pages(&self, few: bool) -> Result<bool> {
        let (diversion, file) = (Arc::<Diversion>::default(), self.file()?);
        // Without a cache, redb writes each page out as soon as it begins the next.
        let handle = self.open(self.file()?, |mut backend| {
            backend.diversion = Some(diversion.clone());
            builder(0).create_with_backend(backend).ours()
        })?;
        contain(&handle.health, || {
            let transaction = Contained::new(handle.database.begin_write().ours()?);
            let len = file.len()?;
            diversion.begin();
            let cleared = contain(&handle.health, || {
                fill(&transaction, &diversion, &*file, len)?;
                self.clear(&*file, &diversion.extents(len), few)
            });
            // Closing is a commit, whose pages must reach the file whatever has happened.
            diversion.end();
            transaction.into_inner().abort().ours().and(cleared)
        })
    }

    fn clear(&self, file: &dyn File, free: &[Range<u64>], few: bool) -> Result<bool> {
        let is_punched = self.disk.punch_holes(ARCHIVE, free)?;
        for extent in free.iter().filter(|_| few && !is_punched) {
            match file.write_zeros(extent.start, extent.end).map_err(Error::from) {
                // A page that the disk has no room for holds nothing.
                Err(Error::Full) => {}
                written => written?,
            }
        }
        Ok(is_punched)
    }
}

/// Takes every page that is free in a file of `len` bytes.
fn fill(
    transaction: &WriteTransaction,
    diversion: &Diversion,
    file: &dyn File,
    len: u64,
) -> Result<()> {
    let table = TableDefinition::<u64, &[u8]>::new("zeros");
    let mut table = Contained::new(transaction.open_table(table).ours()?);
    let (zeros, mut key) = (vec![0; LARGE_PAGE - LEAF_HEADER], 0);
    while file.len()? == len {
        table.insert(key, &*zeros).ours()?;
        key += 1;
    }
    // redb splits the smallest free page that will do. So by the time that it has split a few
    // large ones beyond the old end, no smaller one is left before that.
    while diversion.count_from(len) < 4 * LARGE_PAGE / PAGE {
        table.insert(key, &zeros[..PAGE - LEAF_HEADER]).ours()?;
        key += 1;
    }
    Ok(())
}
