//! The archive: flushed records in redb.
//!
//! redb verifies nothing that it reads, and may panic on a damaged page. So every row carries a
//! checksum, every row that must exist is accounted for, and every call is [contained](contain).

mod backend;
mod block;
mod catalog;
mod compact;
mod diversion;
mod edit;
mod filing;
mod flush;
mod format_1;
mod free_pages;
mod header;
mod index;
mod list_table;
mod lists;
mod migrate;
mod pieces;
mod pins;
mod remains;
mod rows;
mod runs;
mod slots;
mod snapshot;
mod summary;
mod sweep;
mod verify;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use redb::{Database, DatabaseError, ReadOnlyDatabase, ReadableDatabase};

use self::backend::{
    Backend, Contained, Health, OrLedgerError, builder, check_system_tables, contain,
};
pub use self::block::RecordBytes;
pub use self::catalog::{Burden, Catalog, Place, Run, UNSETTLED, class_of};
pub use self::edit::Edit;
pub use self::filing::{Key, List, Reach, UNHELD};
use self::header::Header;
pub use self::index::Index;
pub use self::lists::{Lists, View};
use self::pins::Pins;
pub use self::remains::Remains;
use self::rows::Rows;
pub use self::snapshot::Snapshot;
pub use self::summary::Summary;
use super::config::Config;
use super::files::names::{ARCHIVE, JOURNAL};
use super::files::{Identity, open_required};
use crate::disk::{Disk, File, Overlay};
use crate::error::{Error, Result};

const WRITER_CACHE: usize = 4 << 20;

struct Handle<D> {
    database: Contained<D>,
    health: Health,
}

/// Reads and writes go through separate handles, since a failed write spoils its handle for reads.
pub struct Archive {
    disk: Arc<dyn Disk>,
    pub identity: Identity,
    cache_size: usize,
    timeout: Duration,
    is_salvaging: bool,
    pins: OnceLock<Arc<Pins>>,
    /// Stands in for the file, if changes are to stay in memory.
    overlay: Option<Overlay>,
    reader: Mutex<Option<Arc<Handle<ReadOnlyDatabase>>>>,
    /// Opened on first use, so that a short-lived process does not write to the file at all.
    writer: Mutex<Option<Arc<Handle<Database>>>>,
    /// Kept after a compaction that had to wait for a reader. Closing it is a commit, and the
    /// file grows with each of those for as long as that reader stays.
    compactor: Mutex<Option<Handle<Database>>>,
    /// An opening of the file that is kept for the writer, in case descriptors run out.
    spare: Mutex<Option<Box<dyn File>>>,
}

/// The handle in `slot`, opened anew if there is none or it has failed.
fn healthy<D>(
    slot: &Mutex<Option<Arc<Handle<D>>>>,
    open: impl FnOnce() -> Result<Handle<D>>,
) -> Result<Arc<Handle<D>>> {
    let mut slot = slot.lock();
    slot.take_if(|handle| handle.health.has_failed());
    Ok(match &*slot {
        Some(handle) => handle.clone(),
        None => slot.insert(Arc::new(open()?)).clone(),
    })
}

impl Archive {
    pub fn new(disk: Arc<dyn Disk>, identity: Identity, config: &Config) -> Self {
        Self {
            disk,
            identity,
            cache_size: config.cache_size,
            timeout: config.options.busy_timeout,
            is_salvaging: false,
            pins: OnceLock::new(),
            overlay: None,
            reader: Mutex::default(),
            writer: Mutex::default(),
            compactor: Mutex::default(),
            spare: Mutex::default(),
        }
    }

    fn rows(&self) -> Rows {
        Rows::new(self.identity.seed())
    }

    pub fn create(&self) -> Result<()> {
        let (backend, health) = Backend::new(self.disk.create(ARCHIVE)?, self.timeout);
        contain(&health, || {
            let database = builder(WRITER_CACHE).create_with_backend(backend).ours()?;
            let transaction = database.begin_write().ours()?;
            edit::create_tables(&transaction, self.rows(), &catalog::Meta::new(self.identity.id))?;
            transaction.commit().ours()?;
            database.close().ours()
        })
    }

    /// Opens the file now for the first write, whenever that comes.
    pub fn prepare_to_write(&self) -> Result<()> {
        *self.spare.lock() = Some(self.file()?);
        Ok(())
    }

    /// Lets every handle see which generations this one is reading from now on.
    pub fn show_snapshots(&self) -> Result<()> {
        let _ = self.pins.set(Pins::new(open_required(&*self.disk, JOURNAL[0])?));
        Ok(())
    }

    /// Whether any handle has a snapshot from before `generation`.
    pub fn is_read_before(&self, generation: u64) -> Result<bool> {
        self.pins.get().map_or(Ok(false), |pins| pins.has_older_than(generation))
    }

    fn file(&self) -> Result<Box<dyn File>> {
        match &self.overlay {
            Some(overlay) => Ok(Box::new(overlay.clone())),
            None => open_required(&*self.disk, ARCHIVE),
        }
    }

    fn is_read_only(&self) -> bool {
        self.disk.is_read_only() && self.overlay.is_none()
    }

    fn open<D>(
        &self,
        file: Box<dyn File>,
        open: impl FnOnce(Backend) -> Result<D>,
    ) -> Result<Handle<D>> {
        if file.len()? == 0 {
            // redb would take it for a new database.
            return Err(Error::damaged(ARCHIVE, "the file is empty"));
        }
        let (mut backend, health) = Backend::new(file, self.timeout);
        backend.is_salvaging = self.is_salvaging;
        let database = Contained::new(contain(&health, || open(backend))?);
        Ok(Handle { database, health })
    }

    fn writer(&self) -> Result<Arc<Handle<Database>>> {
        let cache_size = self.cache_size.min(WRITER_CACHE);
        healthy(&self.writer, || {
            let file = self.spare.lock().take().map_or_else(|| self.file(), Ok)?;
            self.open(file, |backend| builder(cache_size).create_with_backend(backend).ours())
        })
    }

    fn open_reader(&self, builder: &redb::Builder) -> Result<Handle<ReadOnlyDatabase>> {
        let mut needs_writer = false;
        let opened = self.open(self.file()?, |backend| {
            let opened = builder.open_read_only_with_backend(backend);
            needs_writer = matches!(opened, Err(DatabaseError::RepairAborted));
            opened.ours()
        });
        if !needs_writer {
            return opened;
        }
        // After a crash, redb lets readers in only once a writer has opened the file.
        let open =
            |file| self.open(file, |backend| builder.open_read_only_with_backend(backend).ours());
        if !self.is_read_only() {
            let _writer = self.writer()?;
            return open(self.file()?);
        }
        let file = self.file()?;
        open(Box::new(Header::read(&*file)?.over(file.into())?))
    }

    fn reader(&self) -> Result<Arc<Handle<ReadOnlyDatabase>>> {
        healthy(&self.reader, || {
            if self.identity.needs_migration && self.is_read_only() && self.has_leftovers()? {
                return self.migrated_in_memory();
            }
            self.open_reader(&builder(self.cache_size))
        })
    }

    /// Has the next snapshot open the file afresh.
    pub fn close_reader(&self) {
        *self.reader.lock() = None;
    }

    /// The latest commit. Its catalog is `known`, if nothing was committed since.
    pub fn snapshot(&self, known: Option<&Arc<Catalog>>) -> Result<Arc<Snapshot>> {
        if self.overlay.is_some() {
            // An overlay has no locks, so a reader would take its writer for one that has crashed.
            return self.snapshot_in(&*self.writer()?, known);
        }
        self.snapshot_in(&*self.reader()?, known)
    }

    fn snapshot_in(
        &self,
        handle: &Handle<impl ReadableDatabase>,
        known: Option<&Arc<Catalog>>,
    ) -> Result<Arc<Snapshot>> {
        contain(&handle.health, || {
            let transaction = handle.database.begin_read().ours()?;
            Snapshot::new(
                &transaction,
                handle.health.clone(),
                self.identity,
                known,
                self.pins.get(),
            )
            .map(Arc::new)
        })
    }

    /// An archive that seems to be behind the journal may only be showing the commit before its
    /// last, after a failed sync. Any writer puts that right as it begins.
    pub fn retry_republished<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        match read() {
            Err(Error::Damaged(_)) if !self.is_read_only() => {
                self.republish().and_then(|()| read())
            }
            other => other,
        }
    }

    fn republish(&self) -> Result<()> {
        let writer = self.writer()?;
        contain(&writer.health, || writer.database.begin_write().ours()?.abort().ours())
    }

    /// Runs `change` in a transaction, and gives the generation that it committed. Unless told to
    /// `wait`, it fails with `Busy` at once if another process is writing.
    pub fn edit<T>(
        &self,
        known: &Arc<Catalog>,
        wait: bool,
        change: impl FnOnce(&mut Edit<'_>) -> Result<T>,
    ) -> Result<(T, u64)> {
        let writer = self.writer()?;
        contain(&writer.health, || {
            let database = &writer.database;
            let transaction =
                if wait { database.begin_write() } else { database.try_begin_write() };
            let transaction = Contained::new(transaction.ours()?);
            let mut edit = Edit::begin(&transaction, self.snapshot(Some(known))?, self.identity)?;
            let value = change(&mut edit)?;
            let generation = edit.finish()?;
            transaction.into_inner().commit().ours()?;
            Ok((value, generation))
        })
    }

    /// Whatever can still be read, for salvage.
    pub fn remains(mut self) -> Result<Remains> {
        self.is_salvaging = true;
        Remains::new(&self.open_reader(&builder(self.cache_size))?.database, self.rows())
    }

    /// Has redb check the checksum of every page.
    pub fn check_pages(&self) -> Result<()> {
        self.open_reader(builder(WRITER_CACHE).set_check_integrity_on_open(true))?;
        check_system_tables(&self.file()?.into())
    }
}
