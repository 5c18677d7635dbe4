//! Reads what it can from an archive that may be damaged anywhere.

use std::ops::Bound;

use redb::{ReadOnlyDatabase, ReadOnlyTable, ReadableDatabase, ReadableTable};

use super::backend::{Contained, Health, OrLedgerError, contain};
use super::catalog::Meta;
use super::format_1;
use super::rows::{Bytes, Rows, Table, decoded, split_settled};
use crate::error::Result;

type Opened = Result<Contained<ReadOnlyTable<u64, Bytes>>>;
type Records<'a> = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send + 'a>;

pub struct Remains {
    meta: Result<Meta>,
    tables: Vec<Opened>,
    rows: Rows,
}

/// Salvage goes on after a failure, so the handle's health is of no interest.
fn attempt<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    contain(&Health::default(), read)
}

impl Remains {
    pub(super) fn new(database: &ReadOnlyDatabase, rows: Rows) -> Result<Self> {
        let transaction = Contained::new(attempt(|| database.begin_read().ours())?);
        let open =
            |table: Table| attempt(|| format_1::open(&transaction, table).map(Contained::new));
        Ok(Self {
            meta: attempt(|| decoded(&rows.get((Table::Meta, &*open(Table::Meta)?), 0)?)),
            tables: Table::ALL.into_iter().map(open).collect(),
            rows,
        })
    }

    pub fn meta(&self) -> Option<&Meta> {
        self.meta.as_ref().ok()
    }

    /// Every record, or the reason why it cannot be read.
    pub fn records(&self) -> Records<'_> {
        let settled: Box<dyn Iterator<Item = Result<u64>> + Send> = match &self.meta {
            Ok(meta) => Box::new(meta.classes.iter().flat_map(super::catalog::Class::keys).map(Ok)),
            Err(error) => {
                Box::new(std::iter::once(Err(error.clone())).chain(self.keys(Table::Settled)))
            }
        };
        let settled = settled.filter_map(|key| {
            let record =
                |payload: &[u8]| Ok(split_settled(payload)?.map(|(_, record)| record.to_vec()));
            key.and_then(|key| self.get(Table::Settled, key, record)).transpose()
        });
        let unsettled = self
            .keys(Table::Unsettled)
            .map(|key| self.get(Table::Unsettled, key?, |record| Ok(record.to_vec())));
        Box::new(settled.chain(unsettled).chain(self.account_for_unsettled().err().map(Err)))
    }

    fn account_for_unsettled(&self) -> Result<()> {
        let exists = |stamp, _: &[u8]| self.get(Table::Unsettled, stamp, |_| Ok(()));
        let sum =
            attempt(|| self.rows.each((Table::Pending, self.table(Table::Pending)?), exists))?;
        match self.meta() {
            Some(meta) if meta.pending_sum != sum => Err(Table::Pending.incomplete()),
            _ => Ok(()),
        }
    }

    fn table(&self, table: Table) -> Result<&ReadOnlyTable<u64, Bytes>> {
        self.tables[table as usize].as_deref().map_err(Clone::clone)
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
