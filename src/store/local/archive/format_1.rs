//! The archive of format 1, which had a row for each record, and its migration.
//!
//! The first commit of a migration writes the catalog, and leaves in the place of the table `meta`
//! one that release 0.1 cannot open. Each later commit moves some records into blocks, so that the
//! file hardly grows. The catalog says which are left, and salvage reads those where they are.

use std::ops::Range;

use bincode::Decode;
use redb::{
    ReadTransaction, ReadableTable, TableDefinition, TableError, TableHandle, TypeName, Value,
    WriteTransaction,
};

use super::backend::OrLedgerError;
use super::catalog::{Leftovers, Meta, Place, UNSETTLED};
use super::edit::{self, Edit};
use super::lists::{Lists, View};
use super::rows::{Bytes, Rows, Table, decoded};
use super::runs::Arrival;
use crate::error::Result;
use crate::proto::{Anchor, Malformed, Millis, NEVER, Record, decode_prefix};
use crate::store::Counters;
use crate::store::local::files::LedgerId;

#[derive(Decode)]
struct OldMeta {
    id: LedgerId,
    generation: u64,
    flushed: u64,
    next_stamp: u64,
    anchor: Anchor,
    _weight: u64,
    pending_sum: u64,
    _runs_sum: u64,
    /// Each class's number, its first and its next row, and when it is due.
    classes: Vec<(u8, u64, u64, Millis)>,
}

fn read_old_meta(table: &impl ReadableTable<u64, Bytes>, rows: Rows) -> Result<Meta> {
    let OldMeta { id, generation, flushed, next_stamp, anchor, pending_sum, classes, .. } =
        decoded(&rows.get((Table::OldMeta, table), 0)?)?;
    let keys = |(class, first, next, _)| Place::new(class, first).0..Place::new(class, next).0;
    let leftovers =
        Some(Leftovers { settled: classes.into_iter().map(keys).collect(), pending_sum });
    Ok(Meta { id, generation, flushed, next_stamp, anchor, leftovers, ..Meta::default() })
}

/// The first row of an archive of either format.
pub(super) fn read_meta(transaction: &ReadTransaction, rows: Rows) -> Result<Meta> {
    match transaction.open_table(Table::Meta.definition()) {
        Err(TableError::TableDoesNotExist(_)) => {
            read_old_meta(&transaction.open_table(Table::OldMeta.definition()).ours()?, rows)
        }
        table => decoded(&rows.get((Table::Meta, &table.ours()?), 0)?),
    }
}

/// The stamp and the record in a settled row; `None` for a tombstone.
pub(super) fn split_settled(mut row: &[u8]) -> Result<Option<(u64, &[u8])>, Malformed> {
    if row.is_empty() {
        return Ok(None);
    }
    Ok(Some((decode_prefix(&mut row)?, row)))
}

/// Does nothing if the migration has begun already.
pub(super) fn begin_migration(transaction: &WriteTransaction, rows: Rows) -> Result<()> {
    let (old, new) = (Table::OldMeta.definition(), Table::Meta.definition());
    if transaction.list_tables().ours()?.any(|table| table.name() == new.name()) {
        return Ok(());
    }
    let meta = read_old_meta(&transaction.open_table(old).ours()?, rows)?;
    for table in [Table::OldMeta, Table::Runs, Table::Chunks] {
        transaction.delete_table(table.definition()).ours()?;
    }
    transaction.open_table(TableDefinition::<u64, Notice>::new(old.name())).ours()?;
    edit::create_tables(transaction, rows, &meta)
}

type Moved = Vec<(u64, Vec<u8>)>;

impl Edit<'_> {
    /// Moves about `budget` bytes of records into blocks. True once none are left.
    pub(super) fn migrate(&mut self, mut budget: usize) -> Result<bool> {
        let Some(mut left) = self.meta.leftovers.take() else { return Ok(true) };
        let (base, mut lists) = (self.base.clone(), Lists::default());
        let view = View { snapshot: &base, segments: Vec::new() };
        let moved = self.take_unsettled(&mut left.pending_sum, &mut budget)?;
        let arrivals = self.admit(UNSETTLED, &moved)?;
        for Arrival { place, hash, record, .. } in &arrivals {
            lists.file(&view, place.stamp(), record, Some(*hash))?;
        }
        self.append(&arrivals)?;
        lists.store(self)?;

        for keys in &mut left.settled {
            let class = Place(keys.start).class();
            let moved = self.take_settled(keys, &mut budget)?;
            if class == UNSETTLED {
                // These were to be kept for a millisecond at the most.
                for (_, bytes) in &moved {
                    let record = Record::decode_brief(bytes)?;
                    self.counters.add(record.name.top_scope(), Counters::of(record.state(), -1));
                }
            } else {
                let arrivals = self.admit(class, &moved)?;
                self.append(&arrivals)?;
            }
        }
        if budget == 0 {
            self.meta.leftovers = Some(left);
            return Ok(false);
        }
        if left.pending_sum != 0 {
            return Err(Table::OldPending.incomplete());
        }
        for table in Table::OLD_RECORDS {
            self.transaction.delete_table(table.definition()).ours()?;
        }
        Ok(true)
    }

    fn admit<'a>(&mut self, class: u8, moved: &'a Moved) -> Result<Vec<Arrival<'a>>> {
        let admit = |(stamp, bytes): &'a (u64, Vec<u8>)| {
            let record = Record::decode_brief(bytes)?;
            // The counters have it already.
            self.weigh_in(&record, bytes.len());
            Ok(Arrival {
                place: Place::new(class, *stamp),
                hash: self.identity.hash_of(record.name),
                expires: if class == UNSETTLED { NEVER } else { record.expires() },
                record: bytes,
            })
        };
        moved.iter().map(admit).collect()
    }

    fn take_unsettled(&self, pending_sum: &mut u64, budget: &mut usize) -> Result<Moved> {
        let mut pending = self.open(Table::OldPending)?;
        let (mut unsettled, mut moved) = (self.open(Table::OldUnsettled)?, Vec::new());
        while *budget > 0 {
            let Some(stamp) = pending.first().ours()?.map(|(key, _)| key.value()) else { break };
            let checksum = self.rows.remove((Table::OldPending, &mut pending), stamp)?;
            *pending_sum = pending_sum.wrapping_sub(checksum);
            let record = self.rows.get((Table::OldUnsettled, &*unsettled), stamp)?.to_vec();
            unsettled.remove(stamp).ours()?;
            *budget = budget.saturating_sub(record.len());
            moved.push((stamp, record));
        }
        Ok(moved)
    }

    fn take_settled(&self, keys: &mut Range<u64>, budget: &mut usize) -> Result<Moved> {
        let (mut settled, mut moved) = (self.open(Table::OldSettled)?, Vec::new());
        let start = keys.start;
        while *budget > 0
            && let Some(key) = keys.next()
        {
            let row = self.rows.get((Table::OldSettled, &*settled), key)?;
            moved.extend(split_settled(&row)?.map(|(stamp, record)| (stamp, record.to_vec())));
            *budget = budget.saturating_sub(row.len() + 1);
        }
        settled.retain_in(start..keys.start, |_, _| false).ours()?;
        Ok(moved)
    }
}

/// Release 0.1 calls the ledger damaged, and quotes this type's name.
#[derive(Debug)]
struct Notice;

impl Value for Notice {
    type SelfType<'a> = ();
    type AsBytes<'a> = [u8; 0];

    fn fixed_width() -> Option<usize> {
        Some(0)
    }

    fn from_bytes<'a>(_: &'a [u8])
    where
        Self: 'a,
    {
    }

    fn as_bytes<'a, 'b: 'a>((): &'a ()) -> [u8; 0] {
        []
    }

    fn type_name() -> TypeName {
        TypeName::new("NOT DAMAGED: it now has format 2, so upgrade to onceledger 0.2")
    }
}
