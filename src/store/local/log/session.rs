//! A turn at the journal: take the append lock, catch up, and add at most one frame.

use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::catch_up;
use super::durable::Pace;
use super::footprint::Footprint;
use super::storage::Storage;
use crate::error::{Error, Result};
use crate::proto::{Millis, Timeline};
use crate::store::local::archive::Summary;
use crate::store::local::files::head::{self, Locked};
use crate::store::local::files::{Position, Published, Tail};
use crate::store::local::journal::{Change, FIRST_FRAME, FRAME_HEADER, Reader};
use crate::store::local::replica::{Replica, Standing};

/// After another handle has written, this many syncs are offered to other processes to share.
const SHARED_SYNCS: u32 = 64;

/// What a handle remembers from one session to the next.
#[derive(Default)]
pub(super) struct Writer {
    /// How far the journal is known to be durable.
    pub synced: Position,
    pub shared_syncs_left: u32,
    pub pace: Pace,
    /// The disk had no room to extend the current segment's file. The next file may have some.
    pub cannot_grow: bool,
    pub has_told_time: bool,
    pub has_written: bool,
    pub scratch: Vec<u8>,
    /// With the segment and the generation that it was measured in.
    pub footprint: Option<((u64, u64), Footprint)>,
    /// What a read-only handle last saw in the head.
    last_head: Option<Published>,
}

pub struct Session<'a> {
    pub(super) storage: &'a Storage,
    pub(super) writer: &'a mut Writer,
    pub(super) replica: RwLockWriteGuard<'a, Replica>,
    pub(super) time: Timeline,
    epoch: u64,
    /// The start of the frame that is being built.
    frame: Option<usize>,
    /// An error after which nothing more may be written.
    broken: Option<Error>,
    /// How much of the ballast's reserve this session has made sure of.
    pub(super) ballast_reserve: u64,
    /// Whether this session found no room on the disk for another segment.
    pub(super) could_not_seal: bool,
    _append: Locked<'a>,
}

fn lock_append<'a>(storage: &'a Storage, replica: &RwLock<Replica>) -> Result<Locked<'a>> {
    let (file, timeout) = (storage.files.head.file(), storage.config.options.busy_timeout);
    let brief = timeout.min(Duration::from_millis(20));
    if let Ok(locked) = head::lock_append_within(file, brief) {
        return Ok(locked);
    }
    // The holder may be compacting, which waits for every snapshot to go.
    replica.write().snapshot = None;
    Ok(head::lock_append(file, timeout.saturating_sub(brief))?)
}

impl<'a> Session<'a> {
    pub(super) fn begin(
        storage: &'a Storage,
        writer: &'a mut Writer,
        replica: &'a RwLock<Replica>,
    ) -> Result<Self> {
        let append = lock_append(storage, replica)?;
        let mut replica = replica.write();
        let head = storage.files.head.read()?;
        writer.synced = writer.synced.max(head.synced);
        if head.tail.zip(replica.tail()).is_some_and(|(theirs, ours)| theirs != ours) {
            writer.shared_syncs_left = SHARED_SYNCS;
        }
        // A read-only handle cannot put the head right after a crash, and so goes by its own
        // replica for as long as nobody else writes to the head.
        let mut tail = head.tail;
        if storage.files.disk.is_read_only() {
            if writer.last_head.replace(head) == Some(head) {
                tail = replica.tail();
            } else {
                storage.archive.close_reader();
                replica.snapshot = None;
                if storage.files.identity.needs_migration {
                    // Its index is of an archive that was migrated in memory, and is gone.
                    *replica = Replica::default();
                }
            }
        }
        let epoch = match tail {
            Some(tail) if catch_up::follow(storage, &mut replica, tail)? => tail.epoch,
            _ => {
                let tail = catch_up::recover(storage, &mut replica, head)?;
                writer.synced = tail.position;
                tail.epoch
            }
        };
        catch_up::outlast_replays(storage, &mut replica);
        catch_up::refresh_snapshot(storage, &mut replica, head)?;
        let time = catch_up::tell_time(storage, replica.current.anchor, !writer.has_told_time)?;
        (replica.time, writer.has_told_time) = (Some(time), true);
        Ok(Self {
            storage,
            writer,
            replica,
            time,
            epoch,
            frame: None,
            broken: None,
            ballast_reserve: 0,
            could_not_seal: false,
            _append: append,
        })
    }

    /// Gives up the append lock, and keeps the replica as it is.
    pub(super) fn into_replica(self) -> RwLockReadGuard<'a, Replica> {
        RwLockWriteGuard::downgrade(self.replica)
    }

    /// The time by which keys expire and items fall due.
    pub(super) fn now(&self) -> Millis {
        self.time.proven()
    }

    pub(super) fn tail(&self) -> Tail {
        Tail { epoch: self.epoch, position: self.replica.current.end() }
    }

    pub(super) fn next_stamp(&self) -> u64 {
        self.replica.current.next_stamp
    }

    /// Has a new ledger go on from the time and the tokens of the one that it is a copy of.
    pub fn continue_from(&mut self, now: Millis, gap: Millis, next_token: u64) -> Result<()> {
        self.time = Timeline::copied(self.storage.config.options.clock.read(), now, gap);
        self.replica.time = Some(self.time);
        self.replica.current.next_stamp = next_token.max(1);
        Ok(self.storage.files.head.publish_timeline(self.replica.current.anchor, self.time)?)
    }

    pub(super) fn open_frame(&mut self) {
        if self.frame.is_none() {
            // Until the frame is written, the replica is ahead of the journal. If the write fails
            // or this thread unwinds, it stays stale, and the next session rebuilds it.
            self.replica.standing = Standing::Stale;
            self.replica.current.anchor = self.time.anchor();
            self.frame = Some(self.replica.current.begin_frame());
        }
    }

    /// Adds a change to the frame. The caller has made room for it.
    pub(super) fn push(
        &mut self,
        change: &Change<'_>,
        summary: Option<Summary>,
        expires: Millis,
    ) -> Result<()> {
        self.open_frame();
        let due = |replica: &Replica| replica.current.garbage_at.min(replica.next_forgetting());
        let was_due = due(&self.replica);
        let at = self.replica.current.push(change);
        let entered = self.replica.enter_summarised(at, summary, expires);
        if due(&self.replica) < was_due {
            self.storage.demand.wake();
        }
        entered.map_err(|error| self.break_off(error))
    }

    /// Lets this session write nothing more, and has the next one rebuild the replica, even if
    /// this one is never finished.
    pub(super) fn break_off(&mut self, error: Error) -> Error {
        self.replica.standing = Standing::Stale;
        self.broken.insert(error).clone()
    }

    /// Writes the frame, if one was begun, and shows it to other handles. Gives the journal's end.
    pub(super) fn finish(mut self) -> Result<Tail> {
        self.check_unbroken()?;
        if self.frame.is_some() {
            self.write_frame()?;
            self.publish()?;
        }
        catch_up::outlast_replays(self.storage, &mut self.replica);
        Ok(self.tail())
    }

    fn check_unbroken(&self) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)
    }

    fn write_frame(&mut self) -> Result<()> {
        self.check_unbroken()?;
        let Some(start) = self.frame.take() else { return Ok(()) };
        self.storage.files.check_writable()?;
        self.writer.has_written = true;
        let journal = &self.storage.journal;
        self.replica.current.finish_frame(start, journal.seed, self.epoch, self.writer.synced);
        journal.write(&self.replica.current, start as u64)
    }

    fn publish(&mut self) -> Result<()> {
        self.storage.files.head.publish_tail(self.tail())?;
        self.replica.standing = Standing::Current { epoch: self.epoch };
        Ok(())
    }

    /// The journal space that is kept for the held keys, for this frame's header, and for the seal.
    pub(super) fn kept_back(&self) -> u64 {
        self.replica.pending.reserve + 2 * FRAME_HEADER as u64
    }

    /// Seals the current segment and starts the next, if the ring and the disk have room.
    ///
    /// The next header is durable before the seal is written, and the seal before the next frame,
    /// so recovery can tell a missing piece from a seal that was never finished.
    pub(super) fn seal(&mut self) -> Result<()> {
        let Storage { config, files, journal, demand, .. } = self.storage;
        if !self.replica.can_seal() || files.disk.is_read_only() {
            return Ok(());
        }
        let number = self.replica.current.number;
        let needed = (FIRST_FRAME + FRAME_HEADER) as u64 + self.kept_back() + config.spare();
        let header = match journal.recycle(number + 1, needed, config.segment_size) {
            Err(Error::Full) => {
                self.could_not_seal = true;
                return Ok(());
            }
            other => other?,
        };

        self.open_frame();
        self.replica.current.is_sealed = true;
        self.write_frame()?;
        journal.sync(number)?;
        self.replica.advance(header);
        self.publish()?;
        self.writer.synced = self.replica.current.end();
        self.writer.cannot_grow = false;
        files.head.publish_synced(self.writer.synced)?;
        demand.wake();
        Ok(())
    }

    pub(super) fn seal_if_full(&mut self) -> Result<()> {
        let current = &self.replica.current;
        if current.len() >= self.storage.config.segment_size
            || self.writer.cannot_grow && current.has_changes()
        {
            self.seal()?;
        }
        Ok(())
    }
}
