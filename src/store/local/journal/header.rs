//! The start of a journal file, which says which segment the file holds.

use std::io;

use crate::disk::File;
use crate::store::local::files::{LedgerId, checksummed};

const MAGIC: u64 = u64::from_le_bytes(*b"ONCEJRNL");
/// The header has a sector to itself, so that a torn frame cannot take it along.
pub const FIRST_FRAME: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub id: LedgerId,
    pub segment: u64,
    /// How long the file was, durably, when the segment began.
    pub allocated: u64,
}

impl Header {
    pub fn read(file: &dyn File) -> io::Result<Option<Self>> {
        let Some(bytes) = checksummed::fetch::<{ checksummed::size(5) }>(file, 0)? else {
            return Ok(None);
        };
        let Some(([MAGIC, a, b, segment, allocated], _)) = checksummed::read(0, &bytes) else {
            return Ok(None);
        };
        Ok(Some(Self { id: [a, b], segment, allocated }))
    }

    pub(super) fn write(self, file: &dyn File) -> io::Result<()> {
        let mut bytes = [0; checksummed::size(5)];
        let words = [MAGIC, self.id[0], self.id[1], self.segment, self.allocated];
        checksummed::write(0, &words, &mut bytes);
        file.write(0, &bytes)?;
        file.sync()
    }
}
