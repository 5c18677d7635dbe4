//! Deletes expired rows from the front of their classes.

use redb::ReadableTable;

use super::backend::OrLedgerError;
use super::catalog::{Class, Place};
use super::edit::Edit;
use super::rows::{Table, split_settled};
use crate::error::Result;
use crate::proto::{Millis, NEVER, Record};

/// A large row counts as one row for each this many bytes, which bounds a step's time.
const BYTES_PER_ROW: u64 = 1024;

impl Edit<'_> {
    /// Deletes about `budget` rows, the longest due first. Gives the number of keys among them.
    pub fn sweep(&mut self, now: Millis, mut budget: u64) -> Result<u64> {
        let mut classes = self.meta.classes.clone();
        classes.sort_by_key(|class| class.due);
        let mut swept = 0;
        for mut class in classes.into_iter().filter(|class| class.due <= now) {
            if budget == 0 {
                break;
            }
            let start = class.keys().start;
            swept += self.pass_expired(&mut class, now, &mut budget)?;
            self.open(Table::Settled)?.retain_in(start..class.keys().start, |_, _| false).ours()?;
            self.drop_runs(&class)?;
            *self.meta.class_mut(class.number) = class;
        }
        Ok(swept)
    }

    /// Moves the front of `class` past its expired rows and tombstones.
    fn pass_expired(&mut self, class: &mut Class, now: Millis, budget: &mut u64) -> Result<u64> {
        let settled = self.open(Table::Settled)?;
        let mut rows = settled.range(class.keys()).ours()?;
        let mut swept = 0;
        class.due = NEVER;
        for key in class.keys() {
            let (_, row) =
                rows.next().ok_or_else(|| Table::Settled.damaged(key, "is missing"))?.ours()?;
            let stored = split_settled(self.rows.check(Table::Settled, key, row.value())?)?;
            let record = stored
                .map(|(_, bytes)| Record::decode_brief(bytes).map(|record| (record, bytes.len())))
                .transpose()?;
            let expires = record.as_ref().map_or(0, |(record, _)| record.expires());
            if expires > now || *budget == 0 {
                class.due = expires;
                break;
            }
            *budget = budget.saturating_sub(1 + row.value().len() as u64 / BYTES_PER_ROW);
            class.first = Place(key).sequence() + 1;
            if let Some((record, size)) = record {
                self.removed(&record, size);
                swept += 1;
            }
        }
        Ok(swept)
    }

    fn drop_runs(&mut self, class: &Class) -> Result<()> {
        let (mut runs, mut chunks) = (self.open(Table::Runs)?, self.open(Table::Chunks)?);
        let catalog = self.base.catalog.clone();
        for run in catalog
            .runs
            .iter()
            .filter(|run| run.start.class() == class.number && run.end() <= class.first)
        {
            let (checksum, _) = self.rows.remove((Table::Runs, &mut runs), run.start.0)?;
            self.meta.runs_sum = self.meta.runs_sum.wrapping_sub(checksum);
            chunks.retain_in(run.chunk_key(0)..=run.chunk_key(u8::MAX), |_, _| false).ours()?;
        }
        Ok(())
    }
}
