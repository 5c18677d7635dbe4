//! Reads from one commit of the archive.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;
use redb::ReadTransaction;

use super::backend::{Contained, Health, OrLedgerError, contain};
use super::block::{Block, RecordBytes};
use super::catalog::{Catalog, Meta, Place, Run};
use super::filing::{Counts, Key};
use super::list_table::{self, LISTS, ListTable, Listed};
use super::pins::{Pin, Pins};
use super::rows::{ReadTable, Rows, Table, decoded};
use crate::error::{Error, Result};
use crate::store::ScopeCounters;
use crate::store::local::files::Identity;
use crate::store::local::files::names::ARCHIVE;

const STRIPES: usize = 16;

/// A number that few other threads have.
fn stripe() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Ordering::Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    /// The block that each thread read last. Keys tend to be asked for again in their first order.
    last_blocks: [CachePadded<Mutex<Option<Arc<Block>>>>; STRIPES],
    tables: Contained<Vec<ReadTable>>,
    lists: Contained<ListTable>,
    pub(super) rows: Rows,
    pub(super) health: Health,
    _pin: Option<Pin>,
}

/// Refuses the first row of another ledger's archive, or a broken one.
pub(super) fn own_meta(meta: Result<Meta>, identity: Identity) -> Result<Meta> {
    match meta {
        Ok(meta) if meta.id == identity.id => Ok(meta),
        Ok(_) | Err(Error::Damaged(_)) => {
            Err(Error::damaged(ARCHIVE, "it is another ledger's, or its first row is broken"))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn read_runs(table: &ReadTable, rows: Rows, meta: &Meta) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let sum = rows.each((Table::Runs, table), |_, row| decoded(row).map(|run| runs.push(run)))?;
    if sum == meta.runs_sum && runs.is_sorted_by_key(|run: &Run| run.start) {
        Ok(runs)
    } else {
        Err(Table::Runs.incomplete())
    }
}

impl Snapshot {
    pub(super) fn new(
        transaction: &ReadTransaction,
        health: Health,
        identity: Identity,
        known: Option<&Arc<Catalog>>,
        pins: Option<&Arc<Pins>>,
    ) -> Result<Self> {
        let open = |table: Table| transaction.open_table(table.definition()).ours();
        let tables = Table::CURRENT.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let (tables, rows) = (Contained::new(tables), Rows::new(identity.seed()));
        let meta = rows.get((Table::Meta, &tables[Table::Meta as usize]), 0);
        let meta = own_meta(meta.and_then(|row| decoded(&row)), identity)?;
        if meta.leftovers.is_some() && !identity.needs_migration {
            return Err(Error::damaged(ARCHIVE, "it is from before the end of a migration"));
        }
        let pin = pins.map(|pins| pins.pin(meta.generation)).transpose()?;
        let catalog = match known {
            Some(known) if known.meta.generation == meta.generation && known.meta.id == meta.id => {
                known.clone()
            }
            _ => {
                let runs = read_runs(&tables[Table::Runs as usize], rows, &meta)?;
                Arc::new(Catalog::new(meta, runs))
            }
        };
        let lists = Contained::new(transaction.open_table(LISTS).ours()?);
        Ok(Self {
            catalog,
            last_blocks: Default::default(),
            tables,
            lists,
            rows,
            health,
            _pin: pin,
        })
    }

    fn table(&self, table: Table) -> &ReadTable {
        &self.tables[table as usize]
    }

    pub fn is_broken(&self) -> bool {
        self.health.has_failed()
    }

    /// The block that covers a place of some run.
    pub(super) fn block(&self, place: Place) -> Result<Arc<Block>> {
        // No reader waits for another over this.
        let last_block = &self.last_blocks[stripe()];
        let last = last_block.try_lock();
        if let Some(block) = last.and_then(|last| last.clone().filter(|block| block.covers(place)))
        {
            return Ok(block);
        }
        let blocks = self.table(Table::Blocks);
        let block = contain(&self.health, || Block::covering(blocks, self.rows, place))?;
        let _replaced = last_block.try_lock().map(|mut last| last.replace(block.clone()));
        Ok(block)
    }

    pub(super) fn record_in(&self, block: &Arc<Block>, at: usize) -> Result<RecordBytes> {
        contain(&self.health, || block.record(at, self.table(Table::Pieces)))
    }

    /// `None` if it has been removed.
    pub fn record(&self, place: Place) -> Result<Option<RecordBytes>> {
        if self.catalog.run_at(place).is_none() {
            return Ok(None);
        }
        let block = self.block(place)?;
        let at = block.entry_from(place).filter(|&at| block.place(at) == place);
        at.map(|at| self.record_in(&block, at)).transpose()
    }

    pub(super) fn required(&self, place: Place) -> Result<RecordBytes> {
        let lost = || Error::damaged(ARCHIVE, "it lacks a record that is referred to");
        self.record(place)?.ok_or_else(lost)
    }

    /// The first record from `place` on, in the same class.
    pub fn record_from(&self, mut place: Place) -> Result<Option<(Place, RecordBytes)>> {
        let class = place.class();
        while let Some(run) = self.catalog.run_from(place).filter(|run| run.class() == class) {
            let block = self.block(place.max(Place(run.start)))?;
            if let Some(at) = block.entry_from(place) {
                return Ok(Some((block.place(at), self.record_in(&block, at)?)));
            }
            place = block.last.next();
        }
        Ok(None)
    }

    /// Visits the tags and places that a run has in a shard.
    pub(super) fn chunk(
        &self,
        run: &Run,
        shard: u8,
        mut visit: impl FnMut(u32, Place),
    ) -> Result<()> {
        if !run.has_chunk(shard) {
            return Ok(());
        }
        let chunks = (Table::Chunks, self.table(Table::Chunks));
        let chunk = contain(&self.health, || self.rows.get(chunks, run.chunk_key(shard)))?;
        for &[a, b, c, offset @ ..] in chunk.as_chunks::<7>().0 {
            let place = Place(run.start.saturating_add(u32::from_le_bytes(offset).into()));
            visit(u32::from_le_bytes([a, b, c, 0]), place);
        }
        Ok(())
    }

    pub(super) fn scan_lists(
        &self,
        from: Key,
        stop: impl FnMut(Listed) -> bool,
    ) -> Result<Option<Listed>> {
        contain(&self.health, || list_table::scan(&self.lists, self.rows.seed, from, stop))
    }

    fn each(&self, table: Table, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let rows = (table, self.table(table));
        contain(&self.health, || self.rows.each(rows, |_, row| visit(row)).map(drop))
    }

    pub fn counters(&self) -> Result<ScopeCounters> {
        let mut scopes = ScopeCounters::default();
        self.each(Table::Counters, |row| {
            decoded(row).map(|(scope, counters)| scopes.add(scope, counters))
        })?;
        Ok(scopes)
    }

    pub(super) fn backlog(&self) -> Result<Counts> {
        let mut scopes = Counts::new();
        self.each(Table::Backlog, |row| {
            decoded(row)
                .map(|(scope, counts): (&[u8], _)| _ = scopes.insert(scope.to_vec(), counts))
        })?;
        Ok(scopes)
    }
}
