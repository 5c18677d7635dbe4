//! What the archive holds: its position in the journal, and its runs.

use std::ops::Range;

use bincode::{Decode, Encode};

use crate::proto::{Anchor, Millis, NEVER};
use crate::store::local::files::LedgerId;
use crate::store::local::journal::Segment;

const STAMP_BITS: u32 = 58;
const CLASSES: usize = 64;

/// The class of the records that are not settled.
pub const UNSETTLED: u8 = 0;

/// The class of a settled record. Retentions within a factor of two share one, so the records of a
/// run tend to expire together.
#[expect(clippy::cast_possible_truncation, reason = "the class is below 64")]
pub fn class_of(retention: Millis) -> u8 {
    retention.max(2).ilog2() as u8
}

/// A record's class, and the stamp of the change that wrote it. Repacking never changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Place(pub u64);

impl Place {
    pub fn new(class: u8, stamp: u64) -> Self {
        Self(u64::from(class) << STAMP_BITS | stamp)
    }

    pub fn class(self) -> u8 {
        (self.0 >> STAMP_BITS) as u8
    }

    pub fn stamp(self) -> u64 {
        self.0 & ((1 << STAMP_BITS) - 1)
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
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
    /// How many runs, and how many records, have ever been added and removed.
    pub runs_added: u64,
    pub records_removed: u64,
    /// The sums of the checksums in these tables.
    pub runs_sum: u64,
    pub lists_sum: u64,
    pub has_marks: bool,
    pub burden: Burden,
    /// When the first doubt is to be forgotten.
    pub next_forgetting: Option<Millis>,
    /// What a migration has yet to move.
    pub(super) leftovers: Option<Leftovers>,
}

/// The records that are still in the tables of format 1.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Leftovers {
    /// The keys of each class. Every one of these rows exists, as a record or a tombstone.
    pub settled: Vec<Range<u64>>,
    /// The sum of the checksums in `pending`.
    pub pending_sum: u64,
}

impl Meta {
    pub(super) fn new(id: LedgerId) -> Self {
        Self { id, next_stamp: 1, ..Self::default() }
    }

    /// What the first unflushed segment follows.
    pub fn last_flushed(&self) -> Segment {
        Segment::ending_at(self.anchor, self.next_stamp)
    }
}

/// What it would take to work off some unsettled keys.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Burden {
    /// What the keys that nobody holds weigh together.
    pub unheld_weight: u64,
    /// No such key is larger than this.
    pub largest_unheld: u64,
    /// How many of the keys, held or not, came through a queue.
    pub items: u64,
}

/// The records that one flush added to one class. Its blocks cover every place from `start` up to
/// `end`, so that a record which was removed can be told from a block which was lost.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Run {
    pub number: u64,
    pub start: u64,
    pub end: u64,
    /// The generations that added it, and that last wrote its chunks.
    pub added_in: u64,
    pub indexed_in: u64,
    /// How many records it has, and how many its chunks tell of.
    pub records: u64,
    pub indexed: u64,
    /// When a sweep can first remove something, and when that is worth rewriting blocks for.
    pub due: Millis,
    pub ripe: Millis,
    pub last_expiry: Millis,
    /// A bit for each shard that has a chunk.
    pub shards: [u8; 32],
}

impl Run {
    pub fn class(&self) -> u8 {
        Place(self.start).class()
    }

    pub fn shortest_retention(&self) -> Millis {
        1 << self.class()
    }

    pub(super) fn has_chunk(&self, shard: u8) -> bool {
        self.shards[usize::from(shard / 8)] & 1 << (shard % 8) != 0
    }

    pub(super) fn chunk_key(&self, shard: u8) -> u64 {
        self.number << 8 | u64::from(shard)
    }

    /// Whether most of its index entries are of records that have gone.
    pub(super) fn is_thin(&self) -> bool {
        self.records < self.indexed.div_ceil(2)
    }

    /// Sets its times from the expiry and the size of each of its records.
    pub(super) fn schedule(&mut self, mut records: Vec<(Millis, usize)>) {
        records.sort_unstable_by_key(|&(expires, _)| expires);
        let mut share = records.iter().map(|&(_, size)| size).sum::<usize>() / 8;
        let ripe = records.iter().find(|&&(_, size)| {
            share = share.saturating_sub(size);
            share == 0
        });
        let time = |record: Option<&(Millis, usize)>| record.map_or(NEVER, |&(expires, _)| expires);
        (self.due, self.last_expiry) = (time(records.first()), time(records.last()));
        self.ripe = time(ripe).min(self.due.saturating_add(self.shortest_retention() / 8));
    }
}

#[derive(Debug, Default)]
pub struct Catalog {
    pub meta: Meta,
    /// In the order of their places.
    runs: Vec<Run>,
    /// Indexes into `runs`, oldest first.
    by_age: Vec<usize>,
    /// The stamps from the first run of each class to its last.
    classes: Vec<Range<u64>>,
    records: u64,
}

impl Catalog {
    pub(super) fn new(meta: Meta, runs: Vec<Run>) -> Self {
        let mut by_age: Vec<_> = (0..runs.len()).collect();
        by_age.sort_by_key(|&at| runs[at].number);
        let mut classes = vec![0..0; CLASSES];
        for class in runs.chunk_by(|a, b| a.class() == b.class()) {
            classes[usize::from(class[0].class())] =
                Place(class[0].start).stamp()..Place(class[class.len() - 1].end).stamp();
        }
        let records = runs.iter().map(|run| run.records).sum();
        Self { meta, runs, by_age, classes, records }
    }

    pub(super) fn records(&self) -> u64 {
        self.records
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub(super) fn stamps(&self, class: u8) -> Range<u64> {
        self.classes.get(usize::from(class)).cloned().unwrap_or_default()
    }

    /// The run that covers `place`, or else the next one.
    pub(super) fn run_from(&self, place: Place) -> Option<&Run> {
        self.runs.get(self.runs.partition_point(|run| run.end <= place.0))
    }

    pub(super) fn run_at(&self, place: Place) -> Option<&Run> {
        self.run_from(place).filter(|run| run.start <= place.0)
    }

    pub(super) fn runs_added_after(&self, generation: u64) -> impl Iterator<Item = &Run> {
        let first = self.by_age.partition_point(|&at| self.runs[at].added_in <= generation);
        self.by_age[first..].iter().map(|&at| &self.runs[at])
    }

    /// The records in runs that have expired as a whole.
    pub fn expired_records(&self, now: Millis) -> u64 {
        self.runs.iter().filter(|run| run.last_expiry <= now).map(|run| run.records).sum()
    }
}
