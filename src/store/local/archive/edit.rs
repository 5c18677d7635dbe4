//! One write transaction on the archive, with the bookkeeping that every change shares.

use std::sync::Arc;

use redb::{ReadableTable, WriteTransaction};

use super::backend::{Contained, OrLedgerError};
use super::catalog::Meta;
use super::list_table::LISTS;
use super::rows::{Rows, Table, TableMut, decoded, encoded};
use super::snapshot::Snapshot;
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::proto::Record;
use crate::store::local::files::Identity;
use crate::store::local::weight::{unsettled_weight, weight};
use crate::store::{Counters, ScopeCounters};

pub struct Edit<'t> {
    pub(super) transaction: &'t WriteTransaction,
    /// The archive as the transaction found it.
    pub(super) base: Arc<Snapshot>,
    pub(super) meta: Meta,
    pub(super) counters: ScopeCounters,
    pub(super) identity: Identity,
    pub(super) rows: Rows,
}

pub(super) fn create_tables(transaction: &WriteTransaction, rows: Rows, meta: &Meta) -> Result<()> {
    for table in Table::CURRENT {
        open(transaction, table)?;
    }
    transaction.open_table(LISTS).ours()?;
    write_meta(transaction, rows, meta)
}

fn write_meta(transaction: &WriteTransaction, rows: Rows, meta: &Meta) -> Result<()> {
    rows.put((Table::Meta, &mut open(transaction, Table::Meta)?), 0, encoded(meta)).map(drop)
}

fn open(transaction: &WriteTransaction, table: Table) -> Result<TableMut<'_>> {
    transaction.open_table(table.definition()).ours().map(Contained::new)
}

fn weight_of(record: &Record<'_>, size: usize) -> u64 {
    if record.is_settled() { weight(size) } else { unsettled_weight(size) }
}

impl<'t> Edit<'t> {
    pub(super) fn begin(
        transaction: &'t WriteTransaction,
        base: Arc<Snapshot>,
        identity: Identity,
    ) -> Result<Self> {
        let edit = Self {
            transaction,
            meta: base.catalog.meta.clone(),
            counters: ScopeCounters::default(),
            identity,
            rows: base.rows,
            base,
        };
        let stored: Meta = decoded(&edit.rows.get((Table::Meta, &*edit.open(Table::Meta)?), 0)?)?;
        if stored.generation != edit.meta.generation {
            return Err(Error::Internal("redb's reader and writer see different commits"));
        }
        Ok(edit)
    }

    pub(super) fn open(&self, table: Table) -> Result<TableMut<'t>> {
        open(self.transaction, table)
    }

    /// The generation that it is to commit.
    pub(super) fn generation(&self) -> u64 {
        self.meta.generation + 1
    }

    /// Accounts for a record of `size` bytes that was added.
    pub(super) fn added(&mut self, record: &Record<'_>, size: usize) {
        self.weigh_in(record, size);
        self.counters.add(record.name.top_scope(), Counters::of(record.state(), 1));
    }

    pub(super) fn weigh_in(&mut self, record: &Record<'_>, size: usize) {
        self.meta.weight = self.meta.weight.saturating_add(weight_of(record, size));
        self.meta.has_marks |= record.name.is_mark();
        if let Some(summary) = Summary::of(record, size) {
            self.meta.burden.add(summary);
        }
    }

    pub(super) fn removed(&mut self, record: &Record<'_>, size: usize) {
        self.meta.weight = self.meta.weight.saturating_sub(weight_of(record, size));
        self.counters.add(record.name.top_scope(), Counters::of(record.state(), -1));
        if let Some(summary) = Summary::of(record, size) {
            self.meta.burden.remove(summary);
        }
    }

    /// Gives the new generation.
    pub(super) fn finish(mut self) -> Result<u64> {
        let mut table = self.open(Table::Counters)?;
        for (scope, mut counters) in std::mem::take(&mut self.counters.0) {
            let key = self.identity.hash(&scope);
            if let Some(row) = table.get(key).ours()? {
                let (_, stored): (&[u8], _) =
                    decoded(self.rows.check(Table::Counters, key, row.value())?)?;
                counters.add(stored);
            }
            if counters == Counters::default() {
                table.remove(key).ours()?;
            } else {
                self.rows.put((Table::Counters, &mut table), key, encoded((&*scope, counters)))?;
            }
        }
        self.meta.generation += 1;
        write_meta(self.transaction, self.rows, &self.meta)?;
        Ok(self.meta.generation)
    }
}
