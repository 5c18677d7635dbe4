//! How many keys are unsettled, and for how long.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::proto::{Entry, State};

/// By top-level scope. Keys count in the state that a caller would find them in now.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Census(pub BTreeMap<Vec<u8>, [Cohort; Census::STATES.len()]>);

/// The keys of one scope that are in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cohort {
    pub keys: u64,
    /// How long the oldest of them has been in that state.
    pub oldest: Option<Duration>,
}

impl Census {
    /// The order of each scope's cohorts.
    pub(crate) const STATES: [State; 4] =
        [State::Accepted, State::InProgress, State::Paused, State::InDoubt];

    pub(crate) fn add(&mut self, top_scope: &[u8], state: State, keys: u64, oldest: Duration) {
        if let Some(at) = Self::STATES.iter().position(|&known| known == state) {
            let cohort = &mut self.0.entry(top_scope.to_vec()).or_default()[at];
            cohort.keys += keys;
            cohort.oldest = cohort.oldest.max(Some(oldest));
        }
    }

    pub(crate) fn add_entry(&mut self, entry: &Entry) {
        self.add(entry.name.view().top_scope(), entry.state, 1, entry.age);
    }
}
