//! The three things that upkeep does to the archive: flushing, sweeping and compacting.

use std::sync::Arc;

use super::schedule::flush_due;
use crate::error::{Error, Result};
use crate::proto::Millis;
use crate::store::Effort;
use crate::store::local::archive::Edit;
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
    let flushed = match flush() {
        // Dropping what has expired is a sweep, and may use the room kept for one.
        Err(Error::Full) if segment.garbage_at <= now => files.ballast.lend_all(flush),
        Err(Error::Full) => files.ballast.lend_reserve(flush),
        flushed => flushed,
    };
    *demand.flush_error.lock() =
        flushed.clone().err().filter(|error| !matches!(error, Error::Busy));
    flushed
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

pub fn sweep(log: &Log, effort: Effort, now: Millis) -> Result<u64> {
    let rows = log.storage.config.sweep_step;
    match edit(log, effort, |edit| edit.sweep(now, rows)) {
        Err(Error::Full) => {
            let sweep = || edit(log, effort, |edit| edit.sweep(now, rows.min(1_000)));
            log.storage.files.ballast.lend_all(sweep)
        }
        swept => swept,
    }
}

/// Gives the archive's free pages back to the filesystem.
pub fn compact(log: &Log) -> Result<()> {
    let Storage { files, archive, config, .. } = &log.storage;
    files.check_present()?;
    log.without_snapshot(|replica| {
        // A new commit sends every other handle to the append lock, where it drops its snapshot.
        let ((), generation) = archive.edit(&replica.catalog, true, |_| Ok(()))?;
        files.head.publish_generation(generation)?;
        let head = Head::new(files.disk.open(names::IDENTITY)?, files.identity.seed());
        let entropy = config.options.entropy.clone();
        archive.compact(Arc::new(move || drop(head.publish_activity(entropy.draw()))))
    })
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
