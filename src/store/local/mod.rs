//! The embedded store: a journal that all processes share, flushed into redb.
//!
//! Each handle keeps a [`Replica`] of the ledger in memory. To change anything it opens a
//! [`Session`]: it takes the append lock, applies what others wrote, decides, and appends a frame.
//!
//! Locks are taken in this order: `upkeep`, `writer`, the append lock, `replica`, an index shard.

mod archive;
mod ballast;
mod commit;
mod compact;
mod copy;
mod create;
mod durable;
mod found;
mod head;
mod identity;
mod index;
mod journal;
mod maintain;
mod pending;
mod replay;
mod replica;
mod room;
mod salvage;
mod scan;
mod seal;
mod session;
mod totals;
mod verify;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam::atomic::AtomicCell;
use parking_lot::{Mutex, RwLock};

use self::archive::Archive;
use self::head::Head;
use self::identity::Identity;
use self::journal::Journal;
use self::replica::Replica;
pub use self::salvage::Salvage;
use self::session::Writer;
use super::{
    DirectoryOptions, Effort, Entropy, Export, Failure, Filter, Group, Options, Pages, Progress,
    Store, Totals, Verification,
};
use crate::disk::{Directory, Disk, File};
use crate::error::{Error, Result};
use crate::proto::{Answer, Entry, Facts, Millis, NameRef, Op, Record};

#[derive(Clone)]
pub(crate) struct Config {
    pub options: Options,
    pub segment_size: u64,
    pub max_size: u64,
    pub cache_size: usize,
    /// How long a handle goes unused before it gives up its snapshot and spare memory.
    pub idle_after: Duration,
    /// The most rows that one step of a sweep deletes.
    pub sweep_step: u64,
    /// Tests narrow the hash, to make collisions common.
    pub hash_mask: u64,
}

impl Config {
    pub(crate) fn new(options: Options, directory: DirectoryOptions) -> Self {
        let DirectoryOptions { max_size, segment_size, cache_size, .. } = directory;
        Self {
            options,
            segment_size: segment_size.min(max_size / 64).clamp(4 << 10, 1 << 30),
            max_size,
            cache_size,
            idle_after: Duration::from_millis(500),
            sweep_step: 50_000,
            hash_mask: u64::MAX,
        }
    }
}

/// Opens the ledger in the directory `path`.
pub(crate) fn open(
    path: &Path,
    options: Options,
    directory: DirectoryOptions,
    create: bool,
) -> Result<Arc<dyn Store>> {
    let disk = if create { Directory::create } else { Directory::open }(path, directory.file_mode)?;
    Ok(Arc::new(LocalStore::open(Arc::new(disk), Config::new(options, directory), create)?))
}

/// Makes a ledger in the directory `path` from an export, and gives its number of keys.
pub(crate) fn import(
    path: &Path,
    options: Options,
    directory: DirectoryOptions,
    export: Export<'_>,
) -> Result<u64> {
    let disk = Directory::create(path, directory.file_mode)?;
    copy::import(Arc::new(disk), Config::new(options, directory), export)
}

/// Copies what is intact in the directory `from` into a new ledger.
pub(crate) fn salvage(
    from: &Path,
    to: &Path,
    options: Options,
    directory: DirectoryOptions,
) -> Result<Salvage> {
    let source = Arc::new(Directory::open(from, directory.file_mode)?);
    let target = Arc::new(Directory::create(to, directory.file_mode)?);
    salvage::salvage(&(source as _), target, Config::new(options, directory))
}

pub(crate) struct LocalStore {
    config: Config,
    disk: Arc<dyn Disk>,
    identity: Identity,
    owner: u64,
    journal: Journal,
    /// Held from taking the append lock until the sync ends, so that no other thread of this
    /// handle can be the one to hear of a failed sync.
    writer: Mutex<Writer>,
    replica: RwLock<Replica>,
    lease: AtomicCell<replay::Lease>,
    archive: Archive,
    upkeep: Mutex<maintain::Upkeep>,
    /// Why the last flush failed, if it did.
    flush_error: Mutex<Option<Error>>,
    /// Something was refused for lack of room since the last step of upkeep.
    starved: AtomicBool,
    /// A caller has used the snapshot since the last step of upkeep.
    in_use: AtomicBool,
    head: Head,
}

impl LocalStore {
    pub(crate) fn open(disk: Arc<dyn Disk>, config: Config, create: bool) -> Result<Self> {
        let (file, identity) = create::open_identity(&disk, &config, create)?;
        Self::attach(disk, config, file, identity)
    }

    fn attach(
        disk: Arc<dyn Disk>,
        config: Config,
        file: Box<dyn File>,
        identity: Identity,
    ) -> Result<Self> {
        let head = Head::new(file, identity.seed());
        let store = Self {
            owner: head.register(&config.options.entropy)?,
            journal: Journal::open(&*disk, identity)?,
            writer: Mutex::default(),
            replica: RwLock::default(),
            lease: AtomicCell::default(),
            archive: Archive::new(disk.clone(), identity, &config),
            upkeep: Mutex::default(),
            flush_error: Mutex::default(),
            starved: AtomicBool::new(false),
            in_use: AtomicBool::new(false),
            head,
            identity,
            disk,
            config,
        };
        drop(store.session(&mut store.writer.lock())?);
        Ok(store)
    }

    fn hash(&self, name: NameRef<'_>) -> u64 {
        self.identity.hash(name.as_bytes()) & self.config.hash_mask
    }

    fn lives(&self, owner: u64) -> Result<bool> {
        Ok(owner == self.owner || self.head.is_registered(owner)?)
    }

    /// The facts for a decision that writes nothing.
    fn facts(&self, record: Option<&Record<'_>>, now: Millis) -> Result<Facts<'_>> {
        let hold = record.and_then(Record::hold);
        Ok(Facts {
            holder_lives: hold.map_or(Ok(false), |hold| self.lives(hold.ticket.owner))?,
            pid: self.config.options.pid,
            actor: &self.config.options.actor,
            ..Facts::at(now)
        })
    }

    fn touch(&self) {
        // Checked first, so that readers do not fight over the cache line.
        if !self.in_use.load(Ordering::Relaxed) {
            self.in_use.store(true, Ordering::Relaxed);
        }
    }
}

impl Store for LocalStore {
    fn owner(&self) -> u64 {
        self.owner
    }

    fn apply(&self, group: &Group<'_>) -> Result<Vec<Result<Answer>>, Failure> {
        self.commit(group, |_, _| {})
    }

    fn peek(&self, op: &Op, may_block: bool) -> Option<Answer> {
        self.replay(op, may_block)
    }

    fn scan(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        self.entries(filter)
    }

    fn totals(&self) -> Result<Totals> {
        let totals = self.read(|replica, now| self.totals_of(replica, now))?;
        let disk_bytes = self.disk.usage()?;
        Ok(Totals { disk_bytes, ..totals })
    }

    fn maintain(&self, effort: Effort) -> Result<Progress> {
        self.step(effort)
    }

    fn export(&self) -> Result<Export<'_>> {
        self.freeze()
    }

    fn verify(&self) -> Result<Verification> {
        self.check_all()
    }

    fn compact(&self) -> Result<()> {
        self.shrink()
    }

    fn close(&self) -> Result<()> {
        let has_written = self.writer.lock().has_written;
        if has_written { self.vouch() } else { Ok(()) }
    }
}
