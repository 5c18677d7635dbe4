//! A frame: the changes of one group, written at once, and kept or dropped as a whole.

use twox_hash::XxHash3_64;

use crate::proto::Anchor;
use crate::store::local::files::{Position, checksummed};

const WORDS: usize = 13;
pub const FRAME_HEADER: usize = checksummed::size(WORDS);

/// A frame's header. It has a checksum of its own, so it can be found past a damaged frame.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub position: Position,
    pub body_len: u64,
    pub body_checksum: u64,
    /// The checksum of the header before, so that no frame outlives the one that it followed.
    pub previous: u64,
    /// Makes a frame differ from a lost one with the same contents, whose successor may be intact.
    pub epoch: u64,
    /// How much of the segment was known to be synced. It tells damage from a torn tail.
    pub synced: u64,
    /// How long the file is, durably. It tells truncation from the end of the journal.
    pub allocated: u64,
    /// Whether the journal goes on in the next segment.
    pub seals: bool,
    pub anchor: Anchor,
}

impl Frame {
    /// Gives the header's checksum.
    pub fn write(&self, seed: u64, out: &mut [u8]) -> u64 {
        let [boot_id, uptime, wall, now] = self.anchor.words();
        let words: [u64; WORDS] = [
            self.position.segment,
            self.position.offset,
            self.body_len,
            self.body_checksum,
            self.previous,
            self.epoch,
            self.synced,
            self.allocated,
            self.seals.into(),
            boot_id,
            uptime,
            wall,
            now,
        ];
        checksummed::write(seed, &words, out)
    }

    /// The header at the front of `bytes`, and its checksum, if it was written for `position`.
    pub fn read(seed: u64, bytes: &[u8], position: Position) -> Option<(Self, u64)> {
        let (words, checksum) = checksummed::read::<WORDS>(seed, bytes)?;
        let [
            segment,
            offset,
            body_len,
            body_checksum,
            previous,
            epoch,
            synced,
            allocated,
            seals,
            time @ ..,
        ] = words;

        let frame = Self {
            position: Position { segment, offset },
            body_len,
            body_checksum,
            previous,
            epoch,
            synced,
            allocated,
            seals: seals != 0,
            anchor: Anchor::from_words(time),
        };
        (frame.position == position).then_some((frame, checksum))
    }

    /// The frame's body, if it is intact. `bytes` starts at the header.
    pub fn body<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let body = bytes.get(FRAME_HEADER..)?.get(..usize::try_from(self.body_len).ok()?)?;
        (XxHash3_64::oneshot(body) == self.body_checksum).then_some(body)
    }
}
