//! The ordered lists that an unsettled record is filed in, so that nothing has to scan for it.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

use super::summary::Summary;
use crate::proto::{NEVER, QueuePlace, Record, State};

/// How many keys of each top-level scope are in each of the [`UNHELD`] states.
pub type Counts = BTreeMap<Vec<u8>, [i64; UNHELD.len()]>;

/// Which of a scope's items a list has.
#[derive(Clone, Copy)]
pub enum Reach {
    Own,
    /// Those of all the scopes inside it.
    Nested,
}

#[derive(Clone, Copy)]
pub enum List<'a> {
    /// Items that wait to be taken, by when they are due. Of a lane, a queue has only the first.
    Waiting(&'a [u8], Reach),
    /// Items that are held or in doubt, by when they can be retried.
    Started(&'a [u8], Reach),
    /// Items that are held, by their holder's owner.
    Taken(&'a [u8], Reach),
    /// The items of a scope's lane, by their order.
    Lane(&'a [u8], &'a str),
    /// The keys of a top-level scope that nobody holds, by when they entered this state.
    Unheld(&'a [u8], State),
    /// Keys that are held, by the journal space that is kept back for them.
    Held,
    /// Doubts that are to be forgotten, by when.
    Forgetting,
}

/// The states of keys that nobody holds.
pub const UNHELD: [State; 3] = [State::Accepted, State::Paused, State::InDoubt];

pub(super) fn number_of(state: State) -> usize {
    UNHELD.iter().position(|&unheld| unheld == state).unwrap_or(0)
}

/// An entry in some list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// A hash, so a record that is found through it is checked against what was asked.
    pub(super) list: u64,
    /// What its list is ordered by.
    pub rank: u64,
    pub stamp: u64,
}

impl Key {
    /// The least key that follows it in its list.
    pub fn next(self) -> Self {
        Self { stamp: self.stamp.saturating_add(1), ..self }
    }

    /// The least key in its list that has a higher rank.
    pub fn next_rank(self) -> Option<Self> {
        Some(Self { rank: self.rank.checked_add(1)?, stamp: 0, ..self })
    }
}

impl List<'_> {
    pub fn key(self, seed: u64, rank: u64, stamp: u64) -> Key {
        let (kind, scope) = match self {
            Self::Waiting(scope, reach) => (reach as u64, scope),
            Self::Started(scope, reach) => (2 + reach as u64, scope),
            Self::Taken(scope, reach) => (4 + reach as u64, scope),
            Self::Lane(scope, _) => (6, scope),
            Self::Held => (7, &[][..]),
            Self::Forgetting => (8, &[][..]),
            Self::Unheld(scope, state) => (9 + number_of(state) as u64, scope),
        };
        let hash = |bytes: &[u8], seed| XxHash3_64::oneshot_with_seed(seed, bytes);
        let mut list = hash(scope, hash(&kind.to_le_bytes(), seed));
        if let Self::Lane(_, name) = self {
            list = hash(name.as_bytes(), list);
        }
        Key { list, rank, stamp }
    }
}

/// Gives `file` each list that a record is in wherever it stands in its lane, and its rank there.
pub(super) fn always<'a>(
    record: &Record<'a>,
    summary: Summary,
    mut file: impl FnMut(List<'a>, u64),
) {
    if summary.is_held() {
        file(List::Held, summary.reserve.into());
    } else {
        file(List::Unheld(record.name.top_scope(), record.state()), record.since);
    }
    if summary.expires != NEVER {
        file(List::Forgetting, summary.expires);
    }
    if let Some(lane) = record.in_lane {
        file(List::Lane(record.name.scope(), lane.name), lane.order);
    }
}

/// Likewise, the lists that it is in while nothing is ahead of it in a lane.
pub(super) fn in_queue<'a>(record: &Record<'a>, mut file: impl FnMut(List<'a>, u64)) {
    let Some(place) = record.queue_place() else { return };
    let outer = record.name.outer_scopes().map(|scope| (scope, Reach::Nested));
    for (scope, reach) in outer.chain([(record.name.scope(), Reach::Own)]) {
        match place {
            QueuePlace::Waiting { due } => file(List::Waiting(scope, reach), due),
            QueuePlace::Started { due, holder } => {
                file(List::Started(scope, reach), due);
                if let Some(holder) = holder {
                    file(List::Taken(scope, reach), holder.owner);
                }
            }
        }
    }
}
