//! Maps the hash of a name to the places in the archive that may hold it, in 8 bytes a key.
//!
//! A shard loads the chunks that it lacks when it is next used. That one path serves opening,
//! flushing, and catching up with another process's flushes.

use std::hint::black_box;

use hashbrown::HashTable;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::catalog::{Catalog, Place};
use super::rows::Row;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::proto::NameRef;

pub const SHARDS: usize = 256;
const TAG_BITS: u32 = 24;
const SEQUENCE_BITS: u32 = 34;
const SEQUENCE_MASK: u64 = (1 << SEQUENCE_BITS) - 1;

/// The largest shard takes twice the share of the smallest. Tables grow by doubling, so this way
/// they are never all half empty at once, and never all grow at once.
#[expect(clippy::cast_possible_truncation, reason = "the quotient is below 256")]
pub fn shard_of(hash: u64) -> u8 {
    let x = hash >> 48;
    ((x * (x + (2 << 16)) / 3) >> 24) as u8
}

#[expect(clippy::cast_possible_truncation, reason = "the low bits are the tag")]
pub fn tag_of(hash: u64) -> u32 {
    hash as u32 & ((1 << TAG_BITS) - 1)
}

/// A tag, a class, and the low bits of a sequence number.
#[derive(Clone, Copy)]
struct Slot(u64);

impl Slot {
    fn new(tag: u32, place: Place) -> Self {
        let class = u64::from(place.class()) << SEQUENCE_BITS;
        Self(u64::from(tag) << (64 - TAG_BITS) | class | place.sequence() & SEQUENCE_MASK)
    }

    fn tag(self) -> u32 {
        (self.0 >> (64 - TAG_BITS)) as u32
    }

    /// `None` if the place is swept, or newer than the catalog.
    #[expect(clippy::cast_possible_truncation, reason = "a class has six bits")]
    fn place(self, catalog: &Catalog) -> Option<Place> {
        let class = (self.0 >> SEQUENCE_BITS) as u8 & 63;
        let live = catalog.live(class);
        let sequence = live.start + (self.0.wrapping_sub(live.start) & SEQUENCE_MASK);
        live.contains(&sequence).then(|| Place::new(class, sequence))
    }
}

fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[derive(Default)]
struct Shard {
    /// The last segment whose chunks are here.
    loaded: u64,
    slots: HashTable<Slot>,
}

impl Shard {
    fn load(&mut self, shard: u8, snapshot: &Snapshot) -> Result<()> {
        let catalog = &snapshot.catalog;
        let mut fresh = Vec::new();
        for run in catalog.runs_after(self.loaded).iter().filter(|run| run.has_chunk(shard)) {
            snapshot.chunk(run, shard, |tag, place| fresh.push(Slot::new(tag, place)))?;
        }
        let hash = |slot: &Slot| spread(slot.tag());
        if self.slots.len() + fresh.len() > self.slots.capacity() {
            // Swept entries are dropped here, where the table would otherwise grow.
            fresh.extend(self.slots.iter().filter(|slot| slot.place(catalog).is_some()));
            self.slots = HashTable::with_capacity(fresh.len() + fresh.len() / 16);
        }
        for slot in fresh {
            self.slots.insert_unique(hash(&slot), slot, hash);
        }
        self.loaded = catalog.meta.flushed;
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
        let is_current = |shard: &Shard| shard.loaded >= snapshot.catalog.meta.flushed;
        if let Some(current) = Some(lock.read()).filter(|shard| is_current(shard)) {
            return Ok(current);
        }
        let mut stale = lock.write();
        if !is_current(&stale) {
            stale.load(shard, snapshot)?;
        }
        Ok(RwLockWriteGuard::downgrade(stale))
    }

    /// The places whose record may have this hash.
    pub fn places(&self, hash: u64, snapshot: &Snapshot) -> Result<Vec<Place>> {
        let (shard, tag) = (self.shard(shard_of(hash), snapshot)?, tag_of(hash));
        let slots = shard.slots.iter_hash(spread(tag)).filter(|slot| slot.tag() == tag);
        Ok(slots.filter_map(|slot| slot.place(&snapshot.catalog)).collect())
    }

    /// The settled record of this key, and its place.
    pub fn find<'s>(
        &self,
        snapshot: &'s Snapshot,
        hash: u64,
        name: NameRef<'_>,
    ) -> Result<Option<(Place, Row<'s>)>> {
        for place in self.places(hash, snapshot)? {
            if let Some((_, record)) = snapshot.settled(place)?
                && record.starts_with(name.as_bytes())
            {
                return Ok(Some((place, record)));
            }
        }
        Ok(None)
    }

    /// Brings what these lookups will read into the processor's cache. It overlaps the misses of
    /// a tight loop, so the locks, which would come between them, are all taken first.
    pub fn prefetch(&self, hashes: impl Iterator<Item = u64>) {
        let lock = |hash| Some((self.0[usize::from(shard_of(hash))].try_read()?, tag_of(hash)));
        let shards: Vec<_> = hashes.filter_map(lock).collect();
        for (shard, tag) in &shards {
            black_box(shard.slots.find(spread(*tag), |_| true));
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
