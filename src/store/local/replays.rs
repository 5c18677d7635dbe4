//! Answers from settled records, with no turn at the journal.
//!
//! Within its retention, only an erasure can change a settled record. So one look at the head is
//! trusted for a moment, and nobody hears of an erasure until that moment has passed.

use std::time::Duration;

use crossbeam::atomic::AtomicCell;

use super::files::{Files, Position};
use super::journal::Kind;
use super::log::{HEAD_TRUSTED_FOR, Log};
use super::replica::{Replica, Standing};
use crate::proto::{Action, Answer, Op, Record, Write, decide};

/// What the head said, when the replica was last seen to be up to date.
#[derive(Clone, Copy, Default)]
struct Look {
    /// By the disk's stopwatch.
    trusted_until: Duration,
    synced: Position,
}

#[derive(Default)]
pub struct Replays {
    last_look: AtomicCell<Look>,
}

impl Replays {
    pub fn peek(&self, log: &Log, op: &Op, may_block: bool) -> Option<Answer> {
        // Whoever erases a result does not know of read-only handles, and so does not wait for them.
        if !matches!(op.action, Action::Claim(..) | Action::Accept(..) | Action::Get)
            || log.storage.files.disk.is_read_only()
        {
            return None;
        }
        let (storage, name) = (&log.storage, op.name.view());
        let hash = storage.files.identity.hash_of(name);
        let replica = if may_block { log.replica() } else { log.try_replica()? };
        let found = match replica.find_cached(hash, name) {
            None if may_block => replica.find_flushed(hash, name).ok()??,
            cached => cached?,
        };
        if found.kind != Kind::Settled || !self.may_replay(&storage.files, &replica, found.position)
        {
            return None;
        }
        storage.demand.note_use();

        let (clock, then) = (&storage.config.options.clock, replica.time?);
        let (record, time) = match op.action {
            Action::Get => (Record::decode(found.bytes()), clock.extrapolate(then)?),
            _ => (Record::decode_brief(found.bytes()), clock.extrapolate_by_uptime(then)?),
        };
        // If it has expired or is correctable, another handle may have claimed it since the look.
        let is_fixed =
            |record: &Record<'_>| time.proven() < record.expires() && !record.correctable;
        let mut record = Some(record.ok().filter(is_fixed)?);
        let decision = decide(name, &mut record, op, &storage.facts(None, time).ok()?);
        matches!(decision.write, Write::Nothing).then_some(decision.answer.ok()?)
    }

    /// Whether the settled record at `position` is durable, and nobody has heard of its erasure.
    fn may_replay(&self, files: &Files, replica: &Replica, position: Position) -> bool {
        let (look, now) = (self.last_look.load(), files.disk.stopwatch());
        if now < look.trusted_until && position < look.synced && replica.standing != Standing::Stale
        {
            return true;
        }
        files.head.read().ok().filter(|&head| replica.has_seen(head)).is_some_and(|head| {
            self.last_look
                .store(Look { trusted_until: now + HEAD_TRUSTED_FOR, synced: head.synced });
            position < head.synced
        })
    }
}
