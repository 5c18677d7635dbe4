//! Checks answers when it cannot know which unacknowledged groups took effect.
//!
//! It keeps every state that the ledger could be in. A decided group adds a successor to each
//! state that explains its answers. Acknowledging it discards every state that does not descend
//! from those. If none is left, the ledger has lied or forgotten.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Model, Moment};
use crate::error::Result;
use crate::proto::{Answer, Op};

struct Possibility {
    model: Model,
    /// Itself and its ancestors.
    lineage: Vec<u64>,
}

pub(super) struct Oracle {
    possible: Vec<Possibility>,
    next_id: u64,
    /// The process behind each owner.
    pub processes: BTreeMap<u64, u64>,
}

/// The states that explain one group.
pub(super) struct Explained(Vec<u64>);

impl Oracle {
    pub(super) fn new() -> Self {
        let empty = Possibility { model: Model::default(), lineage: vec![0] };
        Self { possible: vec![empty], next_id: 1, processes: BTreeMap::new() }
    }

    pub(super) fn live_owners(&mut self, alive: &BTreeSet<u64>) -> BTreeSet<u64> {
        self.processes.retain(|_, process| alive.contains(process));
        self.processes.keys().copied().collect()
    }

    pub(super) fn decided(
        &mut self,
        ops: &[Op],
        answers: &[Result<Answer>],
        moment: &Moment,
    ) -> Explained {
        let (mut explained, mut successors) = (Vec::new(), Vec::new());
        for before in &self.possible {
            let mut model = before.model.clone();
            if !ops.iter().zip(answers).all(|(op, answer)| model.allows(op, answer, moment)) {
                continue;
            }
            let mut lineage = before.lineage.clone();
            if model != before.model {
                lineage.push(self.next_id);
                self.next_id += 1;
            }
            explained.extend(lineage.last());
            if model != before.model {
                successors.push(Possibility { model, lineage });
            }
        }
        self.possible.extend(successors);
        Explained(explained)
    }

    pub(super) fn acknowledged(&mut self, Explained(explained): &Explained) {
        let descends =
            |state: &Possibility| state.lineage.iter().rev().any(|id| explained.contains(id));
        if !self.possible.iter().any(descends) {
            let states: Vec<_> = self.possible.iter().map(|state| &state.model).collect();
            panic!("no possible state explains an acknowledged group; they are {states:?}");
        }
        self.possible.retain(descends);
    }

    /// Merges equal states, which is sound only while no group awaits its acknowledgement.
    pub(super) fn simplify(&mut self) {
        let mut kept: Vec<Possibility> = Vec::new();
        let mut ancestors: Vec<Vec<u64>> = Vec::new();
        let mut merged_into = BTreeMap::new();
        for state in std::mem::take(&mut self.possible) {
            let id = *state.lineage.last().unwrap();
            let at = kept.iter().position(|other| other.model == state.model).unwrap_or(kept.len());
            if at == kept.len() {
                kept.push(Possibility { model: state.model, lineage: vec![id] });
                ancestors.push(Vec::new());
            }
            merged_into.insert(id, kept[at].lineage[0]);
            ancestors[at].extend(state.lineage);
        }
        for (state, ancestors) in kept.iter_mut().zip(ancestors) {
            let id = state.lineage[0];
            let others: BTreeSet<_> =
                ancestors.iter().filter_map(|id| merged_into.get(id).copied()).collect();
            state.lineage = others.into_iter().filter(|&other| other != id).chain([id]).collect();
        }
        self.possible = kept;
    }

    pub(super) fn uncertainty(&self) -> usize {
        self.possible.len()
    }
}
