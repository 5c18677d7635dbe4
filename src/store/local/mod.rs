//! The embedded store: a journal that all processes share, flushed into redb.
//!
//! Imports run one way: `admin`, then `upkeep` and `replays`, `log`, `replica`, `archive`,
//! `journal` and `files`.
//!
//! Locks are taken in this order: upkeep, the writer, the append lock, the replica, an index shard.

mod admin;
mod archive;
mod config;
mod files;
mod journal;
mod log;
mod replays;
mod replica;
#[cfg(test)]
mod tests;
mod upkeep;
mod weight;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use self::config::Config;
use self::log::Log;
use self::replays::Replays;
use self::upkeep::Upkeep;
use super::{
    Census, DirectoryOptions, Effort, Export, Failure, Filter, Group, Options, Pages, Progress,
    Salvage, Store, Totals, Verification,
};
use crate::disk::{Access, Directory, Disk, ReadOnly};
use crate::error::{Error, Result};
use crate::proto::{Answer, Entry, Op};

fn access(directory: DirectoryOptions, writes: bool) -> Access {
    Access { writes, file_mode: directory.file_mode, is_trusted: directory.trusts_filesystem }
}

fn read_only(path: &Path, directory: DirectoryOptions) -> Result<Arc<dyn Disk>> {
    Ok(Arc::new(ReadOnly(Directory::open(path, access(directory, false))?)))
}

/// Opens the ledger in the directory `path`. Without `create`, one that cannot be written to is
/// opened for reading.
pub(crate) fn open(
    path: &Path,
    options: Options,
    directory: DirectoryOptions,
    create: bool,
) -> Result<Arc<dyn Store>> {
    use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};

    let config = Config::new(options, directory);
    let disk =
        if create { Directory::create } else { Directory::open }(path, access(directory, true))?;
    Ok(Arc::new(match LocalStore::open(Arc::new(disk), config.clone(), create) {
        Err(Error::Io(error))
            if !create && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem) =>
        {
            LocalStore::open(read_only(path, directory)?, config, false)
        }
        opened => opened,
    }?))
}

/// Makes a ledger in the directory `path` from an export, and gives its number of keys.
pub(crate) fn import(
    path: &Path,
    options: Options,
    directory: DirectoryOptions,
    export: Export<'_>,
) -> Result<u64> {
    let disk = Directory::create(path, access(directory, true))?;
    admin::import(Arc::new(disk), Config::new(options, directory), export)
}

/// Copies what is intact in the directory `from`, which it only reads, into a new ledger.
pub(crate) fn salvage(
    from: &Path,
    to: &Path,
    options: Options,
    directory: DirectoryOptions,
) -> Result<Salvage> {
    let source = read_only(from, directory)?;
    let target = Directory::create(to, access(directory, true))?;
    admin::salvage(&source, Arc::new(target), Config::new(options, directory))
}

pub(crate) struct LocalStore {
    log: Log,
    replays: Replays,
    upkeep: Mutex<Upkeep>,
}

impl LocalStore {
    pub(crate) fn open(disk: Arc<dyn Disk>, config: Config, create: bool) -> Result<Self> {
        let log = Log::open(admin::open_files(disk, &config, create)?, config)?;
        Ok(Self { log, replays: Replays::default(), upkeep: Mutex::default() })
    }
}

/// What the simulator needs beyond [`Store`].
#[cfg(any(test, fuzzing))]
impl LocalStore {
    pub(crate) fn commit(
        &self,
        group: &Group<'_>,
        witness: impl FnOnce(&[Result<Answer>], crate::proto::Timeline),
    ) -> Result<Vec<Result<Answer>>, Failure> {
        self.log.apply(group, witness)
    }

    pub(crate) fn vouch(&self) -> Result<()> {
        self.log.vouch()
    }
}

impl Store for LocalStore {
    fn owner(&self) -> u64 {
        self.log.storage.owner
    }

    fn apply(&self, group: &Group<'_>) -> Result<Vec<Result<Answer>>, Failure> {
        // Settling is never refused, so large results would otherwise outrun the janitor.
        if self.log.is_far_behind()
            && let Some(_upkeep) =
                self.upkeep.try_lock_for(self.log.storage.config.options.busy_timeout)
        {
            // The group goes ahead all the same, and the janitor reports what is wrong.
            let _ = upkeep::relieve(&self.log);
        }
        self.log.apply(group, |_, _| {})
    }

    fn peek(&self, op: &Op, may_block: bool) -> Option<Answer> {
        self.replays.peek(&self.log, op, may_block)
    }

    fn scan(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        let mut scan = admin::Scan::new(filter);
        Box::new(std::iter::from_fn(move || scan.next_page(&self.log)))
    }

    fn totals(&self) -> Result<Totals> {
        let totals = self.log.read(|replica, time| replica::totals(replica, time.proven()))?;
        Ok(Totals { disk_bytes: self.log.storage.files.disk.usage()?, ..totals })
    }

    fn census(self: Arc<Self>) -> Result<Census> {
        let storage = &self.log.storage;
        self.log.read(|replica, time| replica.census(time, |held| storage.facts(Some(held), time)))
    }

    fn maintain(&self, effort: Effort) -> Result<Progress> {
        self.upkeep.lock().maintain(&self.log, effort)
    }

    fn export(&self) -> Result<Export<'_>> {
        admin::export(&self.log)
    }

    fn verify(&self) -> Result<Verification> {
        admin::verify(&self.log)
    }

    fn compact(&self) -> Result<()> {
        self.upkeep.lock().compact(&self.log)
    }

    fn close(&self) -> Result<()> {
        const MANY_ITEMS: u64 = 4096;
        if self.log.has_written() && self.log.replica().unflushed_items() > MANY_ITEMS {
            let _upkeep = self.upkeep.lock();
            // This only spares the next opener some work, so it may fail.
            let _ = upkeep::flush_all(&self.log);
        }
        self.log.close()
    }
}
