//! Finding unsettled keys through their lists: items to take, and doubts to forget.

use super::pending::Locator;
use super::state::{RecentLists, Replica};
use crate::error::Result;
use crate::proto::{Millis, Selection};
use crate::store::local::archive::{Key, List, Lists, Reach, View};

impl Replica {
    /// Reads the lists as they are now.
    pub(super) fn with_lists<T>(
        &self,
        read: impl FnOnce(&mut Lists, &View<'_>) -> Result<T>,
    ) -> Result<T> {
        let view = View { snapshot: self.snapshot()?, segments: self.segments().collect() };
        let mut recent = self.recent_lists.lock();
        if recent.next_stamp < self.current.next_stamp {
            // After a failure half way, they start again from nothing.
            let RecentLists { mut lists, next_stamp } = std::mem::take(&mut *recent);
            for segment in view.segments.iter().rev() {
                let mut changes = segment.unsettled_changes_from(next_stamp);
                changes.try_for_each(|change| lists.apply(&view, &change))?;
            }
            *recent = RecentLists { lists, next_stamp: self.current.next_stamp };
        }
        read(&mut recent.lists, &view)
    }

    /// Up to `limit` of the doubts that were to be forgotten by `now`.
    pub fn forgotten(&self, now: Millis, limit: usize) -> Result<Vec<Locator>> {
        self.with_lists(|lists, view| {
            let (mut from, mut found) = (view.start_of(List::Forgetting), Vec::new());
            while found.len() < limit
                && let Some((key, hash)) = lists.first(view.snapshot, from)?
                && key.rank <= now
            {
                found.push((hash, key.stamp));
                from = key.next();
            }
            Ok(found)
        })
    }
}

/// Which entries of a list are wanted.
#[derive(Clone, Copy)]
enum Rule {
    DueBy(Millis),
    OwnerIsDead,
    OwnerIs(u64),
}

/// Lists that are read as one. Each has the key to go on from, until it has no more to give.
struct Stage {
    rule: Rule,
    from: [Option<Key>; 2],
}

/// Goes through the items that a [`Selection`] may pick, in the order to take them.
pub struct Candidates {
    /// The last is first.
    stages: Vec<Stage>,
    /// Items that are written meanwhile are left out, or an operation could meet its own work.
    before_stamp: u64,
}

impl Candidates {
    pub fn new(replica: &Replica, scope: &[u8], selection: Selection, now: Millis) -> Self {
        let is_nested = !matches!(selection, Selection::Due { nested: false, .. });
        let stage = |list: fn(&'_ [u8], Reach) -> List<'_>, rule| {
            let rank = if let Rule::OwnerIs(owner) = rule { owner } else { 0 };
            let start = |reach| list(scope, reach).key(replica.identity.seed(), rank, 0);
            Stage { rule, from: [Some(start(Reach::Own)), is_nested.then(|| start(Reach::Nested))] }
        };
        let taken = |rule| stage(|scope, reach| List::Taken(scope, reach), rule);
        let stages = match selection {
            Selection::HeldBy(ticket) => vec![taken(Rule::OwnerIs(ticket.owner))],
            Selection::Due { doubts, .. } => {
                let due = Rule::DueBy(now);
                let mut stages = vec![stage(|scope, reach| List::Waiting(scope, reach), due)];
                if doubts {
                    stages.push(stage(|scope, reach| List::Started(scope, reach), due));
                    stages.push(taken(Rule::OwnerIsDead));
                }
                stages
            }
        };
        Self { stages, before_stamp: replica.current.next_stamp }
    }

    pub fn next(
        &mut self,
        replica: &Replica,
        lives: impl Fn(u64) -> Result<bool>,
    ) -> Result<Option<Locator>> {
        replica.with_lists(|lists, view| {
            while let Some(Stage { rule, from }) = self.stages.last_mut() {
                let mut earliest = None;
                for (at, from) in from.iter_mut().enumerate() {
                    let first = from.map_or(Ok(None), |from| lists.first(view.snapshot, from))?;
                    *from = from.filter(|_| first.is_some());
                    let first = first.map(|(key, hash)| ((key.rank, key.stamp), key, hash, at));
                    earliest = earliest.into_iter().chain(first).min();
                }
                let Some((_, key, hash, at)) = earliest else {
                    self.stages.pop();
                    continue;
                };
                from[at] = match *rule {
                    Rule::DueBy(now) if key.rank > now => None,
                    Rule::OwnerIs(owner) if key.rank != owner => None,
                    Rule::OwnerIsDead if lives(key.rank)? => key.next_rank(),
                    _ if key.stamp >= self.before_stamp => Some(key.next()),
                    _ => {
                        from[at] = Some(key.next());
                        return Ok(Some((hash, key.stamp)));
                    }
                };
            }
            Ok(None)
        })
    }
}
