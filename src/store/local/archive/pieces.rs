//! A large record is cut into pieces that each just fill a page, and its block holds the rest.

use super::catalog::Place;
use super::rows::{CHECKSUM, LEAF_HEADER, PAGE, ReadTable, Rows, Table, TableMut};
use crate::error::Result;
use crate::proto::Malformed;

/// Records up to this size are not cut. Any series of them fills seven eighths of some block.
const LARGEST_WHOLE: usize = 7_000;
const LARGEST_PAGE: usize = 256 << 10;
const OVERHEAD: usize = LEAF_HEADER + CHECKSUM;

/// A record as its block holds it.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub place: Place,
    pub size: usize,
    /// What follows its pieces.
    pub rest: &'a [u8],
}

/// The key and the size of each piece of a record.
fn pieces(place: Place, size: usize) -> impl Iterator<Item = (u64, usize)> {
    let mut left = if size > LARGEST_WHOLE { size } else { 0 };
    (place.stamp() << 13..).map_while(move |key| {
        let needed = left + OVERHEAD;
        let page = needed.next_power_of_two().min(LARGEST_PAGE);
        let page = if needed >= page - page / 8 { page } else { page / 2 };
        let piece = (page >= PAGE).then(|| left.min(page - OVERHEAD))?;
        left -= piece;
        Some((key, piece))
    })
}

/// Stores a record's pieces, if it has any, and gives its entry.
pub(super) fn cut<'a>(
    table: &mut TableMut<'_>,
    rows: Rows,
    place: Place,
    record: &'a [u8],
) -> Result<Entry<'a>> {
    let mut rest = record;
    for (key, size) in pieces(place, record.len()) {
        let mut piece = Vec::with_capacity(size + CHECKSUM);
        piece.extend_from_slice(&rest[..size]);
        rows.put((Table::Pieces, table), key, piece)?;
        rest = &rest[size..];
    }
    Ok(Entry { place, size: record.len(), rest })
}

pub(super) fn join(table: &ReadTable, rows: Rows, entry: Entry<'_>) -> Result<Vec<u8>> {
    let mut record = Vec::new();
    record.try_reserve_exact(entry.size).map_err(|_| Malformed)?;
    for (key, _) in pieces(entry.place, entry.size) {
        record.extend_from_slice(&rows.get((Table::Pieces, table), key)?);
    }
    record.extend_from_slice(entry.rest);
    Ok(Some(record).filter(|record| record.len() == entry.size).ok_or(Malformed)?)
}

pub(super) fn remove(table: &mut TableMut<'_>, rows: Rows, entry: Entry<'_>) -> Result<()> {
    pieces(entry.place, entry.size)
        .try_for_each(|(key, _)| rows.remove((Table::Pieces, table), key).map(drop))
}
