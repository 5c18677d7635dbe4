//! Answers from settled records, with no turn at the journal.
//!
//! Within its retention, only an erasure can change a settled record. So one look at the head is
//! trusted for a short lease, and nothing follows an erasure until every lease has run out.

use std::time::Duration;

use super::LocalStore;
use super::journal::{Kind, Position};
use super::replica::Replica;
use super::session::Session;
use crate::proto::{Action, Answer, Op, Record, Write, decide};

const LEASE: Duration = Duration::from_micros(200);

/// What the head said, when the replica was last seen to be up to date.
#[derive(Clone, Copy, Default)]
pub(super) struct Lease {
    /// By the disk's stopwatch.
    ends: Duration,
    synced: Position,
}

impl LocalStore {
    pub(super) fn replay(&self, op: &Op, may_block: bool) -> Option<Answer> {
        if !matches!(op.action, Action::Claim(..) | Action::Accept(..) | Action::Get) {
            return None;
        }
        let name = op.name.view();
        let hash = self.hash(name);
        let replica = if may_block { self.replica.read() } else { self.replica.try_read()? };
        let found = match replica.find_cached(hash, name) {
            None if may_block => replica.find_flushed(hash, name).ok()??,
            cached => cached?,
        };
        if found.kind != Kind::Settled || !self.may_replay(&replica, found.position) {
            return None;
        }
        self.touch();

        let record = match op.action {
            Action::Get => Record::decode(found.bytes()),
            _ => Record::decode_brief(found.bytes()),
        };
        let now = self.config.options.clock.now(replica.anchor?);
        // If it has expired or is correctable, another handle may have claimed it within the lease.
        let is_fixed = |record: &Record<'_>| now < record.expires() && !record.correctable;
        let mut record = Some(record.ok().filter(is_fixed)?);
        let decision = decide(name, &mut record, op, &self.facts(None, now).ok()?);
        matches!(decision.write, Write::Nothing).then_some(decision.answer.ok()?)
    }

    /// Whether the settled record at `position` is durable, and nobody has heard of its erasure.
    fn may_replay(&self, replica: &Replica, position: Position) -> bool {
        let (lease, now) = (self.lease.load(), self.disk.stopwatch());
        if now < lease.ends && position < lease.synced && replica.epoch != 0 {
            return true;
        }
        self.head.read().ok().filter(|&news| replica.is_current(news)).is_some_and(|news| {
            self.lease.store(Lease { ends: now + LEASE, synced: news.synced });
            position < news.synced
        })
    }
}

impl Session<'_> {
    /// Called with the tail published, so that no lease can be renewed without the append lock.
    /// Whoever reads an erasure waits too, since its writer may have died waiting.
    pub(super) fn outlast_leases(&mut self) {
        if std::mem::take(&mut self.replica.has_erasure)
            && self.store.head.has_owners().unwrap_or(true)
        {
            self.store.disk.sleep(LEASE);
        }
    }
}
