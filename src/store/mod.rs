//! Where records are kept. A store blocks, and is handed its time and its randomness. The embedded
//! one also spawns no threads, so that one seeded thread can drive several of them.

mod census;
pub(crate) mod local;
mod options;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod queue;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bincode::{Decode, Encode};

pub(crate) use self::census::{Census, Cohort};
pub(crate) use self::options::{DirectoryOptions, Entropy, Options};
pub use self::report::{Salvage, Verification};
use crate::error::{Error, Result};
use crate::proto::{Answer, Entry, Millis, Op, ScopePath, State};

pub(crate) trait Store: Send + Sync {
    /// What the tickets of this handle carry. Their holds last as long as the handle does.
    fn owner(&self) -> u64;

    /// Decides the operations in order, each seeing those before it, and gives one answer each.
    /// An operation that is answered with an error changed nothing.
    fn apply(&self, group: &Group<'_>) -> Result<Vec<Result<Answer>>, Failure>;

    /// Answers from a settled record, if that needs no write and no turn in a group.
    fn peek(&self, op: &Op, may_block: bool) -> Option<Answer>;

    /// Every key that matches and exists throughout, once, in pages of bounded size.
    fn scan(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry>;

    fn totals(&self) -> Result<Totals>;

    /// Counts the unsettled keys. Unless a store knows better, it lists them all.
    fn census(self: Arc<Self>) -> Result<Census> {
        let mut census = Census::default();
        for page in self.scan(Filter { states: Census::STATES.to_vec(), ..Filter::default() }) {
            page?.iter().for_each(|entry| census.add_entry(entry));
        }
        Ok(census)
    }

    /// Does one bounded step of upkeep.
    fn maintain(&self, effort: Effort) -> Result<Progress>;

    /// The whole ledger as of one moment.
    fn export(&self) -> Result<Export<'_>>;

    fn verify(&self) -> Result<Verification>;

    fn compact(&self) -> Result<()>;

    /// The last call before the store is dropped.
    fn close(&self) -> Result<()>;
}

pub(crate) type Pages<'a, T> = Box<dyn Iterator<Item = Result<Vec<T>>> + Send + 'a>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Group<'a> {
    pub ops: &'a [Op],
    /// Replays and mismatches to add, by top-level scope.
    pub tallies: &'a [(Arc<str>, Counters)],
    pub draining: bool,
    /// Whether nobody will hear the answers, so that being visible to other handles is enough.
    pub skip_sync: bool,
}

/// A group that failed as a whole.
#[derive(Debug)]
pub(crate) struct Failure {
    pub error: Error,
    /// Whether it may have taken effect all the same.
    pub uncertain: bool,
}

impl Failure {
    pub(crate) fn certain(error: Error) -> Self {
        let uncertain = false;
        Self { error, uncertain }
    }

    pub(crate) fn uncertain(error: Error) -> Self {
        let uncertain = true;
        Self { error, uncertain }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Nested scopes match too.
    pub scope: ScopePath,
    /// Empty for every state.
    pub states: Vec<State>,
}

impl Filter {
    pub(crate) fn wants(&self, state: State) -> bool {
        self.states.is_empty() || self.states.contains(&state)
    }
}

/// What is counted for each top-level scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Counters {
    pub completed: i64,
    pub refused: i64,
    pub duplicates: i64,
    pub mismatches: i64,
}

impl Counters {
    pub(crate) fn add(&mut self, other: Self) {
        self.completed = self.completed.wrapping_add(other.completed);
        self.refused = self.refused.wrapping_add(other.refused);
        self.duplicates = self.duplicates.wrapping_add(other.duplicates);
        self.mismatches = self.mismatches.wrapping_add(other.mismatches);
    }

    /// `count` more keys in `state`.
    pub(crate) fn of(state: State, count: i64) -> Self {
        Self {
            completed: if state == State::Completed { count } else { 0 },
            refused: if state == State::Refused { count } else { 0 },
            ..Self::default()
        }
    }
}

/// Counters by the name of their top-level scope.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ScopeCounters(pub BTreeMap<Vec<u8>, Counters>);

impl ScopeCounters {
    pub(crate) fn add(&mut self, scope: &[u8], counters: Counters) {
        match self.0.get_mut(scope) {
            Some(sum) => sum.add(counters),
            None => drop(self.0.insert(scope.to_vec(), counters)),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Totals {
    /// Settled keys count until they are swept.
    pub scopes: ScopeCounters,
    pub sweep_backlog: u64,
    pub disk_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Only what callers cannot go on without. Nothing is swept.
    Minimal,
    /// What is due, once enough has gathered to be worth a commit.
    Routine,
    /// All that can be done now.
    Thorough,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    pub swept: u64,
    /// How long until the next step is due; zero if there is more to do.
    pub rest: Duration,
}

pub(crate) struct Export<'a> {
    pub now: Millis,
    /// How far the wall clock says that time has run past `now`, if that is not yet proven.
    pub gap: Millis,
    /// Greater than every token that the ledger has given out.
    pub next_token: u64,
    pub counters: ScopeCounters,
    /// Encoded records, each key once.
    pub records: Pages<'a, Vec<u8>>,
}
