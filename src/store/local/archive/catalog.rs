//! What the archive holds: its position in the journal, its classes, and their runs.

use std::ops::Range;

use bincode::{Decode, Encode};

use crate::proto::{Anchor, Millis, NEVER};
use crate::store::local::files::LedgerId;
use crate::store::local::journal::Segment;

const SEQUENCE_BITS: u32 = 58;

/// Retentions within a factor of two share a class, so its rows expire nearly in order.
#[expect(clippy::cast_possible_truncation, reason = "the class is below 64")]
pub fn class_of(retention: Millis) -> u8 {
    retention.max(1).ilog2() as u8
}

/// The key of a settled row. Flushes append to a class, and sweeps delete from its front.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Place(pub u64);

impl Place {
    pub fn new(class: u8, sequence: u64) -> Self {
        Self(u64::from(class) << SEQUENCE_BITS | sequence)
    }

    pub fn class(self) -> u8 {
        (self.0 >> SEQUENCE_BITS) as u8
    }

    pub fn sequence(self) -> u64 {
        self.0 & ((1 << SEQUENCE_BITS) - 1)
    }
}

/// Every row from `first` up to `next` exists, as a record or a tombstone.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Class {
    pub number: u8,
    pub first: u64,
    pub next: u64,
    /// When the first row can be swept.
    pub due: Millis,
}

impl Class {
    pub fn shortest_retention(&self) -> Millis {
        1 << (self.number & 63)
    }

    pub(super) fn keys(&self) -> Range<u64> {
        Place::new(self.number, self.first).0..Place::new(self.number, self.next).0
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Meta {
    pub id: LedgerId,
    /// Counts commits.
    pub generation: u64,
    /// The last segment that is flushed. The next two fields are as of its end.
    pub flushed: u64,
    pub next_stamp: u64,
    pub anchor: Anchor,
    /// What the records count for against the size cap.
    pub weight: u64,
    /// The sums of the checksums in these tables.
    pub pending_sum: u64,
    pub runs_sum: u64,
    pub classes: Vec<Class>,
}

impl Meta {
    pub(super) fn new(id: LedgerId) -> Self {
        Self { id, next_stamp: 1, ..Self::default() }
    }

    /// What the first unflushed segment follows.
    pub fn last_flushed(&self) -> Segment {
        Segment::ending_at(self.anchor, self.next_stamp)
    }

    pub(super) fn class_mut(&mut self, number: u8) -> &mut Class {
        let at = self.classes.partition_point(|class| class.number < number);
        if self.classes.get(at).is_none_or(|class| class.number != number) {
            self.classes.insert(at, Class { number, first: 0, next: 0, due: NEVER });
        }
        &mut self.classes[at]
    }
}

/// The rows that one flush added to one class.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Run {
    pub segment: u64,
    pub start: Place,
    pub rows: u64,
    pub last_expiry: Millis,
    /// A bit for each shard that has a chunk.
    pub shards: [u8; 32],
}

impl Run {
    pub fn has_chunk(&self, shard: u8) -> bool {
        self.shards[usize::from(shard / 8)] & 1 << (shard % 8) != 0
    }

    pub(super) fn chunk_key(&self, shard: u8) -> u64 {
        Place::new(self.start.class(), self.start.sequence() << 8 | u64::from(shard)).0
    }

    pub(super) fn end(&self) -> u64 {
        self.start.sequence() + self.rows
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    pub meta: Meta,
    /// Oldest first.
    pub(super) runs: Vec<Run>,
}

impl Catalog {
    /// The sequence numbers of a class's rows.
    pub fn live(&self, number: u8) -> Range<u64> {
        let class = self.meta.classes.iter().find(|class| class.number == number);
        class.map_or(0..0, |class| class.first..class.next)
    }

    pub fn next_class(&self, after: u8) -> Option<u8> {
        self.meta.classes.iter().map(|class| class.number).find(|&number| number > after)
    }

    pub fn runs_after(&self, segment: u64) -> &[Run] {
        &self.runs[self.runs.partition_point(|run| run.segment <= segment)..]
    }

    /// The rows in runs that have expired as a whole.
    pub fn expired_rows(&self, now: Millis) -> u64 {
        let unswept =
            |run: &Run| run.rows.min(run.end().saturating_sub(self.live(run.start.class()).start));
        self.runs.iter().filter(|run| run.last_expiry <= now).map(unswept).sum()
    }
}
