//! The checks that end a run.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{ROOMY, World};
use crate::error::Result;
use crate::proto::{Answer, State};
use crate::store::{Effort, Filter, Store};

impl World {
    /// With the faults over, the ledger must work, be sound, and have no key stuck.
    pub(super) fn finish(self: &Arc<Self>) {
        self.set_faults(false);
        self.machine.state().free = ROOMY;
        self.tidy_up();
        let finished = self.settle_everything();
        assert!(
            finished.is_ok() || self.is_rotten.load(Relaxed),
            "it did not recover: {finished:?}"
        );
    }

    fn settle_everything(self: &Arc<Self>) -> Result<()> {
        // Each of a survivor's files can have one old failure left to report.
        let patiently = |call: &mut dyn FnMut() -> Result<()>| {
            (0..8).find_map(|_| call().ok()).map_or_else(call, Ok)
        };
        for client in &self.clients {
            if let Some(client) = &mut *client.lock() {
                patiently(&mut || client.settle_all().and_then(|()| client.committer.tidy()))?;
            }
        }
        let mut last = self.open()?;
        self.time.lock().note_upkeep();
        while last.store.maintain(Effort::Thorough)?.rest.is_zero() {}
        last.finish_every_key()?;
        while last.store.maintain(Effort::Thorough)?.rest.is_zero() {}

        let report = last.store.verify()?;
        if self.is_rotten.load(Relaxed) {
            return Ok(());
        }
        assert!(report.is_sound(), "{report:?}");
        let present = last
            .get_all()
            .into_iter()
            .filter(|(_, answer)| matches!(answer, Ok(Answer::Found(_))))
            .count();
        let listed: Vec<_> =
            last.store.clone().scan(Filter::default()).collect::<Result<Vec<_>>>()?.concat();
        assert_eq!(listed.len(), present);
        let counted = last
            .store
            .totals()?
            .scopes
            .0
            .into_iter()
            // Marks are counted under no scope.
            .filter(|(scope, _)| !scope.is_empty())
            .map(|(_, counters)| counters.completed)
            .sum::<i64>();
        let completed = listed.iter().filter(|entry| entry.state == State::Completed).count();
        assert!(
            usize::try_from(counted).is_ok_and(|counted| counted >= completed),
            "{counted} counted of {completed}"
        );
        Ok(())
    }
}
