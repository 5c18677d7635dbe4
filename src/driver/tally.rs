//! Counts of duplicates and mismatches. They are saved now and then, since a replay writes nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;

use crate::proto::Answer;
use crate::store::Counters;
use crate::telemetry;

/// The unsaved counts of one top-level scope.
pub(crate) struct Tally {
    pub scope: Arc<str>,
    duplicates: AtomicI64,
    mismatches: AtomicI64,
}

impl Tally {
    /// Counts the final answer to a claim or an `accept`.
    pub(crate) fn count(&self, answer: &Answer) {
        let (label, counter) = match answer {
            Answer::Settled(..) => ("replayed", Some(&self.duplicates)),
            Answer::Known(_) => ("duplicate", Some(&self.duplicates)),
            Answer::InDoubt(_) => ("in_doubt", Some(&self.duplicates)),
            Answer::Mismatch(_) => ("mismatch", Some(&self.mismatches)),
            Answer::Done => ("accepted", None),
            _ => ("granted", None),
        };
        if let Some(counter) = counter {
            counter.fetch_add(1, Ordering::Relaxed);
        }
        telemetry::count("onceledger_claims_total", &self.scope, label);
    }

    fn is_empty(&self) -> bool {
        self.duplicates.load(Ordering::Relaxed) == 0 && self.mismatches.load(Ordering::Relaxed) == 0
    }
}

#[derive(Default)]
pub(crate) struct Tallies(Mutex<HashMap<Arc<str>, Arc<Tally>>>);

impl Tallies {
    pub(crate) fn of(&self, scope: &str) -> Arc<Tally> {
        let mut tallies = self.0.lock();
        if let Some(tally) = tallies.get(scope) {
            return tally.clone();
        }
        let tally = Arc::new(Tally {
            scope: scope.into(),
            duplicates: AtomicI64::new(0),
            mismatches: AtomicI64::new(0),
        });
        tallies.insert(tally.scope.clone(), tally.clone());
        tally
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().values().all(|tally| tally.is_empty())
    }

    /// Takes the counts, and forgets the scopes that nobody holds.
    pub(super) fn drain(&self) -> Vec<(Arc<str>, Counters)> {
        let mut drained = Vec::new();
        self.0.lock().retain(|scope, tally| {
            let is_held = Arc::strong_count(tally) > 1;
            if !tally.is_empty() {
                let counters = Counters {
                    duplicates: tally.duplicates.swap(0, Ordering::Relaxed),
                    mismatches: tally.mismatches.swap(0, Ordering::Relaxed),
                    ..Counters::default()
                };
                drained.push((scope.clone(), counters));
            }
            is_held
        });
        drained
    }
}
