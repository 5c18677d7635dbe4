//! Bringing a replica up to date. All of this happens under the append lock.

use std::time::Duration;

use super::storage::Storage;
use crate::error::Result;
use crate::proto::{Anchor, Timeline};
use crate::store::local::files::{Position, Published, Tail};
use crate::store::local::journal::{FIRST_FRAME, FRAME_HEADER, Walk};
use crate::store::local::replica::{Replica, Standing};

/// How long a handle goes on replaying after one look at the head.
pub const HEAD_TRUSTED_FOR: Duration = Duration::from_micros(200);

/// Applies the frames that other handles wrote, up to `tail`. False if the replica must be rebuilt.
pub(super) fn follow(storage: &Storage, replica: &mut Replica, tail: Tail) -> Result<bool> {
    let standing = Standing::Current { epoch: tail.epoch };
    if replica.standing != standing {
        return Ok(false);
    }
    if replica.current.end() != tail.position {
        replica.standing = Standing::Stale;
        let sealed = replica.sealed.len();
        // Whatever goes wrong here, recovery will either mend it or name it.
        if !Walk::new(&storage.journal, replica).up_to(tail.position).unwrap_or(false) {
            return Ok(false);
        }
        replica.standing = standing;
        if replica.sealed.len() > sealed {
            // Whoever flushed may have died before saying so.
            replica.snapshot = None;
        }
    }
    // The head is never synced, so a failing disk can set it back. Frames must not be overwritten.
    Ok(!storage.journal.continues(&replica.current)?)
}

/// Rebuilds the replica from the files: on opening, after an error, or when left far behind.
/// Gives the journal's end, which is durable.
pub(super) fn recover(storage: &Storage, stale: &mut Replica, head: Published) -> Result<Tail> {
    let Storage { journal, archive, config, files, .. } = storage;
    let index = stale.index.clone();
    *stale = Replica::empty(index.clone());
    let (mut replica, synced) = Replica::load(journal, archive, config, head.synced)?;
    replica.index = index;
    rewrite_unsynced(storage, &replica, synced)?;

    let position = replica.current.end();
    let epoch = match head.tail {
        Some(tail) if tail.position <= position => tail.epoch,
        _ => config.options.entropy.draw() | 1,
    };
    files.head.publish_tail(Tail { epoch, position })?;
    files.head.publish_synced(position)?;
    replica.standing = Standing::Current { epoch };
    *stale = replica;
    storage.demand.wake();
    Ok(Tail { epoch, position })
}

/// What reads back may not be on the disk: a failed sync leaves its pages marked clean, and a
/// later sync would skip them. So all that is not known to be synced is written again.
fn rewrite_unsynced(storage: &Storage, replica: &Replica, synced: Position) -> Result<()> {
    let journal = &storage.journal;
    for segment in replica.segments().filter(|segment| segment.end() > synced) {
        let from = if synced.segment == segment.number { synced.offset } else { 0 };
        journal.write(segment, from.max(FIRST_FRAME as u64))?;
        journal.sync(segment.number)?;
    }
    if journal.continues(&replica.current)? {
        // The header of a torn frame would bring every session back here.
        let end = replica.current.end();
        journal.file(end.segment)?.write(end.offset, &[0; FRAME_HEADER])?;
    }
    Ok(())
}

/// Waits until no other handle can still be replaying a result that was erased. The tail is
/// published by now, so none can trust the head again without the append lock. Whoever reads an
/// erasure waits too, since its writer may have died waiting.
pub(super) fn outlast_replays(storage: &Storage, replica: &mut Replica) {
    if std::mem::take(&mut replica.has_erasure) && storage.files.head.has_owners().unwrap_or(true) {
        storage.files.disk.sleep(HEAD_TRUSTED_FOR);
    }
}

/// Makes sure that the replica has a snapshot of the archive's latest commit.
pub(super) fn refresh_snapshot(
    storage: &Storage,
    replica: &mut Replica,
    head: Published,
) -> Result<()> {
    let is_good = |replica: &Replica| {
        head.generation <= replica.catalog.meta.generation
            && replica.snapshot.as_ref().is_some_and(|snapshot| !snapshot.is_broken())
    };
    if is_good(replica) {
        return Ok(());
    }
    if replica.snapshot.take().is_none() {
        storage.demand.note_use();
        storage.demand.wake();
    }
    let archive = &storage.archive;
    archive.retry_republished(|| replica.adopt(archive.snapshot(Some(&replica.catalog))?))?;
    if !is_good(replica) {
        // The head told of a commit that a power cut took back.
        storage.files.head.publish_generation(replica.catalog.meta.generation)?;
    }
    Ok(())
}

/// All handles count from one timeline in the head, which takes no room on a full disk. It is
/// written only when more has happened than the passing of time.
pub(super) fn tell_time(storage: &Storage, last: Anchor, is_first: bool) -> Result<Timeline> {
    let (head, clock) = (&storage.files.head, &storage.config.options.clock);
    let published = head.timeline(last)?;
    let before = published.unwrap_or_else(|| Timeline::from_anchor(last));
    let now = clock.advance(before, !is_first || head.has_owners()?);
    let now = if published.is_none() { now.after_loss() } else { now };
    if published.is_none() || now != before.at_uptime(now.anchor().uptime) {
        head.publish_timeline(last, now)?;
    }
    Ok(now)
}
