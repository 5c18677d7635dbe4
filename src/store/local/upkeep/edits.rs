//! The three things that upkeep does to the archive: flushing, sweeping and compacting.

use std::sync::Arc;

use super::schedule::flush_due;
use crate::disk::Patience;
use crate::error::{Error, Result};
use crate::proto::Millis;
use crate::store::Effort;
use crate::store::local::archive::{Archive, Edit, Run};
use crate::store::local::files::{Head, names};
use crate::store::local::log::{Log, Storage};

/// Flushes the oldest sealed segment, and gives the number of its records that had expired.
pub fn flush_oldest(log: &Log, effort: Effort, now: Millis) -> Result<u64> {
    let Storage { files, demand, .. } = &log.storage;
    let Some(segment) = flush_due(&log.replica(), effort) else {
        *demand.flush_error.lock() = None;
        return Ok(0);
    };
    // Without the ballast, the flush can still use pages that sweeps have freed.
    let _ = files.ballast.fill(0);
    let index = log.replica().index.clone();
    let flush = || edit(log, effort, |edit| edit.flush(&segment, &index, now));
    let flushed = check_cap(log, segment.weight).and_then(|()| match flush() {
        // Dropping what has expired is a sweep, and may use the room kept for one.
        Err(Error::Full) if segment.garbage_at <= now => files.ballast.lend_all(flush),
        Err(Error::Full) => files.ballast.lend_reserve(flush),
        flushed => flushed,
    });
    *demand.flush_error.lock() =
        flushed.clone().err().filter(|error| !matches!(error, Error::Busy));
    if flushed.is_ok() && segment.allocated > 2 * log.storage.config.segment_size {
        log.append(|session| session.trim_flushed())?;
    }
    flushed
}

/// Flushes a segment for a caller whose group would add to a long backlog.
pub fn relieve(log: &Log) -> Result<()> {
    flush_oldest(log, Effort::Minimal, log.now()?).map(drop)
}

fn check_cap(log: &Log, size: u64) -> Result<()> {
    let weight = log.replica().catalog.meta.weight;
    log.storage.check_cap(weight, size)
}

pub fn flush_sealed(log: &Log) -> Result<()> {
    let sealed = log.replica().sealed.len();
    (0..sealed).try_for_each(|_| flush_oldest(log, Effort::Thorough, log.now()?).map(drop))
}

/// Moves all that the journal holds into the archive.
pub fn flush_all(log: &Log) -> Result<()> {
    flush_sealed(log)?;
    log.seal()?;
    flush_sealed(log)
}

/// Unless it is to take `everything` that has expired, it leaves runs that have little to give.
pub fn sweep(log: &Log, effort: Effort, everything: bool, now: Millis) -> Result<u64> {
    let due: fn(&Run) -> Millis = if everything { |run| run.due } else { |run| run.ripe };
    check_cap(log, 0)?;
    let rows = log.storage.config.sweep_step;
    match edit(log, effort, |edit| edit.sweep(now, due, rows)) {
        Err(Error::Full) => {
            let sweep = || edit(log, effort, |edit| edit.sweep(now, due, rows.min(1_000)));
            log.storage.files.ballast.lend_all(sweep)
        }
        swept => swept,
    }
}

/// Leaves no bytes of a removed record in the pages that are in use.
pub fn renew_shared_pages(log: &Log) -> Result<()> {
    let mut next = Some(0);
    while let Some(from) = next {
        next = edit_on_any_disk(log, |edit| edit.renew_shared_pages(from))?;
        // Callers go on meanwhile, and would fill the journal.
        flush_sealed(log)?;
    }
    Ok(())
}

/// Gives the archive's free pages back to the filesystem as holes in its file, while calls go on.
/// False if the filesystem cannot do that.
pub fn punch_holes(log: &Log) -> Result<bool> {
    let Storage { archive, config, .. } = &log.storage;
    let commit = || edit_on_any_disk(log, |_| Ok(()));
    // Word of this commit moves every handle on. An idle one takes up to two seconds to let go.
    commit()?;
    let generation = log.replica().catalog.meta.generation;
    let mut patience = Patience::new(config.options.busy_timeout);
    while archive.is_read_before(generation)? {
        patience.pause()?;
        flush_sealed(log)?;
    }
    // redb frees the pages that those readers kept as it commits.
    commit()?;
    archive.clear_free_pages(false)
}

/// Gives the archive's free pages back by shortening its file. `then` runs before calls go on.
pub fn compact(log: &Log, then: fn(&Archive) -> Result<()>) -> Result<()> {
    let Storage { files, archive, config, .. } = &log.storage;
    files.check_present()?;
    log.without_snapshot(|replica| {
        // Word of a new commit sends every other handle to the append lock, where it drops its
        // snapshot. The next session finds that there was none, and takes that back.
        files.head.publish_generation(replica.catalog.meta.generation + 1)?;
        let head = Head::new(files.disk.open(names::IDENTITY)?, files.identity.seed());
        let entropy = config.options.entropy.clone();
        archive.compact(Arc::new(move || drop(head.publish_activity(entropy.draw()))))?;
        then(archive)
    })
}

/// A small edit that may borrow the ballast, since compacting is a way out of a full disk.
fn edit_on_any_disk<T>(log: &Log, change: impl Fn(&mut Edit<'_>) -> Result<T>) -> Result<T> {
    let attempt = || edit(log, Effort::Thorough, &change);
    match attempt() {
        Err(Error::Full) => log.storage.files.ballast.lend_all(attempt),
        edited => edited,
    }
}

/// Changes the archive in one transaction, and moves the replica on to the result.
fn edit<T>(
    log: &Log,
    effort: Effort,
    change: impl FnOnce(&mut Edit<'_>) -> Result<T>,
) -> Result<T> {
    log.storage.files.check_present()?;
    let catalog = log.replica().catalog.clone();
    let (value, generation) =
        log.storage.archive.edit(&catalog, effort == Effort::Thorough, change)?;
    log.storage.files.head.publish_generation(generation)?;
    log.catch_up()?;

    let replica = log.replica();
    let (index, snapshot) = (replica.index.clone(), replica.snapshot.clone());
    drop(replica);
    // Loading the new chunks here keeps that work off the callers' path.
    snapshot.map_or(Ok(()), |snapshot| index.warm(&snapshot))?;
    Ok(value)
}
