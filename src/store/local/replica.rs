//! One handle's copy of the ledger: the unflushed segments over a snapshot of the archive.

use std::collections::VecDeque;
use std::sync::Arc;

use super::archive::{self, Catalog, Snapshot};
use super::found::Found;
use super::head::{News, Tail};
use super::index::Index;
use super::journal::{self, Change, Header, Journal, Kind, Position, RING, Replaces, Segment};
use super::pending::{Locator, Pending, Summary};
use crate::error::{Error, Result};
use crate::proto::{Anchor, Malformed, Millis, NEVER, NameRef, Record};

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::damaged("records", "a record passes its checksum but does not decode")
    }
}

#[derive(Clone, Default)]
pub(super) struct Replica {
    /// Zero while the replica cannot be trusted, which makes the next session rebuild it.
    pub epoch: u64,
    /// What ledger time counts from, once a session has told the time.
    pub anchor: Option<Anchor>,
    pub current: Segment,
    /// Sealed and not yet flushed, oldest first.
    pub sealed: VecDeque<Arc<Segment>>,
    /// Those flushed last, oldest first and with no gap. While the ledger is in use they answer
    /// replays, since most retries come soon, and then leave their memory to a new segment.
    pub retired: VecDeque<Arc<Segment>>,
    pub pending: Pending,
    /// A settled record was deleted, and other handles may still be replaying it.
    pub has_erasure: bool,
    pub catalog: Arc<Catalog>,
    /// Dropped when idle, since it keeps redb from reusing pages.
    pub snapshot: Option<Arc<Snapshot>>,
    pub index: Arc<Index>,
}

impl Replica {
    /// Reads a replica from the files. Also gives how far its frames say that they were synced.
    pub(super) fn load(
        journal: &Journal,
        snapshot: Arc<Snapshot>,
        news: News,
    ) -> Result<(Self, Position)> {
        let catalog = snapshot.catalog.clone();
        let meta = &catalog.meta;
        let header = |number| {
            let missing = || {
                Error::damaged(
                    journal::file_name(number),
                    format!("it does not hold segment {number}"),
                )
            };
            journal.header(number)?.ok_or_else(missing)
        };
        let mut replica = Self {
            current: Segment::new(header(meta.flushed + 1)?, meta.anchor, meta.next_stamp),
            pending: snapshot.pending()?,
            catalog: catalog.clone(),
            snapshot: Some(snapshot),
            ..Self::default()
        };
        let mut synced = news.synced;
        loop {
            let (segment, offset) = (replica.current.number, replica.read_on(journal, None)?);
            if offset > 0 {
                synced = synced.max(Position { segment, offset });
            }
            if !replica.current.is_sealed {
                break;
            }
            replica.advance(header(segment + 1)?, 0);
        }
        let end = replica.current.end();
        if end < synced {
            let detail = format!("it ends at byte {}, before frames that were synced", end.offset);
            return Err(Error::damaged(journal::file_name(end.segment), detail));
        }
        Ok((replica, synced))
    }

    /// Applies what other handles wrote. False if that cannot be done from the journal alone.
    pub(super) fn follow(
        &mut self,
        journal: &Journal,
        tail: Position,
        usual_size: u64,
    ) -> Result<bool> {
        while self.current.number < tail.segment {
            let number = self.current.number;
            let (Some(_), Some(next)) = (journal.header(number)?, journal.header(number + 1)?)
            else {
                return Ok(false);
            };
            self.read_on(journal, None)?;
            if !self.current.is_sealed {
                return Ok(false);
            }
            self.advance(next, usual_size);
        }
        if self.current.end() < tail {
            self.read_on(journal, Some(tail.offset))?;
        }
        Ok(self.current.end() == tail)
    }

    fn read_on(&mut self, journal: &Journal, until: Option<u64>) -> Result<u64> {
        let frames = journal.read_on(&mut self.current, until)?;
        for mut body in frames.bodies {
            while !body.is_empty() {
                let change =
                    self.current.change(body.start).filter(|change| change.size() <= body.len());
                let change = change.ok_or(Malformed)?;
                let (summary, expires) = match change.kind {
                    Kind::Settled | Kind::Unsettled => {
                        let record = Record::decode_brief(change.body)?;
                        let summary =
                            Summary::of(&record, change.hash, change.body.len(), journal.seed);
                        (summary, record.expires())
                    }
                    Kind::Delete | Kind::Tally => (None, NEVER),
                };
                let at = body.start;
                body.start += change.size();
                self.file(at, summary, expires)?;
            }
        }
        Ok(frames.synced)
    }

    /// Enters the change at offset `at` of the current segment.
    pub(super) fn file(
        &mut self,
        at: usize,
        summary: Option<Summary>,
        expires: Millis,
    ) -> Result<()> {
        let Change { kind, hash, stamp, replaces, .. } =
            self.current.change(at).ok_or(Malformed)?;
        self.has_erasure |= kind == Kind::Delete && replaces == Replaces::Settled;
        if let Replaces::Unsettled { stamp } = replaces {
            let lost =
                || Error::damaged(archive::FILE, "it lacks a record that the journal supersedes");
            self.pending.remove((hash, stamp)).ok_or_else(lost)?;
        }
        if let Some(summary) = summary {
            self.pending.insert(stamp, summary);
        }
        Ok(self.current.file(at, expires).ok_or(Malformed)?)
    }

    pub(super) fn advance(&mut self, header: Header, usual_size: u64) {
        let mut next = Segment::new(header, self.current.anchor, self.current.next_stamp);
        if self.retired.iter().any(|segment| segment.len() > 2 * usual_size) {
            self.retired.clear();
        }
        if self.retired.len() + self.sealed.len() >= RING - 1
            && let Some(oldest) = self.retired.pop_front().and_then(Arc::into_inner)
        {
            next.reuse(oldest);
        }
        let sealed = std::mem::replace(&mut self.current, next);
        self.sealed.push_back(Arc::new(sealed));
    }

    /// Moves on to a newer snapshot. The replica has seen every segment that it holds.
    pub(super) fn adopt(&mut self, snapshot: Arc<Snapshot>) -> Result<()> {
        let flushed = snapshot.catalog.meta.flushed;
        if snapshot.catalog.meta.generation < self.catalog.meta.generation
            || flushed >= self.current.number
        {
            return Err(Error::damaged(archive::FILE, "it is out of step with the journal"));
        }
        let count = self.sealed.partition_point(|segment| segment.number <= flushed);
        self.retired.extend(self.sealed.drain(..count));
        self.retired.drain(..self.retired.len().saturating_sub(RING - 1));
        self.catalog = snapshot.catalog.clone();
        self.snapshot = Some(snapshot);
        Ok(())
    }

    pub(super) fn tail(&self) -> Tail {
        Tail { epoch: self.epoch, position: self.current.end() }
    }

    pub(super) fn is_current(&self, news: News) -> bool {
        news.tail == Some(self.tail()) && news.generation <= self.catalog.meta.generation
    }

    /// Whether the file of the next segment holds one that is flushed.
    pub(super) fn can_rotate(&self) -> bool {
        self.sealed.len() < RING - 1
    }

    pub(super) fn snapshot(&self) -> Result<&Snapshot> {
        self.snapshot.as_deref().ok_or(Error::Internal("a replica was read without a snapshot"))
    }

    /// Newest first.
    pub(super) fn segments(&self) -> impl Iterator<Item = &Segment> + Clone {
        std::iter::once(&self.current).chain(self.sealed.iter().rev().map(|segment| &**segment))
    }

    pub(super) fn find_recent(&self, hash: u64, name: NameRef<'_>) -> Option<Found<'_>> {
        self.segments().find_map(|segment| segment.find(hash, name)).map(Found::in_journal)
    }

    /// The key's latest change, if it is in memory. A sweep may have taken it since.
    pub(super) fn find_cached(&self, hash: u64, name: NameRef<'_>) -> Option<Found<'_>> {
        let mut segments = self.segments().chain(self.retired.iter().rev().map(Arc::as_ref));
        segments.find_map(|segment| segment.find(hash, name)).map(Found::in_journal)
    }

    /// The key's record in the archive, which the journal may supersede.
    pub(super) fn find_flushed(&self, hash: u64, name: NameRef<'_>) -> Result<Option<Found<'_>>> {
        Ok(self.flushed(hash, 0)?.into_iter().find(|found| found.name() == Some(name)))
    }

    /// The key's record, whether or not it has expired.
    pub(super) fn find(&self, hash: u64, name: NameRef<'_>) -> Result<Option<Found<'_>>> {
        let found = match self.find_recent(hash, name) {
            None => self.find_flushed(hash, name)?,
            recent => recent,
        };
        Ok(found.filter(|found| found.kind != Kind::Delete))
    }

    /// The record of every key that has this hash, but maybe not those settled before `stamp`.
    pub(super) fn find_all(&self, hash: u64, stamp: u64) -> Result<Vec<Found<'_>>> {
        let recent =
            self.segments().flat_map(|segment| segment.with_hash(hash)).map(Found::in_journal);
        let mut latest: Vec<Found<'_>> = Vec::new();
        for found in recent.chain(self.flushed(hash, stamp)?) {
            if !latest.iter().any(|newer| newer.name() == found.name()) {
                latest.push(found);
            }
        }
        latest.retain(|found| found.kind != Kind::Delete);
        Ok(latest)
    }

    pub(super) fn find_unsettled(&self, (hash, stamp): Locator) -> Result<Found<'_>> {
        let mut recent = self.segments().flat_map(|segment| segment.with_hash(hash));
        Ok(match recent.find(|(change, _)| change.stamp == stamp) {
            Some(change) => Found::in_journal(change),
            None => Found::in_archive(Kind::Unsettled, stamp, self.snapshot()?.unsettled(stamp)?),
        })
    }

    /// The archive's records with this hash. The journal may supersede the settled ones.
    fn flushed(&self, hash: u64, settled_from: u64) -> Result<Vec<Found<'_>>> {
        let snapshot = self.snapshot()?;
        let mut found = Vec::new();
        for stamp in self.pending.stamps(hash).filter(|&stamp| stamp < self.catalog.meta.next_stamp)
        {
            found.push(Found::in_archive(Kind::Unsettled, stamp, snapshot.unsettled(stamp)?));
        }
        // Asking the index loads a shard of it, and a listing would load them all.
        if self.catalog.meta.next_stamp <= settled_from {
            return Ok(found);
        }
        for place in self.index.places(hash, snapshot)? {
            if let Some((stamp, bytes)) = snapshot.settled(place)? {
                found.push(Found::in_archive(Kind::Settled, stamp, bytes));
            }
        }
        Ok(found)
    }
}
