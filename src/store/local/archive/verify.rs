//! Checks that the archive's rows are intact, complete, and reachable through the index.

use std::collections::HashMap;

use super::catalog::{Place, Run};
use super::filing::Key;
use super::index::{shard_of, tag_of};
use super::list_table;
use super::rows::Table;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::proto::{NameRef, Record};
use crate::store::Verification;

type Hash<'a> = &'a dyn Fn(NameRef<'_>) -> u64;

impl Snapshot {
    pub fn verify(&self, hash: Hash<'_>, report: &mut Verification) -> Result<()> {
        for run in self.catalog.runs() {
            let walked = self.verify_run(run, hash, report);
            report.note(walked)?;
        }
        report.note(self.verify_lists())?;
        report.note(self.counters())?;
        report.note(self.backlog())?;
        Ok(())
    }

    fn verify_lists(&self) -> Result<()> {
        let mut sum = 0u64;
        self.scan_lists(Key { list: 0, rank: 0, stamp: 0 }, |listed| {
            sum = sum.wrapping_add(list_table::checksum(self.rows.seed, listed));
            false
        })?;
        if sum == self.catalog.meta.lists_sum { Ok(()) } else { Err(list_table::damaged()) }
    }

    fn verify_run(&self, run: &Run, hash: Hash<'_>, report: &mut Verification) -> Result<()> {
        let (mut indexed, mut is_whole) = (HashMap::new(), true);
        for shard in 0..=u8::MAX {
            let read = self.chunk(run, shard, |tag, place| {
                indexed.insert(place.0, (shard, tag));
            });
            is_whole &= report.note(read)?.is_some();
        }
        let (mut next, mut records) = (Place(run.start), 0);
        while next.0 < run.end {
            let block = self.block(next)?;
            for at in 0..block.len() {
                let place = block.place(at);
                let checked = self.record_in(&block, at).and_then(|bytes| {
                    let name = Record::decode(&bytes)?.name;
                    let hash = hash(name);
                    if is_whole && indexed.get(&place.0) != Some(&(shard_of(hash), tag_of(hash))) {
                        return Err(Table::Blocks.damaged(place.0, "is not in the index"));
                    }
                    Ok(u64::from(!name.is_mark()))
                });
                report.records += report.note(checked)?.unwrap_or(0);
            }
            (next, records) = (block.last.next(), records + block.len() as u64);
        }
        if records == run.records { Ok(()) } else { Err(Table::Blocks.incomplete()) }
    }
}
