//! Waiting for the journal to be durable, with one sync shared among the processes that wait.

use std::time::{Duration, Instant};

use super::storage::Storage;
use crate::disk::Patience;
use crate::error::{Error, Result};
use crate::store::local::files::{Position, Tail};
use crate::telemetry;

/// How long to wait for another process's sync before presuming it frozen.
const TRUST_FOR: Duration = Duration::from_millis(50);

const LULL: Duration = Duration::from_micros(15);
const LONGEST_GATHERING: Duration = Duration::from_micros(150);

/// Waits for another process to sync `mine`, or syncs for all. Gives how far the journal is synced.
pub(super) fn sync_with_others(storage: &Storage, mine: Tail) -> Result<Position> {
    let mut patience = Patience::new(TRUST_FOR.min(storage.config.options.busy_timeout));
    let mut lock = None;
    loop {
        let head = storage.files.head.read()?;
        match head.tail {
            Some(tail) if tail.epoch != mine.epoch => {
                let lost = std::io::Error::other("another process failed to sync the journal");
                return Err(Error::from(lost));
            }
            Some(_) if head.synced >= mine.position => return Ok(head.synced),
            Some(tail) if lock.is_some() => {
                return sync(storage, gather(storage, tail)?.max(mine.position));
            }
            _ if lock.is_some() => return sync(storage, mine.position),
            _ => lock = storage.files.head.try_lock_sync()?,
        }
        if lock.is_none() && patience.pause().is_err() {
            return sync(storage, mine.position);
        }
    }
}

/// Processes that the last sync answered are usually on their way back, so this one waits for
/// as long as frames keep coming. Gives the journal's end.
fn gather(storage: &Storage, mut tail: Tail) -> Result<Position> {
    let (started, mut last_frame) = (Instant::now(), Duration::ZERO);
    let longest = LONGEST_GATHERING.min(storage.config.options.busy_timeout);
    while started.elapsed() < longest.min(last_frame + LULL) {
        std::thread::yield_now();
        if let Some(later) = storage
            .files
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
pub(super) fn sync(storage: &Storage, written: Position) -> Result<Position> {
    let started = Instant::now();
    storage.journal.sync(written.segment)?;
    telemetry::synced(started.elapsed());
    storage.files.head.publish_synced(written)?;
    Ok(written)
}
