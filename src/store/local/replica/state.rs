//! What a replica holds, how frames enter it, and how a key is found in it.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::found::Found;
use super::pending::{Locator, Pending};
use crate::error::{Error, Result};
use crate::proto::{Malformed, Millis, NEVER, NameRef, Record, Timeline};
use crate::store::local::archive::{
    Archive, Burden, Catalog, Index, List, Lists, Place, Snapshot, Summary, UNSETTLED,
};
use crate::store::local::config::Config;
use crate::store::local::files::names::ARCHIVE;
use crate::store::local::files::{Identity, Position, Published, Tail};
use crate::store::local::journal::{
    Change, Header, Journal, Kind, RING, Reader, Replaces, Segment, Walk,
};

/// Whether a replica can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It may differ from the files, so the next session rebuilds it.
    #[default]
    Stale,
    /// It holds exactly the frames of this epoch up to its own end. Others may have added more.
    Current { epoch: u64 },
}

#[derive(Clone, Default)]
pub struct Replica {
    pub standing: Standing,
    pub(super) identity: Identity,
    /// How large segments are meant to be. The memory of much larger ones is not reused.
    segment_size: u64,
    /// What ledger time counts from, once a session has told the time.
    pub time: Option<Timeline>,
    pub current: Segment,
    /// Sealed and not yet flushed, oldest first.
    pub sealed: VecDeque<Arc<Segment>>,
    /// Those flushed last, oldest first and with no gap. While the ledger is in use they answer
    /// replays, since most retries come soon, and then leave their memory to a new segment.
    pub retired: VecDeque<Arc<Segment>>,
    pub pending: Pending,
    pub(super) recent_lists: Arc<Mutex<RecentLists>>,
    /// A settled record was deleted or rewritten, and other handles may still be replaying it.
    pub has_erasure: bool,
    pub catalog: Arc<Catalog>,
    /// Dropped when idle, since it keeps redb from reusing pages.
    pub snapshot: Option<Arc<Snapshot>>,
    pub index: Arc<Index>,
}

impl Reader for Replica {
    fn segment(&mut self) -> &mut Segment {
        &mut self.current
    }

    fn enter(&mut self, at: usize) -> Result<()> {
        let Change { kind, body, .. } = self.current.change(at).ok_or(Malformed)?;
        if matches!(kind, Kind::Delete | Kind::Tally) {
            return self.enter_summarised(at, None, NEVER);
        }
        let record = Record::decode_brief(body)?;
        let summary = Summary::of(&record, body.len());
        self.enter_summarised(at, summary, record.expires())
    }

    fn advance(&mut self, header: Header) {
        let mut next = self.current.successor(header);
        if self.retired.iter().any(|segment| segment.len() > 2 * self.segment_size) {
            self.retired.clear();
        }
        if self.retired.len() + self.sealed.len() >= RING - 1
            && let Some(oldest) = self.retired.pop_front().and_then(Arc::into_inner)
        {
            next.reuse(oldest);
        }
        let previous = std::mem::replace(&mut self.current, next);
        // The first segment that is loaded follows only a stand-in for those that are flushed.
        if previous.is_sealed {
            self.sealed.push_back(Arc::new(previous));
        }
    }
}

/// What the journal has changed in the archive's lists. It is worked out only when it is needed,
/// so a ledger that has no queues never pays for it.
#[derive(Default)]
pub struct RecentLists {
    pub(super) lists: Lists,
    /// The stamp of the first change that is not in them.
    pub(super) next_stamp: u64,
}

impl Replica {
    /// A stale replica that holds nothing but the index, which stays valid through any failure.
    pub fn empty(index: Arc<Index>) -> Self {
        Self { index, ..Self::default() }
    }

    /// A copy that stays as it is while this one moves on.
    pub fn frozen(&self) -> Self {
        // The shared index forgets what later commits remove, so the copy has its own.
        Self { index: Arc::default(), recent_lists: Arc::default(), ..self.clone() }
    }

    /// Reads a replica from the files, whose journal is known to reach `synced`. Also gives how
    /// far the frames say that they were synced.
    pub fn load(
        journal: &Journal,
        archive: &Archive,
        config: &Config,
        synced: Position,
    ) -> Result<(Self, Position)> {
        archive.retry_republished(|| {
            let snapshot = archive.snapshot(None)?;
            let mut replica = Self {
                identity: archive.identity,
                segment_size: config.segment_size,
                current: snapshot.catalog.meta.last_flushed(),
                catalog: snapshot.catalog.clone(),
                snapshot: Some(snapshot.clone()),
                ..Self::default()
            };
            let held = List::Held.key(archive.identity.seed(), 0, 0);
            Lists::default().each(&snapshot, held, |(key, hash)| {
                let reserve = key.rank.try_into().unwrap_or(u32::MAX);
                let summary = Summary { reserve, size: 0, is_item: false, expires: NEVER };
                replica.pending.insert((hash, key.stamp), summary);
            })?;
            let first = snapshot.catalog.meta.flushed + 1;
            let synced = Walk::new(journal, &mut replica).whole(first, synced)?;
            Ok((replica, synced))
        })
    }

    /// Enters the change at offset `at` of the current segment.
    pub fn enter_summarised(
        &mut self,
        at: usize,
        summary: Option<Summary>,
        expires: Millis,
    ) -> Result<()> {
        let Change { kind, hash, stamp, replaces, .. } =
            self.current.change(at).ok_or(Malformed)?;
        self.has_erasure |= kind != Kind::Unsettled && replaces == Replaces::Settled;
        if let Replaces::Unsettled { stamp } = replaces {
            self.pending.remove((hash, stamp));
        }
        if let Some(summary) = summary {
            self.pending.insert((hash, stamp), summary);
        }
        // A flush drops only settled records.
        let expires = if summary.is_some() { NEVER } else { expires };
        Ok(self.current.enter(at, expires).ok_or(Malformed)?)
    }

    /// Moves on to a newer snapshot. The replica has seen every segment that it holds.
    pub fn adopt(&mut self, snapshot: Arc<Snapshot>) -> Result<()> {
        let flushed = snapshot.catalog.meta.flushed;
        if snapshot.catalog.meta.generation < self.catalog.meta.generation
            || flushed >= self.current.number
        {
            return Err(Error::damaged(ARCHIVE, "it is out of step with the journal"));
        }
        let count = self.sealed.partition_point(|segment| segment.number <= flushed);
        self.retired.extend(self.sealed.drain(..count));
        self.retired.drain(..self.retired.len().saturating_sub(RING - 1));
        if count > 0 {
            self.pending.forget_flushed(snapshot.catalog.meta.next_stamp);
            self.recent_lists = Arc::default();
        }
        self.catalog = snapshot.catalog.clone();
        self.snapshot = Some(snapshot);
        Ok(())
    }

    /// The end of its frames, unless it is stale.
    pub fn tail(&self) -> Option<Tail> {
        match self.standing {
            Standing::Stale => None,
            Standing::Current { epoch } => Some(Tail { epoch, position: self.current.end() }),
        }
    }

    /// Whether it holds all that the head tells of.
    pub fn has_seen(&self, head: Published) -> bool {
        self.tail().is_some_and(|tail| head.tail == Some(tail))
            && head.generation <= self.catalog.meta.generation
    }

    /// Whether the file of the next segment holds one that is flushed.
    pub fn can_seal(&self) -> bool {
        self.sealed.len() < RING - 1
    }

    /// It goes on counting a flushed key until the change that supersedes it is flushed too.
    pub fn burden(&self) -> Burden {
        self.catalog.meta.burden.and(self.pending.burden)
    }

    /// How many items the next handle to open would have to file in their queues.
    pub fn unflushed_items(&self) -> u64 {
        self.pending.burden.items
    }

    /// No doubt is to be forgotten before this.
    pub fn next_forgetting(&self) -> Millis {
        self.pending.next_expiry().min(self.catalog.meta.next_forgetting.unwrap_or(NEVER))
    }

    /// Whether any key has left a mark.
    pub fn has_marks(&self) -> bool {
        self.catalog.meta.has_marks || self.segments().any(|segment| segment.has_marks)
    }

    pub fn snapshot(&self) -> Result<&Snapshot> {
        self.snapshot.as_deref().ok_or(Error::Internal("a replica was read without a snapshot"))
    }

    /// Newest first.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> + Clone {
        std::iter::once(&self.current).chain(self.sealed.iter().rev().map(|segment| &**segment))
    }

    pub fn find_recent(&self, hash: u64, name: NameRef<'_>) -> Option<Found<'_>> {
        self.segments().find_map(|segment| segment.find(hash, name)).map(Found::in_journal)
    }

    /// The key's latest change, if it is in memory. A sweep may have taken it since.
    pub fn find_cached(&self, hash: u64, name: NameRef<'_>) -> Option<Found<'_>> {
        let mut segments = self.segments().chain(self.retired.iter().rev().map(Arc::as_ref));
        segments.find_map(|segment| segment.find(hash, name)).map(Found::in_journal)
    }

    /// The key's record in the archive, which the journal may supersede.
    pub fn find_flushed(&self, hash: u64, name: NameRef<'_>) -> Result<Option<Found<'_>>> {
        Ok(self.index.find(self.snapshot()?, hash, name)?.map(Found::in_archive))
    }

    /// The key's record, whether or not it has expired.
    pub fn find(&self, hash: u64, name: NameRef<'_>) -> Result<Option<Found<'_>>> {
        let found = match self.find_recent(hash, name) {
            None => self.find_flushed(hash, name)?,
            recent => recent,
        };
        Ok(found.filter(|found| found.kind != Kind::Delete))
    }

    /// The record of every key that has this hash.
    pub fn find_all(&self, hash: u64) -> Result<Vec<Found<'_>>> {
        let recent = self.segments().flat_map(|segment| segment.with_hash(hash));
        let mut all: Vec<_> = recent.map(Found::in_journal).collect();
        self.index.search(self.snapshot()?, hash, |place, bytes| {
            all.push(Found::in_archive((place, bytes)));
            None::<()>
        })?;
        let mut latest: Vec<Found<'_>> = Vec::new();
        for found in all {
            // The index keeps only part of each hash.
            let has_hash = found.name().is_some_and(|name| self.identity.hash_of(name) == hash);
            if has_hash && !latest.iter().any(|newer| newer.name() == found.name()) {
                latest.push(found);
            }
        }
        latest.retain(|found| found.kind != Kind::Delete);
        Ok(latest)
    }

    /// The record of `class` that was written with this stamp, if it is still its key's latest.
    pub fn find_written(&self, class: u8, (hash, stamp): Locator) -> Result<Option<Found<'_>>> {
        let mut recent = self.segments().flat_map(|segment| segment.with_hash(hash));
        let place = Place::new(class, stamp);
        let found = match recent.find(|(change, _)| change.stamp == stamp) {
            Some(change) => Some(Found::in_journal(change)),
            None => self.snapshot()?.record(place)?.map(|bytes| Found::in_archive((place, bytes))),
        };
        Ok(found.filter(|found| {
            let latest = found.name().and_then(|name| self.find_recent(hash, name));
            latest.is_none_or(|latest| latest.stamp == stamp)
        }))
    }

    pub fn find_unsettled(&self, locator: Locator) -> Result<Option<Found<'_>>> {
        self.find_written(UNSETTLED, locator)
    }
}
