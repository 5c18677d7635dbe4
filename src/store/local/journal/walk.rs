//! The one way to read the journal, for catching up, recovery, verifying and salvage.
//!
//! Where the chain of frames stops, the walk looks for signs that there was more:
//!
//! | what else is seen | meaning |
//! |---|---|
//! | the file is missing, or shorter than a header says | a gap |
//! | a later frame, or the head, says that more was synced | a gap |
//! | a seal, yet the next segment has no header | a gap |
//! | no seal, yet a later segment is in use | a gap |
//! | none of these | what follows was never acknowledged, so the journal ends here |

use std::io;

use super::frame::{FRAME_HEADER, Frame};
use super::header::Header;
use super::ring::{Journal, damaged};
use super::segment::Segment;
use crate::error::{Error, Result};
use crate::proto::Malformed;
use crate::store::local::files::Position;

/// Whoever is told what a walk finds.
pub trait Reader {
    /// The segment that is being read.
    fn segment(&mut self) -> &mut Segment;

    /// Takes in the change at offset `at` of that segment.
    fn enter(&mut self, at: usize) -> Result<()>;

    /// Moves on to a new segment.
    fn advance(&mut self, header: Header);

    /// Hears that acknowledged frames may be lost. The walk goes on only if this succeeds.
    fn gap(&mut self, damage: Error) -> Result<()> {
        Err(damage)
    }
}

pub struct Walk<'a, R> {
    journal: &'a Journal,
    reader: &'a mut R,
    /// The most that is known to have been synced.
    synced: Position,
}

impl<'a, R: Reader> Walk<'a, R> {
    pub fn new(journal: &'a Journal, reader: &'a mut R) -> Self {
        Self { journal, reader, synced: Position::default() }
    }

    /// Reads from the start of segment `first` to the journal's end, which cannot be before
    /// `synced`. Gives how far the journal is known to be synced.
    pub fn whole(mut self, first: u64, synced: Position) -> Result<Position> {
        self.synced = synced;
        self.begin(first)?;
        self.read_on(None)?;
        let end = self.reader.segment().end();
        if end < self.synced {
            let detail = format!("it ends at byte {}, before frames that were synced", end.offset);
            self.reader.gap(damaged(end.segment, detail))?;
        }
        Ok(self.synced)
    }

    /// Reads on from the reader's last frame. False if the frames do not end exactly at `tail`.
    pub fn up_to(mut self, tail: Position) -> Result<bool> {
        let end = self.reader.segment().end();
        if end.segment < tail.segment {
            // The file may have gone to a newer segment since.
            self.journal.header(end.segment)?;
        }
        if end < tail {
            self.read_on(Some(tail))?;
        }
        Ok(self.reader.segment().end() == tail)
    }

    fn begin(&mut self, segment: u64) -> Result<()> {
        let header = self.journal.header(segment).or_else(|damage| {
            self.reader.gap(damage).map(|()| Header { id: self.journal.id, segment, allocated: 0 })
        })?;
        self.reader.advance(header);
        Ok(())
    }

    fn read_on(&mut self, tail: Option<Position>) -> Result<()> {
        loop {
            let number = self.reader.segment().number;
            let limit = tail.filter(|tail| tail.segment == number).map(|tail| tail.offset);
            self.read_segment(limit)?;
            let (end, mut next) = (self.reader.segment().len(), number + 1);
            if limit.is_some() {
                return Ok(());
            } else if !self.reader.segment().is_sealed {
                if self.journal.newest()? <= next && !self.has_frames(next)? {
                    return Ok(());
                }
                self.reader.gap(broken(number, end))?;
                next = next.max(self.journal.oldest()?);
            }
            self.begin(next)?;
        }
    }

    /// Reads the segment's file up to the offset `limit`, or else to its end.
    fn read_segment(&mut self, limit: Option<u64>) -> Result<()> {
        let (seed, segment) = (self.journal.seed, self.reader.segment());
        let (number, mut at) = (segment.number, segment.bytes.len());
        if let Err(error) = load(self.journal, segment, limit) {
            segment.bytes.truncate(at);
            return self.reader.gap(error);
        }
        let mut allocated = 0;
        loop {
            at = self.read_chain(at)?;
            let segment = self.reader.segment();
            if limit.is_some() || segment.is_sealed {
                break;
            }
            let (mut was_synced, mut resume) = (false, None);
            for (frame, bytes) in frames_anywhere(seed, number, at, &segment.bytes) {
                allocated = allocated.max(frame.allocated);
                // A frame that does not vouch for this break may be what a crash left behind.
                if frame.synced > at as u64 {
                    was_synced = true;
                    let start = segment.bytes.len() - bytes.len();
                    resume = resume.or_else(|| frame.body(bytes).map(|_| (start, frame.previous)));
                }
            }
            if was_synced {
                self.reader.gap(broken(number, at as u64))?;
            }
            let Some(resume) = resume.filter(|&(start, _)| start > at) else { break };
            (at, self.reader.segment().chain) = resume;
        }
        let segment = self.reader.segment();
        let is_truncated = limit.is_none() && segment.len() < allocated.max(segment.allocated);
        segment.bytes.truncate(at);
        if is_truncated { self.reader.gap(truncated(number)) } else { Ok(()) }
    }

    /// Takes in the frames that follow one another from `at` on, and gives where they stop.
    fn read_chain(&mut self, mut at: usize) -> Result<usize> {
        while let Some((frame, end)) = self.reader.segment().accept_frame(self.journal.seed, at) {
            if frame.synced > 0 {
                self.synced = self.synced.max(Position { offset: frame.synced, ..frame.position });
            }
            at += FRAME_HEADER;
            while at < end {
                let size = self.reader.segment().change(at).map(|change| change.size());
                let size = size.filter(|&size| size <= end - at).ok_or(Malformed)?;
                self.reader.enter(at)?;
                at += size;
            }
        }
        Ok(at)
    }

    /// Whether any frame of `segment` is left, even if the start of its file is damaged.
    fn has_frames(&self, number: u64) -> Result<bool> {
        let header = self.journal.header_in_place_of(number)?;
        if header.is_some_and(|header| header.segment != number) {
            return Ok(false);
        }
        let mut segment = Segment::default();
        segment.number = number;
        match load(self.journal, &mut segment, None) {
            Err(Error::Damaged(_)) => return Ok(false),
            other => other?,
        }
        Ok(frames_anywhere(self.journal.seed, number, 0, &segment.bytes).next().is_some())
    }
}

fn broken(segment: u64, offset: u64) -> Error {
    damaged(segment, format!("the frame at byte {offset} was synced, and is now broken"))
}

fn truncated(segment: u64) -> Error {
    damaged(segment, "the file is truncated")
}

/// Adds the bytes of a segment's file that follow those it has, up to `limit` or the file's end.
fn load(journal: &Journal, segment: &mut Segment, limit: Option<u64>) -> Result<()> {
    let (number, at) = (segment.number, segment.bytes.len());
    let file = journal.file(number)?;
    let len = usize::try_from(limit.map_or_else(|| file.len(), Ok)?).unwrap_or(usize::MAX);
    let more = len.checked_sub(at).ok_or_else(|| truncated(number))?;
    segment.make_room_for(len);
    if segment.bytes.try_reserve(more).is_err() {
        return Err(damaged(number, "the file is too large to read"));
    }
    segment.bytes.resize(len, 0);
    file.read(at as u64, &mut segment.bytes[at..]).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => truncated(number),
        _ => error.into(),
    })
}

/// Every intact frame header of `segment` in its file's `bytes`, from the offset `from` on. Each
/// comes with the bytes that it starts.
fn frames_anywhere(
    seed: u64,
    segment: u64,
    mut from: usize,
    bytes: &[u8],
) -> impl Iterator<Item = (Frame, &[u8])> {
    let starts = memchr::memmem::Finder::new(&segment.to_le_bytes()).into_owned();
    let next_start = move || {
        let at = from + starts.find(bytes.get(from..)?)?;
        from = at + 1;
        Some(at)
    };
    std::iter::from_fn(next_start).filter_map(move |at| {
        let (frame, _) = Frame::read(seed, &bytes[at..], Position { segment, offset: at as u64 })?;
        Some((frame, &bytes[at..]))
    })
}
