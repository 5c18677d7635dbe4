//! Removes expired records, a run at a time.

use super::catalog::{Place, Run};
use super::edit::Edit;
use crate::error::Result;
use crate::proto::{Millis, NEVER, Record};

/// A large record counts as one for each this many bytes, which bounds a step's time.
const BYTES_PER_RECORD: usize = 1024;
/// Rewriting takes room until it is committed, and the disk may be full.
const BYTES_PER_REWRITTEN_RECORD: usize = 128;

impl Edit<'_> {
    /// Removes about `budget` records from the runs that are `due`, the longest due first. Gives
    /// their number.
    pub fn sweep(&mut self, now: Millis, due: fn(&Run) -> Millis, mut budget: u64) -> Result<u64> {
        let catalog = self.base.catalog.clone();
        let mut runs: Vec<_> = catalog.runs().iter().filter(|run| due(run) <= now).collect();
        runs.sort_by_key(|run| due(run));
        let mut swept = 0;
        for run in runs {
            if budget == 0 {
                break;
            }
            swept += self.sweep_run(*run, now, &mut budget)?;
        }
        Ok(swept)
    }

    fn sweep_run(&mut self, mut run: Run, now: Millis, budget: &mut u64) -> Result<u64> {
        let base = self.base.clone();
        let (mut blocks, mut doomed) = (Vec::new(), Vec::new());
        let (mut kept, mut schedule) = (Vec::new(), Vec::new());
        let mut next = Place(run.start);
        while next.0 < run.end && (*budget > 0 || doomed.is_empty()) {
            let block = base.block(next)?;
            let (doomed_before, mut cost, mut rewriting) = (doomed.len(), 1, 0);
            for at in 0..block.len() {
                let (place, bytes) = (block.place(at), base.record_in(&block, at)?);
                let record = Record::decode_brief(&bytes)?;
                let expires = if record.is_settled() { record.expires() } else { NEVER };
                if expires <= now {
                    self.removed(&record, bytes.len());
                    doomed.push(place);
                    cost += 1 + bytes.len() / BYTES_PER_RECORD;
                } else {
                    kept.push((place, self.identity.hash_of(record.name)));
                    schedule.push((expires, bytes.len()));
                    rewriting += block.entry(at)?.rest.len() / BYTES_PER_REWRITTEN_RECORD;
                }
            }
            next = block.last.next();
            if doomed.len() > doomed_before || block.is_slack() {
                blocks.push(block);
                cost += rewriting;
            }
            *budget = budget.saturating_sub(cost as u64);
        }

        self.repack(&mut run, &blocks, &doomed)?;
        // A run that was not read to its end stays due.
        if next.0 >= run.end && run.records > 0 {
            run.schedule(schedule);
            if run.is_thin() {
                self.remove_chunks(&run)?;
                self.write_chunks(&mut run, kept.into_iter())?;
            }
        }
        self.update_run(&run)?;
        Ok(doomed.len() as u64)
    }
}
