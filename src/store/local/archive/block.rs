//! A block: the records in a stretch of places, in a row that just fills one of redb's pages.
//!
//! ```text
//! entry ... | zeros | (its place's offset: u32, its end: u16) ... | first place | count | checksum
//! entry = the record's size | what of the record is in no piece | checksum
//! ```
//!
//! The last checksum covers only the directory, so reading one record checks little else.

use std::ops::{Deref, Range};
use std::sync::Arc;

use redb::OwnedAccessGuard;

use super::backend::{Contained, OrLedgerError};
use super::catalog::Place;
use super::pieces::{self, Entry};
use super::rows::{Bytes, CHECKSUM, LEAF_HEADER, PAGE, ReadTable, Rows, Table};
use crate::error::{Error, Result};
use crate::proto::{Malformed, decode_prefix, encode};

const SLOT: usize = 6;
const TRAILER: usize = 8 + 2 + CHECKSUM;

/// The pages that a block may fill, best first. A small one makes a random read cheap, and a
/// large one wastes less of its end.
const PAGES: [usize; 5] = [PAGE, 8 << 10, 16 << 10, 32 << 10, LARGEST];
const LARGEST: usize = 64 << 10;

impl Entry<'_> {
    fn space(&self) -> usize {
        let size = match self.size {
            0..=250 => 1,
            251..=0xFFFF => 3,
            _ => 5,
        };
        size + self.rest.len() + CHECKSUM + SLOT
    }
}

/// How many of `entries` go into the next block.
pub(super) fn count_for_block(entries: &[Entry<'_>]) -> usize {
    let fill = |page: usize| {
        let mut used = LEAF_HEADER + TRAILER;
        let fits = |entry: &&Entry<'_>| {
            let fits = used + entry.space() <= page;
            used += if fits { entry.space() } else { 0 };
            fits
        };
        (entries.iter().take_while(fits).count(), used >= page - page / 8)
    };
    PAGES.into_iter().map(fill).find(|&(_, is_full)| is_full).unwrap_or_else(|| fill(LARGEST)).0
}

/// Lays out the row of the block that covers `first..=last`.
#[expect(clippy::cast_possible_truncation, reason = "a block and the span of a run are bounded")]
pub(super) fn lay_out(
    rows: Rows,
    (first, last): (Place, Place),
    entries: &[Entry<'_>],
    row: &mut Vec<u8>,
) {
    row.clear();
    for entry in entries {
        let start = row.len();
        encode(entry.size, row);
        row.extend_from_slice(entry.rest);
        let checksum = rows.checksum(Table::Blocks, entry.place.0, &row[start..]);
        row.extend_from_slice(&checksum.to_le_bytes());
    }
    // A block that nearly fills the smallest page takes all of it, so that no other row shares it.
    let room = (PAGE - LEAF_HEADER - TRAILER).saturating_sub(SLOT * entries.len());
    if (room.saturating_sub(PAGE / 4)..room).contains(&row.len()) {
        row.resize(room, 0);
    }
    let (directory, mut end) = (row.len(), 0);
    for entry in entries {
        end += entry.space() - SLOT;
        row.extend_from_slice(&((entry.place.0 - first.0) as u32).to_le_bytes());
        row.extend_from_slice(&(end as u16).to_le_bytes());
    }
    row.extend_from_slice(&first.0.to_le_bytes());
    row.extend_from_slice(&(entries.len() as u16).to_le_bytes());
    let checksum = rows.checksum(Table::Blocks, last.0, &row[directory..]);
    row.extend_from_slice(&checksum.to_le_bytes());
}

/// A block whose directory has been checked, read where redb holds it.
pub(super) struct Block {
    row: Contained<OwnedAccessGuard<Bytes>>,
    pub first: Place,
    pub last: Place,
    directory: Range<usize>,
    rows: Rows,
}

impl Block {
    /// The block that covers `place`, or else the next one.
    pub fn seek(table: &ReadTable, rows: Rows, place: Place) -> Result<Option<Arc<Self>>> {
        let Some(found) = table.range_owned(place.0..).ours()?.next() else { return Ok(None) };
        let (key, row) = found.ours()?;
        let (last, row) = (Place(key.value()), Contained::new(row));
        let bytes = row.value();
        let broken = || Table::Blocks.damaged(last.0, "has a broken directory");
        let &[first @ .., a, b] = bytes
            .split_last_chunk::<CHECKSUM>()
            .and_then(|(rest, _)| rest.last_chunk::<10>())
            .ok_or_else(broken)?;
        let end = bytes.len() - TRAILER;
        let start = end.checked_sub(SLOT * usize::from(u16::from_le_bytes([a, b])));
        let start = start.ok_or_else(broken)?;
        rows.check(Table::Blocks, last.0, &bytes[start..])?;
        let first = Place(u64::from_le_bytes(first));
        Ok(Some(Arc::new(Self { row, first, last, directory: start..end, rows })))
    }

    /// The block that covers a place of some run.
    pub fn covering(table: &ReadTable, rows: Rows, place: Place) -> Result<Arc<Self>> {
        let block = Self::seek(table, rows, place)?.filter(|block| block.covers(place));
        block.ok_or_else(|| Table::Blocks.incomplete())
    }

    pub fn covers(&self, place: Place) -> bool {
        (self.first..=self.last).contains(&place)
    }

    /// Whether it leaves more than a quarter of its page unused.
    pub fn is_slack(&self) -> bool {
        let used = LEAF_HEADER + self.row.value().len();
        used < used.next_power_of_two().max(PAGE) / 4 * 3
    }

    fn slots(&self) -> &[[u8; SLOT]] {
        self.row.value()[self.directory.clone()].as_chunks().0
    }

    fn place_in(&self, [offset @ .., _, _]: [u8; SLOT]) -> Place {
        Place(self.first.0.saturating_add(u32::from_le_bytes(offset).into()))
    }

    pub fn len(&self) -> usize {
        self.directory.len() / SLOT
    }

    pub fn place(&self, at: usize) -> Place {
        self.place_in(self.slots()[at])
    }

    /// The number of its first entry from `place` on.
    pub fn entry_from(&self, place: Place) -> Option<usize> {
        let at = self.slots().partition_point(|&slot| self.place_in(slot) < place);
        (at < self.len()).then_some(at)
    }

    fn end_of(&self, at: usize) -> usize {
        let [.., a, b] = self.slots()[at];
        u16::from_le_bytes([a, b]).into()
    }

    pub fn entry(&self, at: usize) -> Result<Entry<'_>> {
        let (place, start) = (self.place(at), at.checked_sub(1).map_or(0, |at| self.end_of(at)));
        let bytes = self.row.value().get(start..self.end_of(at)).ok_or(Malformed)?;
        let mut rest = self.rows.check(Table::Blocks, place.0, bytes)?;
        Ok(Entry { place, size: decode_prefix(&mut rest).map_err(Error::from)?, rest })
    }

    pub fn record(self: &Arc<Self>, at: usize, pieces: &ReadTable) -> Result<RecordBytes> {
        let entry = self.entry(at)?;
        if entry.rest.len() < entry.size {
            return pieces::join(pieces, self.rows, entry).map(Holder::Joined).map(RecordBytes);
        }
        let end = self.end_of(at) - CHECKSUM;
        Ok(RecordBytes(Holder::Block(self.clone(), end - entry.rest.len()..end)))
    }
}

/// The checked bytes of an archived record.
pub struct RecordBytes(Holder);

enum Holder {
    Block(Arc<Block>, Range<usize>),
    Joined(Vec<u8>),
}

impl Deref for RecordBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Holder::Block(block, range) => &block.row.value()[range.clone()],
            Holder::Joined(bytes) => bytes,
        }
    }
}
