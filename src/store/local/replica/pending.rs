//! The unsettled keys that are held, or not yet flushed. The archive accounts for the rest.

use std::collections::BTreeSet;

use hashbrown::HashTable;

use crate::proto::{Millis, NEVER};
use crate::store::local::archive::{Burden, Summary};

/// Finds a record: the hash of its name, and its stamp.
pub type Locator = (u64, u64);

#[derive(Clone, Default)]
pub struct Pending {
    slots: HashTable<(Locator, Summary)>,
    /// The doubts that are to be forgotten: when, and their stamps.
    expiring: BTreeSet<(Millis, u64)>,
    /// The journal space that is kept back for the holders.
    pub reserve: u64,
    pub(super) burden: Burden,
}

impl Pending {
    pub(super) fn insert(&mut self, locator: Locator, summary: Summary) {
        if summary.expires != NEVER {
            self.expiring.insert((summary.expires, locator.1));
        }
        self.burden.add(summary);
        self.reserve += u64::from(summary.reserve);
        self.slots.insert_unique(locator.0, (locator, summary), |&((hash, _), _)| hash);
    }

    pub(super) fn remove(&mut self, locator: Locator) {
        let Ok(slot) = self.slots.find_entry(locator.0, |slot| slot.0 == locator) else { return };
        let ((_, summary), _) = slot.remove();
        self.expiring.remove(&(summary.expires, locator.1));
        self.burden.remove(summary);
        self.reserve -= u64::from(summary.reserve);
    }

    /// Lets go of the keys that nobody holds, and that were written before `next_stamp`.
    pub(super) fn forget_flushed(&mut self, next_stamp: u64) {
        for (locator, summary) in std::mem::take(self).slots {
            if summary.is_held() || locator.1 >= next_stamp {
                self.insert(locator, summary);
            }
        }
    }

    pub(super) fn next_expiry(&self) -> Millis {
        self.expiring.first().map_or(NEVER, |&(expires, _)| expires)
    }

    pub fn reserve_of(&self, locator: Locator) -> u64 {
        let slot = self.slots.find(locator.0, |slot| slot.0 == locator);
        slot.map_or(0, |(_, summary)| summary.reserve.into())
    }

    pub(super) fn held(&self) -> impl Iterator<Item = Locator> {
        self.slots.iter().filter(|(_, summary)| summary.is_held()).map(|&(locator, _)| locator)
    }
}
