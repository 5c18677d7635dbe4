//! Changing the ledger. Only the log appends to the journal, and only it changes the replica.
//!
//! Every change is made in a [`Session`], which takes the append lock, applies what other handles
//! wrote, and adds at most one frame.

mod cap;
mod catch_up;
mod demand;
mod durable;
mod execute;
mod footprint;
mod room;
mod session;
mod storage;

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};

pub use self::catch_up::HEAD_TRUSTED_FOR;
pub use self::session::Session;
use self::session::Writer;
pub use self::storage::Storage;
use super::config::Config;
use super::files::{Files, Tail, head};
use super::replica::{Replica, Standing};
use crate::disk::Whereabouts;
use crate::error::{Error, Result};
use crate::proto::{Answer, Millis, Timeline};
use crate::store::{Failure, Group};

pub struct Log {
    pub storage: Storage,
    /// Held from taking the append lock until the sync ends, so that no other thread of this
    /// handle can be the one to hear of a failed sync.
    writer: Mutex<Writer>,
    replica: RwLock<Replica>,
}

impl Log {
    pub fn open(files: Files, config: Config) -> Result<Self> {
        let storage = Storage::open(files, config)?;
        let log = Self { storage, writer: Mutex::default(), replica: RwLock::default() };
        log.catch_up()?;
        // Others take an open handle as proof that the ledger's time is that of this boot. One that
        // only reads holds no key and publishes no time, so nobody needs to know that it lives.
        if !log.storage.files.disk.is_read_only() {
            log.storage.files.head.register(log.storage.owner)?;
        }
        Ok(log)
    }

    fn session<'a>(&'a self, writer: &'a mut Writer) -> Result<Session<'a>> {
        Session::begin(&self.storage, writer, &self.replica)
    }

    /// The replica as it is, which may be behind other handles or stale.
    pub fn replica(&self) -> RwLockReadGuard<'_, Replica> {
        self.replica.read()
    }

    pub fn try_replica(&self) -> Option<RwLockReadGuard<'_, Replica>> {
        self.replica.try_read()
    }

    /// Brings the replica up to date, and gives the time.
    pub fn catch_up(&self) -> Result<Millis> {
        Ok(self.session(&mut self.writer.lock())?.now())
    }

    /// The time, without a session if there has been one.
    pub fn now(&self) -> Result<Millis> {
        let (time, clock) = (self.replica().time, &self.storage.config.options.clock);
        let time = time.and_then(|time| clock.extrapolate(time));
        time.map_or_else(|| self.catch_up(), |time| Ok(time.proven()))
    }

    /// Reads from a replica that is up to date and durable.
    pub fn read<T>(&self, read: impl FnOnce(&Replica, Timeline) -> Result<T>) -> Result<T> {
        self.storage.demand.note_use();
        let mut writer = self.writer.lock();
        let session = self.session(&mut writer)?;
        let (tail, time) = (session.tail(), session.time);
        // Other processes may go on while this one reads.
        let value = read(&session.into_replica(), time);
        self.make_durable(writer, tail)?;
        value
    }

    /// Decides a group and writes it. `witness` sees the answers, and the time, before they are
    /// written, which tells the simulator what a failed group may have done.
    pub fn apply(
        &self,
        group: &Group<'_>,
        witness: impl FnOnce(&[Result<Answer>], Timeline),
    ) -> Result<Vec<Result<Answer>>, Failure> {
        self.storage.demand.note_use();
        let files = &self.storage.files;
        let hashes: Vec<_> =
            group.ops.iter().map(|op| files.identity.hash_of(op.name.view())).collect();
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer).map_err(Failure::certain)?;
        let whereabouts = match files.whereabouts() {
            Ok(Whereabouts::Gone) => Err(files.moved()),
            found => found.map_err(Error::from),
        };
        let whereabouts = whereabouts.map_err(Failure::certain)?;
        session.seal_if_full().map_err(Failure::certain)?;
        let answers = execute::group(&mut session, group, &hashes, whereabouts);
        witness(&answers, session.time);
        let tail = session.finish().map_err(Failure::uncertain)?;
        if group.skip_sync {
            MutexGuard::unlock_fair(writer);
        } else {
            self.make_durable(writer, tail).map_err(Failure::uncertain)?;
        }
        Ok(answers)
    }

    /// Writes the frame that `fill` builds, and does not wait for it to be durable.
    pub fn append<T>(&self, fill: impl FnOnce(&mut Session<'_>) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer)?;
        session.seal_if_full()?;
        let filled = fill(&mut session);
        session.finish().and(filled)
    }

    /// Appends a frame with no changes, which says that all before it was synced, so that rot
    /// in any of that is seen as damage.
    pub fn vouch(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer)?;
        session.seal_if_full()?;
        if session.make_spare_room(0)? {
            session.open_frame();
        }
        let tail = session.finish()?;
        self.make_durable(writer, tail)
    }

    pub fn has_written(&self) -> bool {
        self.writer.lock().has_written
    }

    pub fn close(&self) -> Result<()> {
        if self.has_written() { self.vouch() } else { Ok(()) }
    }

    /// Seals the current segment, if the ring and the disk have room for another.
    pub fn seal(&self) -> Result<()> {
        self.session(&mut self.writer.lock())?.seal()
    }

    /// Leaves nothing of any flushed segment in the journal's files.
    pub fn wipe_flushed(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer)?;
        let wiped = session.wipe_flushed();
        session.finish().and(wiped)
    }

    /// Gives up the snapshot, and the segments that are kept only for replays.
    pub fn release_memory(&self) {
        let mut replica = self.replica.write();
        let unused = (replica.snapshot.take(), std::mem::take(&mut replica.retired));
        // Freeing them takes a while, so the lock goes first.
        drop(replica);
        drop(unused);
    }

    /// Gives up all but the index and the time. The next session reads the rest again.
    pub fn release_replica(&self) {
        let _writer = self.writer.lock();
        let mut replica = self.replica.write();
        let mut empty = Replica::empty(replica.index.clone());
        empty.time = replica.time;
        let unused = std::mem::replace(&mut *replica, empty);
        drop(replica);
        drop(unused);
        self.storage.archive.close_reader();
    }

    /// Whether the current segment has grown far past its size, for want of a flush.
    pub fn is_far_behind(&self) -> bool {
        let (replica, config) = (self.replica(), &self.storage.config);
        !replica.can_seal() && replica.current.len() > config.segment_size + config.longest_backlog
    }

    /// Runs `work` while no handle can append, and this one is up to date and holds no snapshot.
    pub fn without_snapshot<T>(&self, work: impl FnOnce(&Replica) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        let mut session = self.session(&mut writer)?;
        session.replica.snapshot = None;
        work(&session.replica)
    }

    /// Runs `work` while no handle can append, whether or not the files can be read.
    pub fn while_locked<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Storage { files, config, .. } = &self.storage;
        let _writer = self.writer.lock();
        let _append = head::lock_append(files.head.file(), config.options.busy_timeout)?;
        work()
    }

    /// Returns once all frames up to `tail` are durable. A failure has the replica rebuilt.
    fn make_durable(&self, mut writer: MutexGuard<'_, Writer>, tail: Tail) -> Result<()> {
        if writer.synced < tail.position {
            let is_shared = writer.shared_syncs_left > 0;
            writer.shared_syncs_left = writer.shared_syncs_left.saturating_sub(1);
            let synced = if is_shared {
                durable::sync_with_others(&self.storage, tail, &mut writer.pace)
            } else {
                durable::sync(&self.storage, tail.position)
            };
            writer.synced =
                synced.inspect_err(|_| self.replica.write().standing = Standing::Stale)?;
        }
        // Groups follow each other without a pause, and would starve the janitor.
        MutexGuard::unlock_fair(writer);
        Ok(())
    }
}
