//! What a replica knows of every unsettled key, without holding its record.

use std::collections::BTreeSet;

use hashbrown::HashTable;

use super::queues::{Locator, Queues};
use crate::proto::{Lane, Millis, NEVER, State};
use crate::store::local::archive::Summary;
use crate::store::local::weight::weight;

#[derive(Clone, Copy)]
struct Slot {
    stamp: u64,
    summary: Summary,
}

#[derive(Clone, Default)]
pub struct Pending {
    slots: HashTable<Slot>,
    pub queues: Queues,
    /// The doubts that are to be forgotten: (when, stamp, hash).
    expiring: BTreeSet<(Millis, u64, u64)>,
    /// The journal space that is kept back for the holders.
    pub reserve: u64,
    /// What the keys that nobody holds weigh together.
    pub unheld_weight: u64,
    /// No such key is larger than this.
    pub largest_unheld: u64,
}

impl Pending {
    pub(super) fn insert(&mut self, stamp: u64, summary: Summary) {
        let Summary { hash, reserve, size, expires, .. } = summary;
        self.queues.insert(stamp, summary);
        if expires != NEVER {
            self.expiring.insert((expires, stamp, hash));
        }
        if reserve == 0 {
            self.unheld_weight += weight(size as usize);
            self.largest_unheld = self.largest_unheld.max(size.into());
        }
        self.reserve += u64::from(reserve);
        self.slots.insert_unique(hash, Slot { stamp, summary }, |slot| slot.summary.hash);
    }

    pub(super) fn remove(&mut self, (hash, stamp): Locator) -> Option<()> {
        let (slot, _) = self.slots.find_entry(hash, |slot| slot.stamp == stamp).ok()?.remove();
        let Summary { reserve, size, expires, .. } = slot.summary;
        self.queues.remove(stamp, slot.summary);
        self.expiring.remove(&(expires, stamp, hash));
        if reserve == 0 {
            self.unheld_weight -= weight(size as usize);
            self.largest_unheld = self.largest_unheld.min(self.unheld_weight);
        }
        self.reserve -= u64::from(reserve);
        if self.slots.capacity() > 8 * self.slots.len().max(4096) {
            self.slots.shrink_to(2 * self.slots.len(), |slot| slot.summary.hash);
        }
        Some(())
    }

    /// The doubts that are to be forgotten, each with its time, soonest first.
    pub fn expiring(&self) -> impl Iterator<Item = (Millis, Locator)> {
        self.expiring.iter().map(|&(expires, stamp, hash)| (expires, (hash, stamp)))
    }

    pub fn next_expiry(&self) -> Millis {
        self.expiring().next().map_or(NEVER, |(expires, _)| expires)
    }

    pub fn reserve_of(&self, (hash, stamp): Locator) -> u64 {
        let slot = self.slots.find(hash, |slot| slot.stamp == stamp);
        slot.map_or(0, |slot| slot.summary.reserve.into())
    }

    pub(super) fn stamps(&self, hash: u64) -> impl Iterator<Item = u64> {
        let slots = self.slots.iter_hash(hash).filter(move |slot| slot.summary.hash == hash);
        slots.map(|slot| slot.stamp)
    }

    /// The keys that could be in a state that `wants` accepts.
    pub(super) fn candidates(&self, wants: impl Fn(State) -> bool) -> Vec<Locator> {
        let is_waiting =
            |slot: &Slot| matches!(slot.summary.queue, Some((_, Lane::Waiting { .. })));
        let wants_waiting = wants(State::Accepted);
        let slots = self.slots.iter().filter(|slot| wants_waiting || !is_waiting(slot));
        slots.map(|slot| (slot.summary.hash, slot.stamp)).collect()
    }
}
