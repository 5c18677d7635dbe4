//! Checks that the archive's rows are intact, complete, and reachable through the index.

use super::catalog::{Place, Run};
use super::index::{shard_of, tag_of};
use super::rows::Table;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::proto::{NameRef, Record};
use crate::store::Verification;

type Hash<'a> = &'a dyn Fn(NameRef<'_>) -> u64;

impl Snapshot {
    pub fn verify(&self, hash: Hash<'_>, report: &mut Verification) -> Result<()> {
        for run in &self.catalog.runs {
            self.verify_run(run, hash, report)?;
        }
        let accounted = self.summaries(|stamp, summary| {
            let checked =
                self.unsettled(stamp).and_then(|bytes| match hash(Record::decode(&bytes)?.name) {
                    found if found == summary.hash => Ok(()),
                    _ => Err(Table::Pending.damaged(stamp, "does not match its record")),
                });
            report.records += u64::from(report.note(checked)?.is_some());
            Ok(())
        });
        report.note(accounted)?;
        report.note(self.counters())?;
        Ok(())
    }

    fn verify_run(&self, run: &Run, hash: Hash<'_>, report: &mut Verification) -> Result<()> {
        let mut indexed = std::collections::HashMap::new();
        let mut is_whole = true;
        for shard in (0..=u8::MAX).filter(|&shard| run.has_chunk(shard)) {
            let read = self.chunk(run, shard, |tag, place| {
                indexed.insert(place.0, (shard, tag));
            });
            is_whole &= report.note(read)?.is_some();
        }
        let class = run.start.class();
        for sequence in run.start.sequence().max(self.catalog.live(class).start)..run.end() {
            let place = Place::new(class, sequence);
            let checked = self.settled(place).and_then(|row| {
                let Some((_, bytes)) = row else { return Ok(0) };
                let name = Record::decode(&bytes)?.name;
                let hash = hash(name);
                if is_whole && indexed.get(&place.0) != Some(&(shard_of(hash), tag_of(hash))) {
                    return Err(Table::Settled.damaged(place.0, "is not in the index"));
                }
                Ok(u64::from(!name.is_mark()))
            });
            report.records += report.note(checked)?.unwrap_or(0);
        }
        Ok(())
    }
}
