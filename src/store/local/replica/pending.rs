//! What a replica knows of every unsettled key, without holding its record.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashTable;

use crate::error::Result;
use crate::proto::{Lane, Millis, NEVER, Selection, State, Ticket};
use crate::store::local::archive::Summary;

/// Finds a record: the hash of its name, and its stamp.
pub type Locator = (u64, u64);

#[derive(Clone, Copy)]
struct Slot {
    hash: u64,
    stamp: u64,
    scope: u64,
    due: Millis,
    reserve: u32,
    is_waiting: bool,
    is_started: bool,
}

#[derive(Clone, Default)]
pub struct Pending {
    slots: HashTable<Slot>,
    /// (scope, due, stamp, hash)
    waiting: BTreeSet<(u64, Millis, u64, u64)>,
    /// By (scope, stamp).
    started: BTreeMap<(u64, u64), (u64, Millis, Option<Ticket>)>,
    pub reserve: u64,
}

impl Pending {
    pub fn insert(&mut self, stamp: u64, Summary { hash, reserve, queue }: Summary) {
        let mut slot =
            Slot { hash, stamp, scope: 0, due: 0, reserve, is_waiting: false, is_started: false };
        match queue {
            Some((scope, Lane::Waiting { due })) => {
                (slot.scope, slot.due, slot.is_waiting) = (scope, due, true);
                self.waiting.insert((scope, due, stamp, hash));
            }
            Some((scope, Lane::Started { due, holder })) => {
                (slot.scope, slot.is_started) = (scope, true);
                self.started.insert((scope, stamp), (hash, due, holder));
            }
            None => {}
        }
        self.reserve += u64::from(reserve);
        self.slots.insert_unique(hash, slot, |slot| slot.hash);
    }

    pub fn remove(&mut self, (hash, stamp): Locator) -> Option<()> {
        let (slot, _) = self.slots.find_entry(hash, |slot| slot.stamp == stamp).ok()?.remove();
        self.reserve -= u64::from(slot.reserve);
        if slot.is_waiting {
            self.waiting.remove(&(slot.scope, slot.due, stamp, hash));
        } else if slot.is_started {
            self.started.remove(&(slot.scope, stamp));
        }
        if self.slots.capacity() > 8 * self.slots.len().max(4096) {
            self.slots.shrink_to(2 * self.slots.len(), |slot| slot.hash);
        }
        Some(())
    }

    pub fn reserve_of(&self, (hash, stamp): Locator) -> u64 {
        let slot = self.slots.find(hash, |slot| slot.stamp == stamp);
        slot.map_or(0, |slot| slot.reserve.into())
    }

    pub fn stamps(&self, hash: u64) -> impl Iterator<Item = u64> {
        let slots = self.slots.iter_hash(hash).filter(move |slot| slot.hash == hash);
        slots.map(|slot| slot.stamp)
    }

    /// The keys that could be in a state that `wants` accepts.
    pub fn candidates(&self, wants: impl Fn(State) -> bool) -> Vec<Locator> {
        let waiting = wants(State::Accepted);
        let slots = self.slots.iter().filter(|slot| waiting || !slot.is_waiting);
        slots.map(|slot| (slot.hash, slot.stamp)).collect()
    }

    /// The items of a scope's queue that `selection` picks, in the order to take them.
    pub fn select(
        &self,
        scope: u64,
        selection: Selection,
        now: Millis,
        holder_lives: impl Fn(Ticket) -> Result<bool> + Copy,
    ) -> Result<Vec<Locator>> {
        let (wants_started, limit) = match selection {
            Selection::Due { limit, doubts, .. } => (doubts, limit),
            Selection::HeldBy(_) => (true, 0),
        };
        // A started item does not count against the limit, since it may have no attempts left.
        let started =
            self.started.range((scope, 0)..=(scope, u64::MAX)).take_while(|_| wants_started);
        let started = started.map(|(&(_, stamp), &(hash, due, holder))| {
            ((hash, stamp), Lane::Started { due, holder })
        });
        let waiting = self.waiting.range((scope, 0, 0, 0)..=(scope, NEVER, u64::MAX, u64::MAX));
        let waiting = waiting.map(|&(_, due, stamp, hash)| ((hash, stamp), Lane::Waiting { due }));
        let mut selected = Vec::new();
        for (locator, lane) in started.chain(waiting.take(limit)) {
            if selection.selects(lane, now, holder_lives)? {
                selected.push(locator);
            } else if lane.rank().is_some() {
                break;
            }
        }
        Ok(selected)
    }
}
