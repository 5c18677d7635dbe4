//! The items that each scope's queue can hand out. Scopes and lanes are known by their hashes.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::proto::{Lane, Millis, Selection, Ticket};
use crate::store::local::archive::Summary;

/// Finds a record: the hash of its name, and its stamp.
pub type Locator = (u64, u64);

/// An item that a [`Selection`] picks, if its scope is one that the operation reaches.
pub struct Candidate {
    pub scope: u64,
    pub place: Lane,
    pub locator: Locator,
}

#[derive(Clone, Default)]
struct Queue {
    /// (due, stamp, hash)
    waiting: BTreeSet<(Millis, u64, u64)>,
    /// The hash and the place of each item that has been taken, by its stamp.
    started: BTreeMap<u64, (u64, Lane)>,
}

#[derive(Clone, Default)]
pub struct Queues {
    /// Of the items in a lane, only the first is in its scope's queue.
    by_scope: BTreeMap<u64, Queue>,
    /// Every item that is in a lane, by (lane, order, stamp).
    lanes: BTreeMap<(u64, u64, u64), Summary>,
}

impl Queues {
    pub(super) fn insert(&mut self, stamp: u64, summary: Summary) {
        match summary.lane {
            Some((lane, order)) => {
                self.change_lane(lane, |lanes| lanes.insert((lane, order, stamp), summary));
            }
            None => self.enqueue(stamp, summary),
        }
    }

    pub(super) fn remove(&mut self, stamp: u64, summary: Summary) {
        match summary.lane {
            Some((lane, order)) => {
                self.change_lane(lane, |lanes| lanes.remove(&(lane, order, stamp)));
            }
            None => self.dequeue(stamp, summary),
        }
    }

    fn change_lane(
        &mut self,
        lane: u64,
        change: impl FnOnce(&mut BTreeMap<(u64, u64, u64), Summary>) -> Option<Summary>,
    ) {
        let first = |queues: &Self| {
            let mut items = queues.lanes.range((lane, 0, 0)..=(lane, u64::MAX, u64::MAX));
            items.next().map(|(&(.., stamp), &summary)| (stamp, summary))
        };
        if let Some((stamp, summary)) = first(self) {
            self.dequeue(stamp, summary);
        }
        change(&mut self.lanes);
        if let Some((stamp, summary)) = first(self) {
            self.enqueue(stamp, summary);
        }
    }

    fn enqueue(&mut self, stamp: u64, Summary { hash, queue, .. }: Summary) {
        let Some((scope, place)) = queue else { return };
        let queue = self.by_scope.entry(scope).or_default();
        match place {
            Lane::Waiting { due } => _ = queue.waiting.insert((due, stamp, hash)),
            Lane::Started { .. } => _ = queue.started.insert(stamp, (hash, place)),
        }
    }

    fn dequeue(&mut self, stamp: u64, Summary { hash, queue, .. }: Summary) {
        let Some((scope, place)) = queue else { return };
        let queue = self.by_scope.entry(scope).or_default();
        match place {
            Lane::Waiting { due } => _ = queue.waiting.remove(&(due, stamp, hash)),
            Lane::Started { .. } => _ = queue.started.remove(&stamp),
        }
        if queue.waiting.is_empty() && queue.started.is_empty() {
            self.by_scope.remove(&scope);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_scope.is_empty() && self.lanes.is_empty()
    }

    /// What `selection` picks, in the order to take it. A hash does not tell which scopes are
    /// inside `scope`, so a selection that reaches those gets candidates from every scope.
    pub fn candidates(
        &self,
        scope: u64,
        selection: Selection,
        now: Millis,
        holder_lives: impl Fn(Ticket) -> Result<bool> + Copy,
    ) -> Result<Vec<Candidate>> {
        let (wants_started, limit, is_nested) = match selection {
            Selection::Due { limit, doubts, nested } => (doubts, limit, nested),
            Selection::HeldBy(_) => (true, 0, true),
        };
        let mut candidates = Vec::new();
        for (&scope, queue) in
            self.by_scope.range(if is_nested { 0..=u64::MAX } else { scope..=scope })
        {
            // A started item does not count against the limit, since it may have no attempts left.
            let started = queue.started.iter().take_while(|_| wants_started);
            let started = started.map(|(&stamp, &(hash, place))| ((hash, stamp), place));
            let waiting = queue.waiting.iter().take(limit);
            let waiting = waiting.map(|&(due, stamp, hash)| ((hash, stamp), Lane::Waiting { due }));
            for (locator, place) in started.chain(waiting) {
                if selection.selects(place, now, holder_lives)? {
                    candidates.push(Candidate { scope, place, locator });
                } else if matches!(place, Lane::Waiting { .. }) {
                    break;
                }
            }
        }
        candidates.sort_unstable_by_key(|candidate| (candidate.place.rank(), candidate.locator.1));
        Ok(candidates)
    }
}
