//! A turn at the journal: take the append lock, catch up, and add at most one frame.

use std::time::Duration;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};

use super::LocalStore;
use super::head::{self, Locked, News};
use super::journal::{Change, FIRST_FRAME, FRAME_HEADER, Kind, Position, Replaces};
use super::pending::Summary;
use super::replica::Replica;
use crate::error::{Error, Result};
use crate::proto::{Anchor, Millis, NEVER, encode};
use crate::store::Counters;

/// What a handle remembers from one session to the next.
#[derive(Default)]
pub(super) struct Writer {
    /// How far the journal is known to be durable.
    pub synced: Position,
    /// How many more syncs to share with other handles, counted from their last frame.
    pub company: u32,
    /// The segment could not grow, so the next one may have more room.
    pub cramped: bool,
    pub has_written: bool,
    pub scratch: Vec<u8>,
}

pub(super) struct Session<'a> {
    pub store: &'a LocalStore,
    pub writer: &'a mut Writer,
    pub replica: RwLockWriteGuard<'a, Replica>,
    pub time: Anchor,
    /// The start of the frame that is being built, and the epoch to restore once it is written.
    frame: Option<(usize, u64)>,
    /// An error after which nothing more may be written.
    pub broken: Option<Error>,
    _append: Locked<'a>,
}

impl LocalStore {
    pub(super) fn session<'a>(&'a self, writer: &'a mut Writer) -> Result<Session<'a>> {
        let append = self.lock_append()?;
        let mut session = Session {
            store: self,
            writer,
            replica: self.replica.write(),
            time: Anchor::default(),
            frame: None,
            broken: None,
            _append: append,
        };
        let news = self.head.read()?;
        session.catch_up(news)?;
        session.outlast_leases();
        session.refresh_snapshot(news)?;
        session.tell_time()?;
        Ok(session)
    }

    fn lock_append(&self) -> Result<Locked<'_>> {
        let timeout = self.config.options.busy_timeout;
        let brief = timeout.min(Duration::from_millis(20));
        if let Ok(locked) = head::lock_append_within(self.head.file(), brief) {
            return Ok(locked);
        }
        // The holder may be compacting, which waits for every snapshot to go.
        self.replica.write().snapshot = None;
        Ok(head::lock_append(self.head.file(), timeout.saturating_sub(brief))?)
    }
}

impl<'a> Session<'a> {
    /// Gives up the append lock, and keeps the replica as it is.
    pub(super) fn into_replica(self) -> RwLockReadGuard<'a, Replica> {
        RwLockWriteGuard::downgrade(self.replica)
    }

    fn catch_up(&mut self, news: News) -> Result<()> {
        let store = self.store;
        self.writer.synced = self.writer.synced.max(news.synced);
        match news.tail {
            Some(tail) if tail == self.replica.tail() => {}
            Some(tail) if tail.epoch == self.replica.epoch => {
                self.writer.company = 64;
                self.replica.epoch = 0;
                let sealed = self.replica.sealed.len();
                // Whatever goes wrong here, recovery will either mend it or name it.
                let usual = store.config.segment_size;
                if !self.replica.follow(&store.journal, tail.position, usual).unwrap_or(false) {
                    return self.recover(news);
                }
                self.replica.epoch = tail.epoch;
                if self.replica.sealed.len() > sealed {
                    // Whoever flushed may have died before saying so.
                    self.replica.snapshot = None;
                }
            }
            _ => return self.recover(news),
        }
        // The head is never synced, so a failing disk can set it back. Frames must not be overwritten.
        if store.journal.continues(&self.replica.current)? {
            return self.recover(news);
        }
        Ok(())
    }

    /// Rebuilds the replica from the files: on opening, after an error, or when left far behind.
    fn recover(&mut self, news: News) -> Result<()> {
        let store = self.store;
        let index = self.replica.index.clone();
        *self.replica = Replica { index: index.clone(), ..Replica::default() };
        let (mut replica, synced) = store.archive.retry_republished(|| {
            Replica::load(&store.journal, store.archive.snapshot(None)?, news)
        })?;
        replica.index = index;

        // What reads back may not be on the disk: a failed sync leaves its pages marked clean, and
        // a later sync would skip them. So all that is not known to be synced is written again.
        for segment in replica.segments().filter(|segment| segment.end() > synced) {
            let from = if synced.segment == segment.number { synced.offset } else { 0 };
            store.journal.write(segment, from.max(FIRST_FRAME as u64))?;
            store.journal.file(segment.number).sync()?;
        }
        let end = replica.current.end();
        if store.journal.continues(&replica.current)? {
            // The header of a torn frame would bring every session back here.
            store.journal.file(end.segment).write(end.offset, &[0; FRAME_HEADER])?;
        }
        replica.epoch = match news.tail {
            Some(tail) if tail.position <= end => tail.epoch,
            _ => store.config.options.entropy.draw() | 1,
        };
        store.head.publish_tail(replica.tail())?;
        store.head.publish_synced(end)?;
        self.writer.synced = end;
        *self.replica = replica;
        (store.config.options.wake)();
        Ok(())
    }

    /// The first session of a boot leaves its time in the head, which takes no room on a full
    /// disk. Every process counts from that until a frame carries this boot's time.
    fn tell_time(&mut self) -> Result<()> {
        let (head, reading) = (&self.store.head, self.store.config.options.clock.read());
        let is_of_this_boot = |anchor: &Anchor| anchor.reading.boot_id == reading.boot_id;
        let mut anchor = self.replica.current.anchor;
        if !is_of_this_boot(&anchor) {
            anchor = head.anchor()?.filter(is_of_this_boot).unwrap_or(anchor.at(reading));
            head.publish_anchor(anchor)?;
        }
        self.replica.anchor = Some(anchor);
        self.time = anchor.at(reading);
        Ok(())
    }

    fn refresh_snapshot(&mut self, news: News) -> Result<()> {
        let is_good = |replica: &Replica| {
            news.generation <= replica.catalog.meta.generation
                && replica.snapshot.as_ref().is_some_and(|snapshot| !snapshot.is_broken())
        };
        if is_good(&self.replica) {
            return Ok(());
        }
        if self.replica.snapshot.take().is_none() {
            self.store.touch();
            (self.store.config.options.wake)();
        }
        self.renew_snapshot()?;
        if !is_good(&self.replica) {
            // The news was of a commit that a power cut took back.
            self.store.head.publish_generation(self.replica.catalog.meta.generation)?;
        }
        Ok(())
    }

    fn renew_snapshot(&mut self) -> Result<()> {
        let (archive, replica) = (&self.store.archive, &mut self.replica);
        archive.retry_republished(|| {
            let snapshot = archive.snapshot(Some(&replica.catalog))?;
            replica.adopt(snapshot)
        })
    }

    pub(super) fn now(&self) -> Millis {
        self.time.now
    }

    pub(super) fn open_frame(&mut self) {
        if self.frame.is_none() {
            // Until the frame is written, the replica is ahead of the journal. If that fails or
            // unwinds, the missing epoch has it rebuilt.
            let epoch = std::mem::take(&mut self.replica.epoch);
            self.replica.current.anchor = self.time;
            self.frame = Some((self.replica.current.begin_frame(), epoch));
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
        let garbage_at = self.replica.current.garbage_at;
        let at = self.replica.current.push(change);
        let filed = self.replica.file(at, summary, expires);
        if self.replica.current.garbage_at < garbage_at {
            (self.store.config.options.wake)();
        }
        filed.inspect_err(|error| self.broken = Some(error.clone()))
    }

    /// Counts are approximate, so they are dropped when there is no room for them.
    pub(super) fn push_tally(&mut self, scope: &[u8], counters: Counters) -> Result<()> {
        let mut body = Vec::new();
        encode((scope, counters), &mut body);
        let change = Change {
            kind: Kind::Tally,
            hash: 0,
            stamp: self.replica.current.next_stamp,
            replaces: Replaces::Nothing,
            body: &body,
        };
        if self.make_spare_room(change.size())? {
            self.push(&change, None, NEVER)?;
        }
        Ok(())
    }

    /// Writes the frame, if one was begun, and shows it to other handles. Gives the journal's end.
    pub(super) fn finish(mut self) -> Result<head::Tail> {
        if let Some(error) = &self.broken {
            self.replica.epoch = 0;
            return Err(error.clone());
        }
        if let Some(epoch) = self.write_frame()? {
            self.publish(epoch)?;
        }
        self.outlast_leases();
        Ok(self.replica.tail())
    }

    fn write_frame(&mut self) -> Result<Option<u64>> {
        let Some((start, epoch)) = self.frame.take() else {
            return Ok(None);
        };
        self.writer.has_written = true;
        let journal = &self.store.journal;
        self.replica.current.finish_frame(start, journal.seed, epoch, self.writer.synced);
        journal.write(&self.replica.current, start as u64)?;
        Ok(Some(epoch))
    }

    fn publish(&mut self, epoch: u64) -> Result<()> {
        let tail = head::Tail { epoch, ..self.replica.tail() };
        self.store.head.publish_tail(tail)?;
        self.replica.epoch = epoch;
        Ok(())
    }

    /// Seals the current segment and starts the next, if the ring and the disk have room.
    ///
    /// The next header is durable before the seal is written, and the seal before the next frame,
    /// so recovery can tell a missing piece from an unfinished rotation.
    pub(super) fn rotate(&mut self) -> Result<()> {
        let store = self.store;
        if !self.replica.can_rotate() {
            return Ok(());
        }
        let (number, usual) = (self.replica.current.number, store.config.segment_size);
        let needed = (FIRST_FRAME + FRAME_HEADER) as u64 + self.kept_back() + self.spare();
        let header = match store.journal.recycle(number + 1, needed, usual).map_err(Error::from) {
            Err(Error::Full) => return Ok(()),
            other => other?,
        };

        self.open_frame();
        self.replica.current.is_sealed = true;
        let epoch = self.write_frame()?.unwrap_or_default();
        store.journal.file(number).sync()?;
        self.replica.advance(header, usual);
        self.publish(epoch)?;
        self.writer.synced = self.replica.current.end();
        self.writer.cramped = false;
        store.head.publish_synced(self.writer.synced)?;
        (store.config.options.wake)();
        Ok(())
    }

    pub(super) fn rotate_if_full(&mut self) -> Result<()> {
        let current = &self.replica.current;
        if current.len() >= self.store.config.segment_size
            || self.writer.cramped && current.has_changes()
        {
            self.rotate()?;
        }
        Ok(())
    }
}
