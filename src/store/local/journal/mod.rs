//! The journal's files: a ring of segments, each a header and then a chain of frames.
//!
//! Every read and write here happens under the append lock, so no segment is recycled under a reader.

mod change;
mod frame;
mod read;
mod segment;

use std::io;

pub(super) use self::change::{Change, Kind, Replaces};
pub(super) use self::frame::{FRAME_HEADER, Frame};
pub(super) use self::read::frames_anywhere;
pub(super) use self::segment::Segment;
use super::create::{open_if_present, open_required};
use super::identity::{Identity, LedgerId};
use super::seal;
use crate::disk::{Disk, File};
use crate::error::{Error, Result};

pub(super) const RING: usize = 4;
pub(super) const FILES: [&str; RING] = ["journal-0", "journal-1", "journal-2", "journal-3"];

const MAGIC: u64 = u64::from_le_bytes(*b"ONCEJRNL");
/// The header has a sector to itself, so that a torn frame cannot take it along.
pub(super) const FIRST_FRAME: usize = 512;
const FIRST_SIZE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    /// Counted from 1, and never reused.
    pub segment: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub id: LedgerId,
    pub segment: u64,
    /// How long the file was, durably, when the segment began.
    pub allocated: u64,
}

impl Header {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let ([MAGIC, a, b, segment, allocated], _) = seal::read(0, bytes)? else {
            return None;
        };
        Some(Self { id: [a, b], segment, allocated })
    }

    fn read(file: &dyn File) -> io::Result<Option<Self>> {
        let mut bytes = [0; seal::size(5)];
        match file.read(0, &mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            other => other.map(|()| Self::parse(&bytes)),
        }
    }

    fn write(self, file: &dyn File) -> io::Result<()> {
        let mut bytes = [0; seal::size(5)];
        seal::write(0, &[MAGIC, self.id[0], self.id[1], self.segment, self.allocated], &mut bytes);
        file.write(0, &bytes)?;
        file.sync()
    }
}

pub(super) enum Usage {
    /// Made in part.
    Incomplete,
    /// Made in full, and never written to.
    Blank,
    Used,
}

pub(super) struct Journal {
    files: Vec<Box<dyn File>>,
    id: LedgerId,
    pub seed: u64,
}

#[expect(clippy::cast_possible_truncation, reason = "the remainder is below RING")]
fn slot(segment: u64) -> usize {
    (segment % RING as u64) as usize
}

pub(super) fn file_name(segment: u64) -> &'static str {
    FILES[slot(segment)]
}

impl Journal {
    pub(super) fn create(disk: &dyn Disk, identity: Identity, segment_size: u64) -> Result<()> {
        let allocated = FIRST_SIZE.min(segment_size);
        for (index, name) in FILES.into_iter().enumerate() {
            let file = disk.create(name)?;
            file.set_len(0)?;
            file.write_zeros(0, allocated)?;
            let segment = u64::from(index == slot(1));
            Header { id: identity.id, segment, allocated }.write(&*file)?;
        }
        Ok(())
    }

    pub(super) fn usage(disk: &dyn Disk) -> Result<Usage> {
        let mut usage = Usage::Blank;
        for name in FILES {
            let mut start = [0; FIRST_FRAME + FRAME_HEADER];
            if let Some(file) = open_if_present(disk, name)?
                && file.len()? >= start.len() as u64
            {
                file.read(0, &mut start)?;
            }
            if start[FIRST_FRAME..].iter().any(|&byte| byte != 0) {
                return Ok(Usage::Used);
            }
            if Header::parse(&start).is_none() {
                usage = Usage::Incomplete;
            }
        }
        Ok(usage)
    }

    pub(super) fn open(disk: &dyn Disk, identity: Identity) -> Result<Self> {
        let open = |name| {
            let file = open_required(disk, name)?;
            match Header::read(&*file)? {
                Some(header) if header.id != identity.id => Err(Error::damaged(
                    name,
                    "it and the identity file belong to different ledgers",
                )),
                _ => Ok(file),
            }
        };
        Ok(Self {
            files: FILES.into_iter().map(open).collect::<Result<_>>()?,
            id: identity.id,
            seed: identity.seed(),
        })
    }

    pub(super) fn file(&self, segment: u64) -> &dyn File {
        &*self.files[slot(segment)]
    }

    /// The header of `segment`, unless its file holds another one.
    pub(super) fn header(&self, segment: u64) -> io::Result<Option<Header>> {
        let header = Header::read(self.file(segment))?;
        Ok(header.filter(|header| header.id == self.id && header.segment == segment))
    }

    /// Starts `segment`, of at least `needed` bytes, in a file whose last segment is flushed.
    pub(super) fn recycle(&self, segment: u64, needed: u64, usual: u64) -> io::Result<Header> {
        let file = self.file(segment);
        let mut allocated = file.len()?;
        if allocated > 2 * needed.max(usual) {
            allocated = needed.max(usual);
            file.set_len(allocated)?;
        }
        file.write_zeros(allocated, needed)?;
        let allocated = allocated.max(needed);
        let header = Header { id: self.id, segment, allocated };
        header.write(file)?;
        Ok(header)
    }

    /// Writes a segment's bytes from `offset` on.
    pub(super) fn write(&self, segment: &Segment, offset: u64) -> io::Result<()> {
        self.file(segment.number).write(offset, segment.bytes_from(offset))
    }
}
