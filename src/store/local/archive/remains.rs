//! Reads what it can from an archive of either format that may be damaged anywhere.

use std::iter;
use std::ops::{Bound, Range};
use std::sync::Arc;

use redb::{ReadOnlyDatabase, ReadableDatabase, ReadableTable};

use super::backend::{Contained, Health, OrLedgerError, contain};
use super::block::Block;
use super::catalog::{Leftovers, Meta, Place};
use super::format_1::{self, split_settled};
use super::rows::{ReadTable, Rows, Table};
use super::snapshot::read_runs;
use crate::error::Result;

type Opened = Result<Contained<ReadTable>>;
type Records<'a> = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send + 'a>;

pub struct Remains {
    meta: Result<Meta>,
    tables: Vec<(Table, Opened)>,
    rows: Rows,
}

/// Salvage goes on after a failure, so the handle's health is of no interest.
fn attempt<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    contain(&Health::default(), read)
}

impl Remains {
    pub(super) fn new(database: &ReadOnlyDatabase, rows: Rows) -> Result<Self> {
        let transaction = Contained::new(attempt(|| database.begin_read().ours())?);
        let open = |table: Table| {
            let open = || transaction.open_table(table.definition()).ours().map(Contained::new);
            (table, attempt(open))
        };
        Ok(Self {
            meta: attempt(|| format_1::read_meta(&transaction, rows)),
            tables: Table::CURRENT.into_iter().chain(Table::OLD_RECORDS).map(open).collect(),
            rows,
        })
    }

    pub fn meta(&self) -> Option<&Meta> {
        self.meta.as_ref().ok()
    }

    /// Every record, or the reason why it cannot be read.
    pub fn records(&self) -> Records<'_> {
        let meta = match &self.meta {
            Ok(meta) => meta,
            Err(error) => {
                let settled = self.old_settled(self.keys(Table::OldSettled));
                let old = settled.chain(self.old_unsettled()).flatten().map(Ok);
                return Box::new(
                    iter::once(Err(error.clone())).chain(self.unaccounted()).chain(old),
                );
            }
        };
        let runs = match meta.runs_added {
            0 => Ok(Vec::new()),
            _ => attempt(|| read_runs(self.table(Table::Runs)?, self.rows, meta)),
        };
        let packed: Records<'_> = match runs {
            Ok(runs) => Box::new(runs.into_iter().flat_map(|run| self.run(run.start..run.end))),
            Err(error) => Box::new(iter::once(Err(error)).chain(self.unaccounted())),
        };
        Box::new(packed.chain(meta.leftovers.iter().flat_map(|left| self.leftovers(left))))
    }

    fn run(&self, mut places: Range<u64>) -> Records<'_> {
        // Where an unreadable block ends is not known, so the places after it are tried in turn.
        let stride = 1 + (places.end - places.start) / (1 << 16);
        let blocks = iter::from_fn(move || {
            let place = Place(places.clone().next()?);
            let block = attempt(|| Block::covering(self.table(Table::Blocks)?, self.rows, place));
            places.start = block.as_ref().map_or(place.0 + stride, |block| block.last.next().0);
            Some(block)
        });
        Box::new(blocks.flat_map(|block| self.in_block(block)))
    }

    /// The records of whatever blocks can be reached, when nothing says which there should be.
    fn unaccounted(&self) -> impl Iterator<Item = Result<Vec<u8>>> + Send {
        self.keys(Table::Blocks).flat_map(|key| {
            let read = || Block::covering(self.table(Table::Blocks)?, self.rows, Place(key?));
            self.in_block(attempt(read))
        })
    }

    fn in_block(&self, block: Result<Arc<Block>>) -> Records<'_> {
        match block {
            Ok(block) => Box::new((0..block.len()).map(move |at| {
                attempt(|| Ok(block.record(at, self.table(Table::Pieces)?)?.to_vec()))
            })),
            Err(error) => Box::new(iter::once(Err(error))),
        }
    }

    fn leftovers<'a>(&'a self, left: &'a Leftovers) -> Records<'a> {
        let exists = |stamp, _: &[u8]| self.get(Table::OldUnsettled, stamp, |_| Ok(()));
        let pending =
            || self.rows.each((Table::OldPending, self.table(Table::OldPending)?), exists);
        let loss = match attempt(pending) {
            Ok(sum) => (sum != left.pending_sum).then(|| Table::OldPending.incomplete()),
            Err(error) => Some(error),
        };
        let settled = self.old_settled(left.settled.iter().cloned().flatten().map(Ok));
        Box::new(settled.chain(self.old_unsettled()).chain(loss.map(Err)))
    }

    fn old_settled<'a>(
        &'a self,
        keys: impl Iterator<Item = Result<u64>> + Send + 'a,
    ) -> Records<'a> {
        let record = |row: &[u8]| Ok(split_settled(row)?.map(|(_, record)| record.to_vec()));
        Box::new(keys.filter_map(move |key| {
            key.and_then(|key| self.get(Table::OldSettled, key, record)).transpose()
        }))
    }

    fn old_unsettled(&self) -> impl Iterator<Item = Result<Vec<u8>>> + Send {
        self.keys(Table::OldUnsettled)
            .map(|key| self.get(Table::OldUnsettled, key?, |record| Ok(record.to_vec())))
    }

    fn table(&self, table: Table) -> Result<&ReadTable> {
        let found = self.tables.iter().find(|(known, _)| *known == table);
        found.ok_or_else(|| table.incomplete())?.1.as_deref().map_err(Clone::clone)
    }

    fn get<T>(&self, table: Table, key: u64, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        attempt(|| read(&self.rows.get((table, self.table(table)?), key)?))
    }

    /// A table's keys, up to the first that cannot be reached.
    fn keys(&self, table: Table) -> impl Iterator<Item = Result<u64>> + Send {
        let mut from = Some(0);
        std::iter::from_fn(move || {
            let start = from.take()?;
            let key = attempt(|| {
                let mut cursor = self.table(table)?.lower_bound(Bound::Included(start)).ours()?;
                Ok(cursor.next().ours()?.map(|(key, _)| key.value()))
            });
            let key = key.transpose()?;
            from = key.as_ref().ok().and_then(|&key| key.max(start).checked_add(1));
            Some(key)
        })
    }
}
