//! Reading frames back, and telling a torn tail from damage.
//!
//! Where the chain of frames stops:
//!
//! | what else is seen | meaning |
//! |---|---|
//! | the file is shorter than a header says | truncated: refuse |
//! | a later frame, or the head, says that more was synced | damaged: refuse |
//! | no seal, yet the next segment has frames | damaged: refuse |
//! | none of these | never acknowledged: the journal ends here |

use std::ops::Range;

use super::{FIRST_FRAME, FRAME_HEADER, Frame, Journal, Position, Segment, file_name};
use crate::error::{Error, Result};

/// Every intact frame header of `segment` in `bytes`, the part of its file from `base` on.
/// Each comes with the bytes that it starts.
pub(in crate::store::local) fn frames_anywhere(
    seed: u64,
    segment: u64,
    base: u64,
    bytes: &[u8],
) -> impl Iterator<Item = (Frame, &[u8])> {
    let start = segment.to_le_bytes();
    let starts = memchr::memmem::Finder::new(&start).into_owned();
    let mut from = 0;
    let next_start = move || {
        let at = from + starts.find(bytes.get(from..)?)?;
        from = at + 1;
        Some(at)
    };
    std::iter::from_fn(next_start).filter_map(move |at| {
        let offset = base + at as u64;
        let (frame, _) = Frame::read(seed, &bytes[at..], Position { segment, offset })?;
        Some((frame, &bytes[at..]))
    })
}

impl Segment {
    /// The next frame of the chain at `at`, among bytes that were loaded but not yet accepted.
    fn accept_frame(&mut self, seed: u64, at: usize) -> Option<(Range<usize>, u64)> {
        let bytes = self.bytes.get(at..).filter(|_| !self.is_sealed)?;
        let position = Position { offset: at as u64, ..self.end() };
        let (frame, checksum) = Frame::read(seed, bytes, position)?;
        let body = frame.body(bytes).filter(|_| frame.previous == self.chain)?;
        let body = at + FRAME_HEADER..at + FRAME_HEADER + body.len();
        self.chain = checksum;
        self.allocated = frame.allocated;
        self.is_sealed = frame.seals;
        self.anchor = frame.anchor;
        Some((body, frame.synced))
    }
}

/// What reading on in a segment found.
pub(in crate::store::local) struct Frames {
    /// Where the bodies of the new frames are.
    pub bodies: Vec<Range<usize>>,
    /// The most that any of them says was synced.
    pub synced: u64,
}

impl Journal {
    /// Adds the frames that follow `segment`'s last one, up to the offset `until`, or else to the
    /// end of the chain, which is then checked for damage.
    pub(in crate::store::local) fn read_on(
        &self,
        segment: &mut Segment,
        until: Option<u64>,
    ) -> Result<Frames> {
        let file = self.file(segment.number);
        let len = match until {
            Some(offset) => offset,
            None => file.len()?,
        };
        let name = file_name(segment.number);
        let damaged = |detail: &str| Error::damaged(name, detail);
        let truncated = damaged("the file is truncated");
        let mut at = segment.bytes.len();
        let size = usize::try_from(len)
            .ok()
            .filter(|&size| size >= at)
            .ok_or_else(|| truncated.clone())?;
        segment.make_room_for(size);
        if segment.bytes.try_reserve(size - at).is_err() {
            return Err(damaged("the file is too large to read"));
        }
        segment.bytes.resize(size, 0);
        file.read(at as u64, &mut segment.bytes[at..]).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => truncated.clone(),
            _ => error.into(),
        })?;

        let mut frames = Frames { bodies: Vec::new(), synced: 0 };
        while let Some((body, synced)) = segment.accept_frame(self.seed, at) {
            at = body.end;
            frames.synced = frames.synced.max(synced);
            frames.bodies.push(body);
        }
        if until.is_none() {
            if len < segment.allocated {
                return Err(truncated);
            }
            self.check_past_end(segment, at, len)?;
        }
        segment.bytes.truncate(at);
        Ok(frames)
    }

    fn check_past_end(&self, segment: &Segment, end: usize, len: u64) -> Result<()> {
        if segment.is_sealed {
            return Ok(());
        }
        let (number, offset) = (segment.number, end as u64);
        let name = file_name(number);
        let broken = || {
            Error::damaged(
                name,
                format!("the frame at byte {offset} was synced, and is now broken"),
            )
        };
        for (frame, _) in frames_anywhere(self.seed, number, offset, &segment.bytes[end..]) {
            if frame.allocated > len {
                return Err(Error::damaged(name, "the file is truncated"));
            }
            if frame.synced > offset {
                return Err(broken());
            }
        }
        let next = Position { segment: number + 1, offset: FIRST_FRAME as u64 };
        if self.frame_at(next)?.is_some() { Err(broken()) } else { Ok(()) }
    }

    /// Whether the file has the header of a frame that follows `segment`'s last.
    pub(in crate::store::local) fn continues(&self, segment: &Segment) -> Result<bool> {
        Ok(self.frame_at(segment.end())?.is_some_and(|frame| frame.previous == segment.chain))
    }

    fn frame_at(&self, position: Position) -> Result<Option<Frame>> {
        let mut header = [0; FRAME_HEADER];
        match self.file(position.segment).read(position.offset, &mut header) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        Ok(Frame::read(self.seed, &header, position).map(|(frame, _)| frame))
    }
}
