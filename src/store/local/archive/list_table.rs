//! The table that holds every [list](super::filing) of unsettled records.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use redb::{ReadOnlyTable, ReadableTable, TableDefinition, WriteTransaction};
use twox_hash::XxHash3_64;

use super::backend::{Contained, OrLedgerError};
use super::filing::Key;
use crate::error::{Error, Result};
use crate::store::local::files::names::ARCHIVE;

type StoredKey = (u64, u64, u64);
/// From a key to the hash of the record's name, and a checksum.
pub(super) const LISTS: TableDefinition<'static, StoredKey, (u64, u64)> =
    TableDefinition::new("lists");
pub(super) type ListTable = ReadOnlyTable<StoredKey, (u64, u64)>;

/// An entry, and the hash of its record's name.
pub type Listed = (Key, u64);

pub(super) fn checksum(seed: u64, (key, hash): Listed) -> u64 {
    let words = [key.list, key.rank, key.stamp, hash].map(u64::to_le_bytes);
    XxHash3_64::oneshot_with_seed(seed, words.as_flattened())
}

pub(super) fn damaged() -> Error {
    Error::damaged(ARCHIVE, "table `lists` does not match the unsettled records")
}

/// Visits the stored entries from `from` on, in whatever list, until `stop` says so.
pub(super) fn scan(
    table: &ListTable,
    seed: u64,
    from: Key,
    mut stop: impl FnMut(Listed) -> bool,
) -> Result<Option<Listed>> {
    let mut cursor = table.lower_bound(Bound::Included(stored(from))).ours()?;
    while let Some((key, value)) = cursor.next().ours()? {
        let ((list, rank, stamp), (hash, sum)) = (key.value(), value.value());
        let listed = (Key { list, rank, stamp }, hash);
        if sum != checksum(seed, listed) || listed.0 < from {
            return Err(damaged());
        }
        if stop(listed) {
            return Ok(Some(listed));
        }
    }
    Ok(None)
}

fn stored(key: Key) -> StoredKey {
    (key.list, key.rank, key.stamp)
}

/// Entries mostly leave from the front of a list and join at its end, so each stretch of
/// neighbours takes one search.
pub(super) fn change(
    transaction: &WriteTransaction,
    seed: u64,
    sum: &mut u64,
    removed: BTreeSet<Key>,
    added: BTreeMap<Key, u64>,
) -> Result<()> {
    let mut table = Contained::new(transaction.open_table(LISTS).ours()?);

    let mut removed = removed.into_iter().map(stored).peekable();
    while let Some(&first) = removed.peek() {
        let mut cursor = Contained::new(table.lower_bound_mut(Bound::Included(first)).ours()?);
        loop {
            let next = cursor.peek_next().ours()?.map(|(key, _)| key.value());
            if next.is_none_or(|next| removed.next_if_eq(&next).is_none()) {
                break;
            }
            let row = cursor.remove_next().ours()?.ok_or_else(damaged)?;
            *sum = sum.wrapping_sub(row.1.value().1);
        }
        cursor.into_inner().close().ours()?;
        if removed.peek() == Some(&first) {
            return Err(damaged());
        }
    }

    let mut added = added.into_iter().peekable();
    while let Some(&(first, _)) = added.peek() {
        let mut cursor =
            Contained::new(table.lower_bound_mut(Bound::Included(stored(first))).ours()?);
        let end = cursor.peek_next().ours()?.map(|(key, _)| key.value());
        let is_before_end = |key| end.is_none_or(|end| stored(key) < end);
        if !is_before_end(first) {
            return Err(damaged());
        }
        while let Some((key, hash)) = added.next_if(|&(key, _)| is_before_end(key)) {
            let checksum = checksum(seed, (key, hash));
            cursor.insert_before(stored(key), (hash, checksum)).ours()?;
            *sum = sum.wrapping_add(checksum);
        }
        cursor.into_inner().close().ours()?;
    }
    Ok(())
}
