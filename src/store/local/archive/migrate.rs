//! The commits that turn an archive of [format 1](super::format_1) into one of format 2.

use parking_lot::Mutex;
use redb::{ReadOnlyDatabase, ReadTransaction, ReadableDatabase};

use super::backend::{Contained, OrLedgerError, contain};
use super::rows::Table;
use super::snapshot::own_meta;
use super::{Archive, Handle, WRITER_CACHE, builder, format_1};
use crate::disk::Overlay;
use crate::error::Result;

impl Archive {
    /// Reads the file as it is, whatever its format.
    fn inspect<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T>) -> Result<T> {
        let reader = self.open_reader(&builder(WRITER_CACHE))?;
        contain(&reader.health, || read(&Contained::new(reader.database.begin_read().ours()?)))
    }

    /// Whether release 0.1 can no longer open it.
    pub fn is_migrated(&self) -> Result<bool> {
        self.inspect(|transaction| Ok(transaction.open_table(Table::Meta.definition()).is_ok()))
    }

    /// Whether any record is yet to be moved. It fails for another ledger's archive.
    pub fn has_leftovers(&self) -> Result<bool> {
        let meta = self.inspect(|transaction| format_1::read_meta(transaction, self.rows()));
        Ok(own_meta(meta, self.identity)?.leftovers.is_some())
    }

    /// Moves `step` bytes of records in each commit, and calls `on_step` in between. After a
    /// failure it goes on from the last commit.
    pub fn migrate(&self, step: usize, on_step: impl Fn()) -> Result<()> {
        let writer = self.writer()?;
        contain(&writer.health, || {
            let transaction = Contained::new(writer.database.begin_write().ours()?);
            format_1::begin_migration(&transaction, self.rows())?;
            transaction.into_inner().commit().ours()
        })?;
        let unknown = self.snapshot(None)?.catalog.clone();
        while !self.edit(&unknown, true, |edit| edit.migrate(step))?.0 {
            on_step();
        }
        Ok(())
    }

    /// A reader for a file that cannot be written. It holds all the records in memory.
    pub(super) fn migrated_in_memory(&self) -> Result<Handle<ReadOnlyDatabase>> {
        let copy = Self {
            disk: self.disk.clone(),
            overlay: Some(Overlay::new(self.file()?.into())?),
            pins: self.pins.clone(),
            reader: Mutex::default(),
            writer: Mutex::default(),
            compactor: Mutex::default(),
            spare: Mutex::default(),
            ..*self
        };
        copy.migrate(8 << 20, || {})?;
        *copy.writer.lock() = None;
        copy.open_reader(&builder(self.cache_size))
    }
}
