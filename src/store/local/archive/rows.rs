//! The tables. Each maps a `u64` to bytes that end in a checksum of the row and of its address.

use std::ops::{Deref, Range};

use bincode::{BorrowDecode, Encode};
use redb::{AccessGuard, ReadableTable, TableDefinition};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::backend::{Contained, OrLedgerError};
use crate::error::{Error, Result};
use crate::proto::{Malformed, decode, decode_prefix, encode};
use crate::store::local::files::names::ARCHIVE;

pub(super) type Bytes = &'static [u8];
pub(super) type TableMut<'t> = Contained<redb::Table<'t, u64, Bytes>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    /// One row.
    Meta = 0,
    /// By place: a stamp and a record, or nothing for a tombstone.
    Settled = 1,
    /// By stamp: a record.
    Unsettled = 2,
    /// By stamp: that record's summary, which is all that opening reads.
    Pending = 3,
    /// By the place of its first row: what one flush added to one class.
    Runs = 4,
    /// By run and shard: index entries.
    Chunks = 5,
    /// By the hash of a top-level scope: its name and counters.
    Counters = 6,
}

impl Table {
    pub(super) const ALL: [Self; 7] = [
        Self::Meta,
        Self::Settled,
        Self::Unsettled,
        Self::Pending,
        Self::Runs,
        Self::Chunks,
        Self::Counters,
    ];

    fn name(self) -> &'static str {
        ["catalog", "settled", "unsettled", "pending", "runs", "chunks", "counters"][self as usize]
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
pub struct Row<'t>(Contained<AccessGuard<'t, Bytes>>, Range<usize>);

impl Row<'_> {
    pub(super) fn into_last(mut self, len: usize) -> Self {
        self.1.start = self.1.end - len;
        self
    }
}

impl Deref for Row<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0.value()[self.1.clone()]
    }
}

/// Writes and checks the rows of one ledger.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    seed: u64,
}

/// The checksum of a row. Sums of these account for whole tables.
pub(super) fn checksum_of(row: &[u8]) -> u64 {
    row.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// The stamp and record in a settled row; `None` for a tombstone.
pub(super) fn split_settled(mut payload: &[u8]) -> Result<Option<(u64, &[u8])>, Malformed> {
    if payload.is_empty() {
        return Ok(None);
    }
    Ok(Some((decode_prefix(&mut payload)?, payload)))
}

impl Rows {
    pub(super) fn new(seed: u64) -> Self {
        Self { seed }
    }

    fn checksum(self, table: Table, key: u64, payload: &[u8]) -> u64 {
        xxh3_64(payload)
            ^ xxh3_64_with_seed(&key.to_le_bytes(), self.seed.wrapping_add(table as u64))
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
        Ok(Row(Contained::new(row), 0..len))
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

    /// Removes a row that must exist, and gives its checksum and the size of its payload.
    pub(super) fn remove(
        self,
        (table, rows): (Table, &mut TableMut<'_>),
        key: u64,
    ) -> Result<(u64, usize)> {
        let row = rows.remove(key).ours()?.ok_or_else(|| table.damaged(key, "is missing"))?;
        Ok((checksum_of(row.value()), self.check(table, key, row.value())?.len()))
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
