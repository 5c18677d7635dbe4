//! Maps the hash of a name to the places in the archive that may hold it.
//!
//! A shard loads the chunks that it lacks when it is next used. That one path serves opening,
//! flushing, and catching up with another process's flushes.

use std::hint::black_box;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::block::RecordBytes;
use super::catalog::{Catalog, Place, Run};
use super::slots::{Slots, TAG_BITS};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::proto::NameRef;

pub const SHARDS: usize = 256;
const STAMP_BITS: u32 = 34;
const STAMP_MASK: u64 = (1 << STAMP_BITS) - 1;

/// A shard drops the slots of removed records once they number one for this many others.
const RECORDS_PER_DEAD_SLOT: u64 = 32;

pub fn shard_of(hash: u64) -> u8 {
    (hash >> 56) as u8
}

#[expect(clippy::cast_possible_truncation, reason = "the low bits are the tag")]
pub fn tag_of(hash: u64) -> u32 {
    hash as u32 & ((1 << TAG_BITS) - 1)
}

/// A slot is a tag, a class, and the low bits of a stamp.
fn slot(tag: u32, place: Place) -> u64 {
    let class = u64::from(place.class()) << STAMP_BITS;
    u64::from(tag) << (64 - TAG_BITS) | class | place.stamp() & STAMP_MASK
}

/// The places that a slot can stand for. There are several only in a very old class.
#[expect(clippy::cast_possible_truncation, reason = "a class has six bits")]
fn places(slot: u64, catalog: &Catalog) -> impl Iterator<Item = Place> {
    let class = (slot >> STAMP_BITS) as u8 & 63;
    let stamps = catalog.stamps(class);
    let first = stamps.start + (slot.wrapping_sub(stamps.start) & STAMP_MASK);
    std::iter::successors(Some(first), |stamp| Some(stamp + STAMP_MASK + 1))
        .take_while(move |&stamp| stamp < stamps.end)
        .map(move |stamp| Place::new(class, stamp))
}

#[derive(Default)]
struct Shard {
    /// The generations of the snapshots that it last loaded from, and was last purged by.
    loaded: u64,
    purged: u64,
    /// How many records had been removed by that purge.
    records_removed: u64,
    slots: Slots,
}

impl Shard {
    fn load(&mut self, shard: u8, snapshot: &Snapshot) -> Result<()> {
        let catalog = &snapshot.catalog;
        let dead = catalog.meta.records_removed.saturating_sub(self.records_removed);
        let is_purging = self.loaded == 0 || dead > catalog.records() / RECORDS_PER_DEAD_SLOT;
        let is_reindexed = |run: &Run| run.indexed_in > run.added_in.max(self.purged);

        let mut fresh = Vec::new();
        let older = if is_purging { catalog.runs() } else { &[] };
        let older = older.iter().filter(|run| run.added_in <= self.loaded && is_reindexed(run));
        for run in catalog.runs_added_after(self.loaded).chain(older) {
            snapshot.chunk(run, shard, |tag, place| fresh.push(slot(tag, place)))?;
        }
        if is_purging {
            let is_kept = |place| catalog.run_at(place).is_some_and(|run| !is_reindexed(run));
            self.slots.retain(|slot| places(slot, catalog).any(is_kept));
            self.purged = catalog.meta.generation;
            self.records_removed = catalog.meta.records_removed;
        }
        self.slots.extend(fresh);
        self.loaded = catalog.meta.generation;
        Ok(())
    }
}

pub struct Index(Vec<RwLock<Shard>>);

impl Default for Index {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| RwLock::default()).collect())
    }
}

impl Index {
    fn shard(&self, shard: u8, snapshot: &Snapshot) -> Result<RwLockReadGuard<'_, Shard>> {
        let lock = &self.0[usize::from(shard)];
        let is_current = |shard: &Shard| shard.loaded >= snapshot.catalog.meta.generation;
        if let Some(current) = Some(lock.read()).filter(|shard| is_current(shard)) {
            return Ok(current);
        }
        let mut stale = lock.write();
        if !is_current(&stale) {
            stale.load(shard, snapshot)?;
        }
        Ok(RwLockWriteGuard::downgrade(stale))
    }

    /// Offers `choose` each record that may have this hash, until it takes one.
    pub fn search<T>(
        &self,
        snapshot: &Snapshot,
        hash: u64,
        mut choose: impl FnMut(Place, RecordBytes) -> Option<T>,
    ) -> Result<Option<T>> {
        let shard = self.shard(shard_of(hash), snapshot)?;
        for slot in shard.slots.with_tag(tag_of(hash)) {
            for place in places(slot, &snapshot.catalog) {
                if let Some(chosen) = snapshot.record(place)?.and_then(|bytes| choose(place, bytes))
                {
                    return Ok(Some(chosen));
                }
            }
        }
        Ok(None)
    }

    /// The record of this key, and its place.
    pub fn find(
        &self,
        snapshot: &Snapshot,
        hash: u64,
        name: NameRef<'_>,
    ) -> Result<Option<(Place, RecordBytes)>> {
        self.search(snapshot, hash, |place, bytes| {
            bytes.starts_with(name.as_bytes()).then_some((place, bytes))
        })
    }

    /// Brings what these lookups will read into the processor's cache. It overlaps the misses of
    /// a tight loop, so the locks, which would come between them, are all taken first.
    pub fn prefetch(&self, hashes: impl Iterator<Item = u64>) {
        let lock = |hash| Some((self.0[usize::from(shard_of(hash))].try_read()?, tag_of(hash)));
        let shards: Vec<_> = hashes.filter_map(lock).collect();
        for (shard, tag) in &shards {
            black_box(shard.slots.touch(*tag));
        }
    }

    #[cfg(test)]
    pub fn is_unloaded(&self) -> bool {
        self.0.iter().all(|shard| shard.read().loaded == 0)
    }

    /// Brings the shards that are in use up to date, so that callers do not have to.
    pub fn warm(&self, snapshot: &Snapshot) -> Result<()> {
        for (shard, lock) in (0..=u8::MAX).zip(&self.0) {
            let in_use = lock.read().loaded > 0;
            if in_use {
                drop(self.shard(shard, snapshot)?);
            }
        }
        Ok(())
    }
}
