//! A ledger's figures.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Ledger;
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::store::{Cohort, Counters, Store};

/// A whole ledger's figures, counting every process that uses it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// By top-level scope, each with the scopes inside it.
    pub scopes: BTreeMap<String, ScopeStats>,
    /// At least this many keys are past retention and not yet swept.
    pub sweep_backlog: u64,
    /// The space that the ledger takes on disk.
    pub disk_bytes: u64,
}

/// The figures of one top-level scope.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScopeStats {
    /// Keys waiting to be taken.
    pub accepted: u64,
    /// Keys that a live attempt holds.
    pub in_progress: u64,
    /// Keys released after a recovery point.
    pub paused: u64,
    /// Keys in doubt.
    pub in_doubt: u64,
    /// Completed keys, until they are swept.
    pub completed: u64,
    /// Refused keys, until they are swept.
    pub refused: u64,
    /// Requests for a known key that were not run, ever. A crash can lose the last few seconds'.
    pub duplicates: u64,
    /// Requests with the wrong fingerprint, counted in the same way.
    pub mismatches: u64,
    /// How long the oldest doubt has stood.
    pub oldest_doubt: Option<Duration>,
    /// How long any unsettled key has been in its state, at the most.
    pub oldest_unsettled: Option<Duration>,
}

impl ScopeStats {
    fn from_counters(counters: Counters) -> Self {
        let count = |count| u64::try_from(count).unwrap_or(0);
        Self {
            completed: count(counters.completed),
            refused: count(counters.refused),
            duplicates: count(counters.duplicates),
            mismatches: count(counters.mismatches),
            ..Self::default()
        }
    }

    fn add_unsettled(&mut self, cohorts: [Cohort; 4]) {
        let [accepted, in_progress, paused, in_doubt] = cohorts;
        self.accepted = accepted.keys;
        self.in_progress = in_progress.keys;
        self.paused = paused.keys;
        self.in_doubt = in_doubt.keys;
        self.oldest_doubt = in_doubt.oldest;
        self.oldest_unsettled = cohorts.iter().filter_map(|cohort| cohort.oldest).max();
    }
}

impl Ledger {
    /// Counts keys by scope and state.
    ///
    /// ```
    /// use onceledger::{Fingerprint, Ledger};
    ///
    /// let ledger = Ledger::temporary()?;
    /// drop(ledger.scope("charges").claim("order-7", Fingerprint::NONE)?);
    /// assert_eq!(ledger.stats()?.scopes["charges"].in_doubt, 1);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`sweep`](Self::sweep).
    pub fn stats(&self) -> Result<Stats> {
        block_on(self.stats_in(Mode::Blocking))
    }

    /// The async form of [`stats`](Self::stats).
    #[expect(clippy::missing_errors_doc)]
    pub async fn stats_async(&self) -> Result<Stats> {
        self.stats_in(Mode::Async).await
    }

    async fn stats_in(&self, mode: Mode) -> Result<Stats> {
        let text = |scope: &[u8]| String::from_utf8_lossy(scope).into_owned();
        let totals = self.with_store(mode, |store| store.totals()).await?;
        // The marks of expired keys are counted under no scope.
        let counted = totals.scopes.0.into_iter();
        let counted = counted
            .filter(|(scope, counters)| !scope.is_empty() && *counters != Counters::default());
        let mut stats = Stats {
            scopes: counted
                .map(|(scope, counters)| (text(&scope), ScopeStats::from_counters(counters)))
                .collect(),
            sweep_backlog: totals.sweep_backlog,
            disk_bytes: totals.disk_bytes,
        };
        for (scope, cohorts) in self.with_store(mode, Store::census).await?.0 {
            stats.scopes.entry(text(&scope)).or_default().add_unsettled(cohorts);
        }
        Ok(stats)
    }
}
