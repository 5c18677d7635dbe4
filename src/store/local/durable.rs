//! Waiting for the journal to be durable, with one sync shared among the processes that wait.

use std::time::{Duration, Instant};

use super::LocalStore;
use super::head::Tail;
use super::journal::Position;
use super::replica::Replica;
use super::session::Writer;
use crate::disk::Patience;
use crate::error::{Error, Result};
use crate::proto::Millis;
use crate::telemetry;

/// How long to wait for another process's sync before presuming it frozen.
const TRUST_FOR: Duration = Duration::from_millis(50);

const LULL: Duration = Duration::from_micros(15);
const LONGEST_GATHERING: Duration = Duration::from_micros(150);

impl LocalStore {
    /// Returns once all frames up to `tail` are durable. A failure has the replica rebuilt.
    pub(super) fn make_durable(&self, writer: &mut Writer, tail: Tail) -> Result<()> {
        if writer.synced >= tail.position {
            return Ok(());
        }
        let synced = if writer.company == 0 {
            self.sync(tail.position)
        } else {
            writer.company -= 1;
            self.sync_in_company(tail)
        };
        writer.synced = synced.inspect_err(|_| self.replica.write().epoch = 0)?;
        Ok(())
    }

    fn sync_in_company(&self, mine: Tail) -> Result<Position> {
        let mut patience = Patience::new(TRUST_FOR.min(self.config.options.busy_timeout));
        let mut lock = None;
        loop {
            let news = self.head.read()?;
            match news.tail {
                Some(tail) if tail.epoch != mine.epoch => {
                    let lost = std::io::Error::other("another process failed to sync the journal");
                    return Err(Error::from(lost));
                }
                Some(_) if news.synced >= mine.position => return Ok(news.synced),
                Some(tail) if lock.is_some() => {
                    return self.sync(self.gather(tail)?.max(mine.position));
                }
                _ if lock.is_some() => return self.sync(mine.position),
                _ => lock = self.head.try_lock_sync()?,
            }
            if lock.is_none() && patience.pause().is_err() {
                return self.sync(mine.position);
            }
        }
    }

    /// Processes that the last sync answered are usually on their way back, so this one waits for
    /// as long as frames keep coming. Gives the journal's end.
    fn gather(&self, mut tail: Tail) -> Result<Position> {
        let (started, mut last_frame) = (Instant::now(), Duration::ZERO);
        let longest = LONGEST_GATHERING.min(self.config.options.busy_timeout);
        while started.elapsed() < longest.min(last_frame + LULL) {
            std::thread::yield_now();
            if let Some(later) = self
                .head
                .read()?
                .tail
                .filter(|later| later.epoch == tail.epoch && later.position > tail.position)
            {
                (tail, last_frame) = (later, started.elapsed());
            }
        }
        Ok(tail.position)
    }

    /// Earlier segments were synced when they were sealed.
    fn sync(&self, written: Position) -> Result<Position> {
        let started = Instant::now();
        self.journal.file(written.segment).sync()?;
        telemetry::synced(started.elapsed());
        self.head.publish_synced(written)?;
        Ok(written)
    }

    /// Reads from a replica that is up to date and durable.
    pub(super) fn read<T>(&self, read: impl FnOnce(&Replica, Millis) -> Result<T>) -> Result<T> {
        self.touch();
        let mut writer = self.writer.lock();
        let session = self.session(&mut writer)?;
        let (tail, now) = (session.replica.tail(), session.now());
        // Other processes may go on while this one reads.
        let replica = session.into_replica();
        let value = read(&replica, now);
        drop(replica);
        self.make_durable(&mut writer, tail)?;
        parking_lot::MutexGuard::unlock_fair(writer);
        value
    }
}
