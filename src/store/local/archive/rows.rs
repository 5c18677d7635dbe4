//! The tables. Each maps a `u64` to bytes that end in a checksum of the row and of its address.

use std::ops::Deref;

use bincode::{BorrowDecode, Encode};
use redb::{AccessGuard, ReadOnlyTable, ReadableTable, TableDefinition};
use twox_hash::XxHash3_64;

use super::backend::{Contained, OrLedgerError};
use crate::error::{Error, Result};
use crate::proto::{decode, encode};
use crate::store::local::files::names::ARCHIVE;

pub(super) type Bytes = &'static [u8];
pub(super) type ReadTable = ReadOnlyTable<u64, Bytes>;
pub(super) type TableMut<'t> = Contained<redb::Table<'t, u64, Bytes>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    /// One row.
    Meta,
    /// By the last place that it covers: a block of records.
    Blocks,
    /// By stamp and number: a piece of a record that is too large for a block.
    Pieces,
    /// By its first place: what one flush added to one class.
    Runs,
    /// By run and shard: index entries.
    Chunks,
    /// By the hash of a top-level scope: its name and counters.
    Counters,
    /// Likewise: its name, and how many of its keys are unsettled and held by nobody.
    Backlog,
    /// The rest are format 1's. This is one row.
    OldMeta,
    /// By place: a stamp and a record, or nothing for a tombstone.
    OldSettled,
    /// By stamp: a record.
    OldUnsettled,
    /// By stamp: a summary of that record, which vouches for its existence.
    OldPending,
}

/// Each table's name, and the number that goes into its checksums.
const TABLES: [(&str, u64); 11] = [
    ("catalog", 0),
    ("blocks", 7),
    ("pieces", 8),
    ("runs", 4),
    ("chunks", 5),
    ("counters", 6),
    ("backlog", 9),
    ("meta", 0),
    ("settled", 1),
    ("unsettled", 2),
    ("pending", 3),
];

impl Table {
    pub(super) const CURRENT: [Self; 7] = [
        Self::Meta,
        Self::Blocks,
        Self::Pieces,
        Self::Runs,
        Self::Chunks,
        Self::Counters,
        Self::Backlog,
    ];
    pub(super) const OLD_RECORDS: [Self; 3] =
        [Self::OldSettled, Self::OldUnsettled, Self::OldPending];

    fn name(self) -> &'static str {
        TABLES[self as usize].0
    }

    pub(super) fn definition(self) -> TableDefinition<'static, u64, Bytes> {
        TableDefinition::new(self.name())
    }

    pub(super) fn damaged(self, key: u64, what: &str) -> Error {
        Error::damaged(ARCHIVE, format!("row {key:#x} of table `{}` {what}", self.name()))
    }

    pub(super) fn incomplete(self) -> Error {
        Error::damaged(ARCHIVE, format!("table `{}` has lost or gained rows", self.name()))
    }
}

/// Checked bytes of a row, read where redb holds them.
pub(super) struct Row<'t>(Contained<AccessGuard<'t, Bytes>>, usize);

impl Deref for Row<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.value()[..self.1]
    }
}

/// redb gives each leaf a power of two of bytes, from this size up.
pub(super) const PAGE: usize = 4096;
/// What a leaf that holds one row needs besides that row.
pub(super) const LEAF_HEADER: usize = 16;
pub(super) const CHECKSUM: usize = 8;

/// Writes and checks the rows of one ledger.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub seed: u64,
}

/// The checksum of a row. Sums of these account for whole tables.
pub(super) fn checksum_of(row: &[u8]) -> u64 {
    row.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

impl Rows {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed }
    }

    pub(super) fn checksum(self, table: Table, key: u64, payload: &[u8]) -> u64 {
        XxHash3_64::oneshot(payload)
            ^ XxHash3_64::oneshot_with_seed(
                self.seed.wrapping_add(TABLES[table as usize].1),
                &key.to_le_bytes(),
            )
    }

    /// Turns a payload into a row.
    pub(super) fn add_checksum(self, table: Table, key: u64, payload: &mut Vec<u8>) {
        let checksum = self.checksum(table, key, payload);
        payload.extend_from_slice(&checksum.to_le_bytes());
    }

    /// The payload of a row.
    pub(super) fn check(self, table: Table, key: u64, row: &[u8]) -> Result<&[u8]> {
        match row.split_last_chunk() {
            Some((payload, &checksum))
                if u64::from_le_bytes(checksum) == self.checksum(table, key, payload) =>
            {
                Ok(payload)
            }
            _ => Err(table.damaged(key, "fails its checksum")),
        }
    }

    /// The payload of a row that must exist.
    pub(super) fn get(
        self,
        (table, rows): (Table, &impl ReadableTable<u64, Bytes>),
        key: u64,
    ) -> Result<Row<'_>> {
        let row = rows.get(key).ours()?.ok_or_else(|| table.damaged(key, "is missing"))?;
        let len = self.check(table, key, row.value())?.len();
        Ok(Row(Contained::new(row), len))
    }

    /// Visits every row, and gives the sum of their checksums.
    pub(super) fn each(
        self,
        (table, rows): (Table, &impl ReadableTable<u64, Bytes>),
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        let mut sum = 0u64;
        for row in rows.iter().ours()? {
            let (key, row) = row.ours()?;
            visit(key.value(), self.check(table, key.value(), row.value())?)?;
            sum = sum.wrapping_add(checksum_of(row.value()));
        }
        Ok(sum)
    }

    /// Writes a row, and gives its checksum.
    pub(super) fn put(
        self,
        (table, rows): (Table, &mut TableMut<'_>),
        key: u64,
        mut payload: Vec<u8>,
    ) -> Result<u64> {
        self.add_checksum(table, key, &mut payload);
        rows.insert(key, &*payload).ours()?;
        Ok(checksum_of(&payload))
    }

    /// Removes a row that must exist, and gives its checksum.
    pub(super) fn remove(self, (table, rows): (Table, &mut TableMut<'_>), key: u64) -> Result<u64> {
        let row = rows.remove(key).ours()?.ok_or_else(|| table.damaged(key, "is missing"))?;
        self.check(table, key, row.value()).map(|_| checksum_of(row.value()))
    }
}

pub(super) fn encoded(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes);
    bytes
}

pub(super) fn decoded<'a, T: BorrowDecode<'a, ()>>(payload: &'a [u8]) -> Result<T> {
    Ok(decode(payload)?)
}
