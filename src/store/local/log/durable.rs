//! Waiting for the journal to be durable, with one sync shared among the processes that wait.

use std::time::{Duration, Instant};

use super::storage::Storage;
use crate::disk::Patience;
use crate::error::{Error, Result};
use crate::store::local::files::head::Locked;
use crate::store::local::files::{Position, Tail};
use crate::telemetry;

/// How long to wait for another process's sync before presuming it frozen.
const TRUST_FOR: Duration = Duration::from_millis(50);
/// How soon a sleeper notices that whoever was to sync has died, or found no need to.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

const LULL: Duration = Duration::from_micros(15);
const LONGEST_GATHERING: Duration = Duration::from_micros(150);

/// A sync this long is worth sleeping for, so that more frames share it.
const SLOW: Duration = Duration::from_millis(1);

/// How long a handle's waits for a shared sync have lately been, at the least.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace(Duration);

impl Pace {
    /// It rises slowly, so that one slow sync on a fast disk sends nobody to sleep.
    fn note(&mut self, waited: Duration) {
        self.0 = waited.min((2 * self.0).max(SLOW / 8)).min(TRUST_FOR);
    }
}

/// Waits for another process to sync `mine`, or syncs for all. Gives how far the journal is synced.
pub(super) fn sync_with_others(storage: &Storage, mine: Tail, pace: &mut Pace) -> Result<Position> {
    let started = Instant::now();
    let synced = wait_or_sync(storage, mine, *pace);
    pace.note(started.elapsed());
    synced
}

fn wait_or_sync(storage: &Storage, mine: Tail, pace: Pace) -> Result<Position> {
    let (head, timeout) = (&storage.files.head, TRUST_FOR.min(storage.config.options.busy_timeout));
    let (started, mut patience) = (Instant::now(), Patience::new(timeout));
    let mut lock = None;
    loop {
        let seen = head.read()?;
        match seen.tail {
            Some(tail) if tail.epoch != mine.epoch => {
                let lost = std::io::Error::other("another process failed to sync the journal");
                return Err(Error::from(lost));
            }
            Some(_) if seen.synced >= mine.position => return Ok(seen.synced),
            Some(tail) if lock.is_some() => {
                return sync_for_all(
                    storage,
                    gather(storage, tail, pace)?.max(mine.position),
                    lock,
                );
            }
            _ if lock.is_some() => return sync_for_all(storage, mine.position, lock),
            _ => lock = head.try_lock_sync()?,
        }
        let left = timeout.saturating_sub(started.elapsed());
        if lock.is_none() && left.is_zero() {
            return sync_for_all(storage, mine.position, None);
        }
        if lock.is_none() && !head.await_sync(seen.synced, left.min(LONGEST_SLEEP)) {
            let _ = patience.pause();
        }
    }
}

/// Processes that the last sync answered are usually on their way back, so this one waits for
/// as long as frames keep coming. Gives the journal's end.
fn gather(storage: &Storage, mut tail: Tail, Pace(pace): Pace) -> Result<Position> {
    let (started, mut last_frame) = (Instant::now(), Duration::ZERO);
    let is_slow = pace >= SLOW;
    let (lull, longest) = if is_slow { (pace / 32, pace / 4) } else { (LULL, LONGEST_GATHERING) };
    let longest = longest.min(storage.config.options.busy_timeout);
    while started.elapsed() < longest.min(last_frame + lull) {
        if is_slow {
            std::thread::sleep(lull);
        } else {
            std::thread::yield_now();
        }
        let later = storage.files.head.read()?.tail;
        if let Some(later) =
            later.filter(|later| later.epoch == tail.epoch && later.position > tail.position)
        {
            (tail, last_frame) = (later, started.elapsed());
        }
    }
    Ok(tail.position)
}

/// The lock goes before the head changes, so that those who are woken can take it.
fn sync_for_all(
    storage: &Storage,
    written: Position,
    lock: Option<Locked<'_>>,
) -> Result<Position> {
    let synced = sync_then(storage, written, || drop(lock));
    storage.files.head.announce_sync();
    synced
}

pub(super) fn sync(storage: &Storage, written: Position) -> Result<Position> {
    sync_then(storage, written, || {})
}

/// Earlier segments were synced when they were sealed.
fn sync_then(storage: &Storage, written: Position, unlock: impl FnOnce()) -> Result<Position> {
    let started = Instant::now();
    storage.journal.sync(written.segment)?;
    telemetry::synced(started.elapsed());
    unlock();
    storage.files.head.publish_synced(written)?;
    Ok(written)
}
