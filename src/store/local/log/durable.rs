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

/// A wait this long is slept through, since polling would burn a core.
const SLOW: Duration = Duration::from_millis(1);

/// How long a handle usually waits for a shared sync.
#[derive(Clone, Copy, Default)]
pub(super) struct Pace(Duration);

impl Pace {
    /// The given share of the usual wait, if the disk is slow.
    fn nap(self, sixteenths: u32) -> Option<Duration> {
        (self.0 >= SLOW).then(|| self.0 * sixteenths / 16)
    }

    /// It rises slowly, so that one slow sync on a fast disk sends nobody to sleep.
    fn note(&mut self, waited: Duration, has_overslept: bool) {
        let most = if has_overslept { self.0 * 7 / 8 } else { (2 * self.0).max(SLOW / 8) };
        self.0 = waited.min(most).min(TRUST_FOR);
    }
}

/// Waits for another process to sync `mine`, or syncs for all. Gives how far the journal is synced.
pub(super) fn sync_with_others(storage: &Storage, mine: Tail, pace: &mut Pace) -> Result<Position> {
    let (started, mut naps) = (Instant::now(), 0);
    let synced = wait_or_sync(storage, mine, *pace, &mut naps);
    pace.note(started.elapsed(), naps == 1);
    synced
}

fn wait_or_sync(storage: &Storage, mine: Tail, pace: Pace, naps: &mut u32) -> Result<Position> {
    let timeout = TRUST_FOR.min(storage.config.options.busy_timeout);
    let (started, mut patience) = (Instant::now(), Patience::new(timeout));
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
                return sync(storage, gather(storage, tail, pace)?.max(mine.position));
            }
            _ if lock.is_some() => return sync(storage, mine.position),
            _ => lock = storage.files.head.try_lock_sync()?,
        }
        if lock.is_some() {
            continue;
        }
        if started.elapsed() >= timeout {
            return sync(storage, mine.position);
        }
        if let Some(nap) = pace.nap(if *naps == 0 { 14 } else { 1 }) {
            *naps += 1;
            std::thread::sleep(nap.min(timeout));
        } else {
            let _ = patience.pause();
        }
    }
}

/// Processes that the last sync answered are usually on their way back, so this one waits for
/// as long as frames keep coming. Gives the journal's end.
fn gather(storage: &Storage, mut tail: Tail, pace: Pace) -> Result<Position> {
    // They notice the end of a slow sync within one short nap.
    if let Some(nap) = pace.nap(1) {
        std::thread::sleep((nap * 3 / 2).min(storage.config.options.busy_timeout));
        let later = storage.files.head.read()?.tail.filter(|later| later.epoch == tail.epoch);
        return Ok(later.map_or(tail.position, |later| later.position.max(tail.position)));
    }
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
