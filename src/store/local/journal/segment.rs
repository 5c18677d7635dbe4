//! A segment in memory: the bytes of its file, and a table of each key's latest change in them.

use hashbrown::HashTable;
use twox_hash::XxHash3_64;

use super::change::{Change, Kind, Replaces};
use super::frame::{FRAME_HEADER, Frame};
use super::header::{FIRST_FRAME, Header};
use crate::proto::{Anchor, Millis, NEVER, NameRef};
use crate::store::local::files::Position;
use crate::store::local::weight::{unsettled_weight, weight};
use crate::store::{Counters, ScopeCounters};

#[derive(Clone, Copy)]
struct Slot {
    hash: u64,
    latest: usize,
    /// The key's first change here, which tells what the segment as a whole supersedes.
    first: usize,
}

#[derive(Clone, Default)]
pub struct Segment {
    pub number: u64,
    pub(super) bytes: Vec<u8>,
    slots: HashTable<Slot>,
    /// The stamp and the offset of each change that adds or supersedes an unsettled record.
    unsettled: Vec<(u64, usize)>,
    pub has_marks: bool,
    pub tallies: ScopeCounters,
    /// The checksum of the last frame's header.
    pub(super) chain: u64,
    pub allocated: u64,
    pub is_sealed: bool,
    pub anchor: Anchor,
    pub next_stamp: u64,
    /// What flushing it will add to the archive.
    pub weight: u64,
    /// When flushing it would first free some room.
    pub garbage_at: Millis,
}

impl Segment {
    /// Stands for segments that are gone, and of which only the last time and stamp are known.
    pub fn ending_at(anchor: Anchor, next_stamp: u64) -> Self {
        Self { anchor, next_stamp, ..Self::default() }
    }

    /// The empty segment that follows this one.
    pub fn successor(&self, header: Header) -> Self {
        Self {
            number: header.segment,
            bytes: vec![0; FIRST_FRAME],
            allocated: header.allocated,
            garbage_at: NEVER,
            ..Self::ending_at(self.anchor, self.next_stamp)
        }
    }

    /// Takes over the memory of a segment that is no longer needed.
    pub fn reuse(&mut self, mut retired: Self) {
        retired.slots.clear();
        retired.bytes.truncate(FIRST_FRAME);
        retired.unsettled.clear();
        (self.bytes, self.slots) = (retired.bytes, retired.slots);
        self.unsettled = retired.unsettled;
    }

    /// Prepares for `len` bytes in all. glibc keeps freed blocks of up to 32 MiB in the arena of
    /// whichever thread led at the time, and returns larger ones. Unused capacity takes no memory.
    pub(super) fn make_room_for(&mut self, len: usize) {
        const SMALL: usize = 64 << 10;
        const RETURNED: usize = 33 << 20;
        if len > SMALL && self.bytes.capacity() < RETURNED {
            self.bytes.reserve(RETURNED - self.bytes.len());
        }
    }

    pub fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn end(&self) -> Position {
        Position { segment: self.number, offset: self.len() }
    }

    pub fn has_changes(&self) -> bool {
        !self.slots.is_empty()
    }

    pub(super) fn bytes_from(&self, offset: u64) -> &[u8] {
        usize::try_from(offset).ok().and_then(|at| self.bytes.get(at..)).unwrap_or_default()
    }

    /// The latest change to each key that has this hash, and where it is.
    pub fn with_hash(&self, hash: u64) -> impl Iterator<Item = (Change<'_>, Position)> {
        let slots = self.slots.iter_hash(hash).filter(move |slot| slot.hash == hash);
        slots.filter_map(|slot| {
            let offset = slot.latest as u64;
            Some((change_at(&self.bytes, slot.latest)?, Position { offset, ..self.end() }))
        })
    }

    /// The latest change to this key, and where it is.
    pub fn find(&self, hash: u64, name: NameRef<'_>) -> Option<(Change<'_>, Position)> {
        self.with_hash(hash).find(|(change, _)| change.body.starts_with(name.as_bytes()))
    }

    /// The changes from `stamp` on that add or supersede an unsettled record, oldest first.
    pub fn unsettled_changes_from(&self, stamp: u64) -> impl Iterator<Item = Change<'_>> {
        let first = self.unsettled.partition_point(|&(earlier, _)| earlier < stamp);
        self.unsettled[first..].iter().filter_map(|&(_, at)| self.change(at))
    }

    /// The change that wrote an unsettled record with this stamp.
    pub fn unsettled(&self, stamp: u64) -> Option<Change<'_>> {
        self.unsettled_changes_from(stamp).next().filter(|change| change.stamp == stamp)
    }

    /// Each key's latest change, oldest first, as if it were the key's only change here.
    pub fn net_changes(&self) -> impl Iterator<Item = Change<'_>> {
        let mut slots: Vec<_> = self.slots.iter().map(|slot| (slot.latest, slot.first)).collect();
        slots.sort_unstable_by_key(|&(latest, _)| latest);
        slots.into_iter().filter_map(|(latest, first)| {
            Some(Change {
                replaces: change_at(&self.bytes, first)?.replaces,
                ..change_at(&self.bytes, latest)?
            })
        })
    }

    /// Leaves room for a frame's header, and gives the frame's start.
    pub fn begin_frame(&mut self) -> usize {
        let start = self.bytes.len();
        self.bytes.resize(start + FRAME_HEADER, 0);
        start
    }

    /// Adds a change to the frame that is being built, and gives its offset.
    pub fn push(&mut self, change: &Change<'_>) -> usize {
        let at = self.bytes.len();
        self.make_room_for(at + change.size());
        change.write(&mut self.bytes);
        at
    }

    pub fn finish_frame(&mut self, start: usize, seed: u64, epoch: u64, synced: Position) {
        let offset = start as u64;
        let body = &self.bytes[start + FRAME_HEADER..];
        let frame = Frame {
            position: Position { offset, ..self.end() },
            body_len: body.len() as u64,
            body_checksum: XxHash3_64::oneshot(body),
            previous: self.chain,
            epoch,
            synced: if synced.segment == self.number { synced.offset } else { 0 },
            allocated: self.allocated,
            seals: self.is_sealed,
            anchor: self.anchor,
        };
        self.chain = frame.write(seed, &mut self.bytes[start..]);
    }

    /// Takes the frame at `at` as the next of the chain, if it is that. Also gives where it ends.
    pub(super) fn accept_frame(&mut self, seed: u64, at: usize) -> Option<(Frame, usize)> {
        let bytes = self.bytes.get(at..).filter(|_| !self.is_sealed)?;
        let position = Position { offset: at as u64, ..self.end() };
        let (frame, checksum) = Frame::read(seed, bytes, position)?;
        let body = frame.body(bytes).filter(|_| frame.previous == self.chain)?;
        self.chain = checksum;
        self.allocated = frame.allocated;
        self.is_sealed = frame.seals;
        self.anchor = frame.anchor;
        Some((frame, at + FRAME_HEADER + body.len()))
    }

    pub fn change(&self, at: usize) -> Option<Change<'_>> {
        change_at(&self.bytes, at)
    }

    /// Enters the change at `at`, whose record expires at `expires`. `None` if it is malformed.
    pub fn enter(&mut self, at: usize, expires: Millis) -> Option<()> {
        let bytes = &self.bytes;
        let change = change_at(bytes, at)?;
        self.next_stamp = self.next_stamp.max(change.stamp.checked_add(1)?);
        if change.kind == Kind::Tally {
            let (scope, counters): (&[u8], Counters) = crate::proto::decode(change.body).ok()?;
            self.tallies.add(scope, counters);
            return Some(());
        }

        let (hash, name) = (change.hash, change.name()?);
        if change.kind == Kind::Unsettled || matches!(change.replaces, Replaces::Unsettled { .. }) {
            self.unsettled.push((change.stamp, at));
        }
        self.has_marks |= name.is_mark();
        let frees_room = change.replaces == Replaces::Settled;
        self.garbage_at =
            self.garbage_at.min(if frees_room { self.anchor.proven } else { expires });
        self.weight += stored_weight(&change);
        let same_key = |slot: &Slot| {
            slot.hash == hash && bytes[slot.latest + Change::HEADER..].starts_with(name.as_bytes())
        };
        if let Some(slot) = self.slots.find_mut(hash, same_key) {
            self.weight -= stored_weight(&change_at(bytes, slot.latest)?);
            slot.latest = at;
        } else {
            let slot = Slot { hash, latest: at, first: at };
            self.slots.insert_unique(hash, slot, |slot| slot.hash);
        }
        Some(())
    }
}

fn change_at(bytes: &[u8], at: usize) -> Option<Change<'_>> {
    Change::read(bytes.get(at..)?)
}

fn stored_weight(change: &Change<'_>) -> u64 {
    match change.kind {
        Kind::Settled => weight(change.body.len()),
        Kind::Unsettled => unsettled_weight(change.body.len()),
        Kind::Delete | Kind::Tally => 0,
    }
}
