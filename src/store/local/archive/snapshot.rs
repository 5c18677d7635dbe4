//! Reads from one commit of the archive.

use std::sync::Arc;

use redb::{ReadOnlyTable, ReadTransaction};

use super::backend::{Contained, Health, contain};
use super::catalog::{Catalog, Meta, Place, Run};
use super::format_1;
use super::rows::{Bytes, Row, Rows, Table, decoded, split_settled};
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::store::ScopeCounters;
use crate::store::local::files::Identity;
use crate::store::local::files::names::ARCHIVE;

type ReadTable = ReadOnlyTable<u64, Bytes>;

pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    tables: Contained<Vec<ReadTable>>,
    pub(super) rows: Rows,
    pub(super) health: Health,
}

impl Snapshot {
    pub(super) fn new(
        transaction: &ReadTransaction,
        health: Health,
        identity: Identity,
        known: Option<&Arc<Catalog>>,
    ) -> Result<Self> {
        let open = |table: Table| format_1::open(transaction, table);
        let mut snapshot = Self {
            catalog: Arc::default(),
            tables: Contained::new(Table::ALL.into_iter().map(open).collect::<Result<_>>()?),
            rows: Rows::new(identity.seed()),
            health,
        };
        let meta =
            snapshot.rows.get(snapshot.table(Table::Meta), 0).and_then(|row| decoded::<Meta>(&row));
        let meta = match meta {
            Ok(meta) if meta.id == identity.id => meta,
            Ok(_) | Err(Error::Damaged(_)) => {
                return Err(Error::damaged(
                    ARCHIVE,
                    "it is another ledger's, or its first row is broken",
                ));
            }
            Err(error) => return Err(error),
        };
        snapshot.catalog = match known {
            Some(known) if known.meta.generation == meta.generation && known.meta.id == meta.id => {
                known.clone()
            }
            _ => Arc::new(snapshot.read_catalog(meta)?),
        };
        Ok(snapshot)
    }

    fn read_catalog(&self, meta: Meta) -> Result<Catalog> {
        let mut runs = Vec::new();
        self.account(Table::Runs, meta.runs_sum, |_, payload| {
            decoded(payload).map(|run| runs.push(run))
        })?;
        runs.sort_by_key(|run: &Run| run.segment);
        Ok(Catalog { meta, runs })
    }

    pub(super) fn table(&self, table: Table) -> (Table, &ReadTable) {
        (table, &self.tables[table as usize])
    }

    pub(super) fn get(&self, table: Table, key: u64) -> Result<Row<'_>> {
        contain(&self.health, || self.rows.get(self.table(table), key))
    }

    /// Visits a table whose checksums must add up to `sum`.
    fn account(
        &self,
        table: Table,
        sum: u64,
        visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let found = contain(&self.health, || self.rows.each(self.table(table), visit))?;
        if found == sum { Ok(()) } else { Err(table.incomplete()) }
    }

    pub fn is_broken(&self) -> bool {
        self.health.has_failed()
    }

    /// The stamp and record at a live place; `None` for a tombstone.
    pub fn settled(&self, place: Place) -> Result<Option<(u64, Row<'_>)>> {
        let row = self.get(Table::Settled, place.0)?;
        let parts = split_settled(&row)?.map(|(stamp, record)| (stamp, record.len()));
        Ok(parts.map(|(stamp, len)| (stamp, row.into_last(len))))
    }

    pub fn unsettled(&self, stamp: u64) -> Result<Row<'_>> {
        self.get(Table::Unsettled, stamp)
    }

    /// Visits the tags and places that a run has in a shard.
    pub fn chunk(&self, run: &Run, shard: u8, mut visit: impl FnMut(u32, Place)) -> Result<()> {
        let chunk = self.get(Table::Chunks, run.chunk_key(shard))?;
        for &[a, b, c, row @ ..] in chunk.as_chunks::<7>().0 {
            let place = Place(run.start.0.saturating_add(u32::from_le_bytes(row).into()));
            visit(u32::from_le_bytes([a, b, c, 0]), place);
        }
        Ok(())
    }

    /// Visits the stamp and the summary of every unsettled record.
    pub fn summaries(&self, mut visit: impl FnMut(u64, Summary) -> Result<()>) -> Result<()> {
        self.account(Table::Pending, self.catalog.meta.pending_sum, |stamp, payload| {
            visit(stamp, Summary::from_bytes(payload)?)
        })
    }

    pub fn counters(&self) -> Result<ScopeCounters> {
        let mut scopes = ScopeCounters::default();
        let add = |_, payload: &[u8]| {
            decoded(payload).map(|(scope, counters)| scopes.add(scope, counters))
        };
        contain(&self.health, || self.rows.each(self.table(Table::Counters), add))?;
        Ok(scopes)
    }
}
