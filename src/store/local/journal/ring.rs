//! The journal's four files, which segments take in turn.

use std::io;

use super::frame::{FRAME_HEADER, Frame};
use super::header::{FIRST_FRAME, Header};
use super::segment::Segment;
use crate::disk::{Disk, File};
use crate::error::{Error, Result};
use crate::store::local::files::{
    Identity, LedgerId, Position, checksummed, missing, names, open_if_present, open_required,
};

pub const RING: usize = names::JOURNAL.len();
const FIRST_SIZE: u64 = 64 << 10;

/// How far a journal has come since it was begun.
pub enum Usage {
    /// Made in part.
    Incomplete,
    /// Made in full, and never written to.
    Blank,
    Used,
}

pub struct Journal {
    /// Only salvage goes on without one of them.
    files: Vec<Option<Box<dyn File>>>,
    pub(super) id: LedgerId,
    pub seed: u64,
}

#[expect(clippy::cast_possible_truncation, reason = "the remainder is below RING")]
fn slot(segment: u64) -> usize {
    (segment % RING as u64) as usize
}

pub(super) fn damaged(segment: u64, detail: impl Into<String>) -> Error {
    Error::damaged(names::JOURNAL[slot(segment)], detail)
}

impl Journal {
    pub fn create(disk: &dyn Disk, identity: Identity, segment_size: u64) -> Result<()> {
        let allocated = FIRST_SIZE.min(segment_size);
        for (index, name) in names::JOURNAL.into_iter().enumerate() {
            let file = disk.create(name)?;
            file.set_len(0)?;
            file.write_zeros(0, allocated)?;
            let segment = u64::from(index == slot(1));
            Header { id: identity.id, segment, allocated }.write(&*file)?;
        }
        Ok(())
    }

    pub fn usage(disk: &dyn Disk) -> Result<Usage> {
        let mut usage = Usage::Blank;
        for name in names::JOURNAL {
            let Some(file) = open_if_present(disk, name)? else {
                usage = Usage::Incomplete;
                continue;
            };
            match checksummed::fetch::<FRAME_HEADER>(&*file, FIRST_FRAME as u64)? {
                Some(frame) if frame != [0; FRAME_HEADER] => return Ok(Usage::Used),
                Some(_) if Header::read(&*file)?.is_some() => {}
                _ => usage = Usage::Incomplete,
            }
        }
        Ok(usage)
    }

    pub fn open(disk: &dyn Disk, identity: Identity) -> Result<Self> {
        let open = |name| {
            let file = open_required(disk, name)?;
            if Header::read(&*file)?.is_some_and(|header| header.id != identity.id) {
                let detail = "it and the identity file belong to different ledgers";
                return Err(Error::damaged(name, detail));
            }
            Ok(Some(file))
        };
        let files = names::JOURNAL.into_iter().map(open).collect::<Result<_>>()?;
        Ok(Self { files, id: identity.id, seed: identity.seed() })
    }

    /// A journal of whichever files are left, which may even have exchanged their names.
    pub fn from_remains(mut files: Vec<Option<Box<dyn File>>>, identity: Identity) -> Result<Self> {
        for index in (0..RING).cycle().take(RING * RING) {
            if let Some(file) = &files[index]
                && let Some(header) = Header::read(&**file)?
                && header.id == identity.id
                && header.segment > 0
            {
                files.swap(index, slot(header.segment));
            }
        }
        Ok(Self { files, id: identity.id, seed: identity.seed() })
    }

    pub fn file(&self, segment: u64) -> Result<&dyn File> {
        self.files[slot(segment)].as_deref().ok_or_else(|| missing(names::JOURNAL[slot(segment)]))
    }

    /// The header of the file that `segment` belongs in, whichever segment that holds.
    pub(super) fn header_in_place_of(&self, segment: u64) -> io::Result<Option<Header>> {
        let header = self.files[slot(segment)].as_deref().map_or(Ok(None), Header::read)?;
        Ok(header.filter(|header| header.id == self.id))
    }

    pub fn header(&self, segment: u64) -> Result<Header> {
        let header = self.header_in_place_of(segment)?.filter(|header| header.segment == segment);
        header.ok_or_else(|| damaged(segment, format!("it does not hold segment {segment}")))
    }

    /// The newest segment that has a header.
    pub(super) fn newest(&self) -> io::Result<u64> {
        (0..RING as u64).try_fold(0, |newest, slot| {
            Ok(self.header_in_place_of(slot)?.map_or(newest, |header| header.segment.max(newest)))
        })
    }

    /// The oldest segment that the files can still hold.
    pub fn oldest(&self) -> io::Result<u64> {
        Ok(self.newest()?.saturating_sub(RING as u64 - 1).max(1))
    }

    /// Starts `segment`, of at least `needed` bytes, in a file whose last segment is flushed.
    pub fn recycle(&self, segment: u64, needed: u64, usual: u64) -> Result<Header> {
        let file = self.file(segment)?;
        let mut allocated = file.len()?;
        if allocated > 2 * needed.max(usual) {
            allocated = needed.max(usual);
            file.set_len(allocated)?;
        }
        file.write_zeros(allocated, needed)?;
        let header = Header { id: self.id, segment, allocated: allocated.max(needed) };
        header.write(file)?;
        Ok(header)
    }

    /// Gives back the space of the file that `segment` will take, whose last segment is flushed.
    pub fn shrink(&self, segment: u64, keep: u64) -> Result<()> {
        let file = self.file(segment)?;
        Ok(file.set_len(file.len()?.min(keep.max(FIRST_SIZE)))?)
    }

    /// Overwrites the file of `segment` from `offset` on, where it holds only what is left over.
    pub fn wipe(&self, segment: u64, offset: u64) -> Result<()> {
        let file = self.file(segment)?;
        Ok(file.write_zeros(offset, file.len()?)?)
    }

    /// Writes a segment's bytes from `offset` on.
    pub fn write(&self, segment: &Segment, offset: u64) -> Result<()> {
        Ok(self.file(segment.number)?.write(offset, segment.bytes_from(offset))?)
    }

    pub fn sync(&self, segment: u64) -> Result<()> {
        Ok(self.file(segment)?.sync()?)
    }

    /// Whether the file has the header of a frame that follows `segment`'s last.
    pub fn continues(&self, segment: &Segment) -> Result<bool> {
        Ok(self.frame_at(segment.end())?.is_some_and(|frame| frame.previous == segment.chain))
    }

    fn frame_at(&self, position: Position) -> Result<Option<Frame>> {
        let bytes =
            checksummed::fetch::<FRAME_HEADER>(self.file(position.segment)?, position.offset)?;
        Ok(bytes.and_then(|bytes| Frame::read(self.seed, &bytes, position)).map(|(frame, _)| frame))
    }
}
