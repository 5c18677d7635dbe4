//! Puts operations through the state machine, and its decisions into the journal.

use std::sync::Arc;

use super::session::Session;
use crate::disk::Whereabouts;
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Decision, Facts, Gate, Growth, Malformed, Mark, Millis, NEVER, Name, NameRef,
    Op, Record, Selection, Ticket, Write, decide,
};
use crate::store::local::archive::Summary;
use crate::store::local::journal::{Change, Kind, Replaces};
use crate::store::local::replica::{Candidates, Found, Locator};
use crate::store::local::weight::unsettled_weight;
use crate::store::{Group, queue};

/// Decides a group's operations, whose names have these `hashes`, and builds their frame.
pub(super) fn group(
    session: &mut Session<'_>,
    group: &Group<'_>,
    hashes: &[u64],
    whereabouts: Whereabouts,
) -> Vec<Result<Answer>> {
    let (storage, replica) = (session.storage, &session.replica);
    let gate = if group.draining {
        Gate::Draining
    } else if replica.current.len() >= storage.config.segment_size && !replica.can_seal() {
        storage.demand.wake();
        Gate::Backlogged
    } else {
        Gate::Open
    };
    let ops = group.ops.iter().zip(hashes.iter().copied());
    replica.index.prefetch(ops.clone().filter(|(op, _)| op.may_add_key()).map(|(_, hash)| hash));
    // Another ledger may be at the path by now. Work that is under way is still recorded in this one.
    let is_refused =
        |op: &Op| op.acquires() || op.may_add_key() || matches!(op.action, Action::Expire);
    let answers = ops.map(|(op, hash)| match whereabouts {
        Whereabouts::Moved if is_refused(op) => Err(storage.files.moved()),
        _ => session.execute(op, hash, gate),
    });
    let answers = answers.collect();
    for (scope, counters) in group.tallies {
        // A failure that matters to the frame shows when the session finishes.
        let _ = session.push_tally(scope.as_bytes(), *counters);
    }
    answers
}

impl Session<'_> {
    fn execute(&mut self, op: &Op, hash: u64, gate: Gate) -> Result<Answer> {
        let mut answer = match op.selection() {
            None => self.step((op.name.view(), hash), op, gate),
            Some(selection) => self.step_queue(op, selection, gate),
        };
        if let (Err(Error::Full), Some(Selection::Due { doubts, nested, .. })) =
            (&answer, op.selection())
        {
            answer = self.take_on_full_disk(op, Selection::Due { limit: 1, doubts, nested }, gate);
        }
        // Waiting would not help.
        if matches!(answer, Ok(Answer::Later))
            && let Some(error) = self.storage.demand.flush_error.lock().clone()
        {
            answer = Err(error);
        }
        answer
    }

    /// Taking items is how a ledger that is full of them gets its room back, so it must not fail.
    fn take_on_full_disk(&mut self, op: &Op, one_item: Selection, gate: Gate) -> Result<Answer> {
        if self.replica.current.has_changes() && !self.could_not_seal {
            // The next group starts a new segment, in space that the journal already has.
            return Ok(Answer::Later);
        }
        let mut candidates =
            Candidates::new(&self.replica, op.name.view().scope(), one_item, self.now());
        let Some((_, first)) = self.next_item(&mut candidates, op, one_item)? else {
            return Err(Error::Full);
        };
        // The item is written again, and as much is kept back for its holder.
        let size = self.replica.find_unsettled(first)?.map_or(0, |found| found.bytes().len());
        let size = 2 * size as u64 + 4096;
        match self.draw_on_reserve(size + self.storage.config.spare()) {
            // A flush has borrowed the ballast.
            Err(Error::Busy) => Ok(Answer::Later),
            drawn => drawn.and_then(|_| self.step_queue(op, one_item, gate)),
        }
    }

    /// Deletes up to `limit` of the doubts that were to be forgotten by `now`, and counts them.
    pub fn forget_doubts(&mut self, now: Millis, limit: usize) -> Result<u64> {
        let mut forgotten = 0;
        for locator in self.replica.forgotten(now, limit)? {
            let Some(found) = self.replica.find_unsettled(locator)? else { continue };
            let (name, ticket) = (found.name().ok_or(Malformed)?.to_owned(), Ticket::default());
            let op = Op {
                name,
                ticket,
                action: Action::Sweep,
                policy: Arc::default(),
                examine_after: 0,
            };
            match self.step((op.name.view(), locator.0), &op, Gate::Open) {
                Err(Error::Full) => break,
                answer => forgotten += u64::from(matches!(answer?, Answer::Done)),
            }
        }
        // The archive goes on telling of a doubt until the change that ended it is flushed.
        let current = &mut self.replica.current;
        if current.has_changes() {
            current.garbage_at = current.garbage_at.min(now);
        }
        Ok(forgotten)
    }

    fn step_queue(&mut self, op: &Op, selection: Selection, gate: Gate) -> Result<Answer> {
        let mut candidates =
            Candidates::new(&self.replica, op.name.view().scope(), selection, self.now());
        let steps = std::iter::from_fn(|| {
            let item = self.next_item(&mut candidates, op, selection).transpose()?;
            Some(item.and_then(|(name, (hash, _))| {
                self.step((name.view(), hash), op, gate).map(|answer| (name, answer))
            }))
        });
        queue::gather(selection, steps)
    }

    /// The next item that an operation on a queue applies to.
    fn next_item(
        &self,
        candidates: &mut Candidates,
        op: &Op,
        selection: Selection,
    ) -> Result<Option<(Name, Locator)>> {
        let lives = |owner| self.storage.lives(owner);
        while let Some(locator) = candidates.next(&self.replica, lives)? {
            let Some(found) = self.replica.find_unsettled(locator)? else { continue };
            let record = Record::decode_brief(found.bytes())?;
            // Lists are known by hashes, which can collide, and holders only by their owners.
            if let Some(place) = record.queue_place()
                && selection.covers(op.name.view().scope(), record.name.scope())
                && selection.selects(place, self.now(), |holder| lives(holder.owner))?
            {
                return Ok(Some((record.name.to_owned(), locator)));
            }
        }
        Ok(None)
    }

    /// Decides once as if there were room, and again if there is not.
    fn step(&mut self, key: (NameRef<'_>, u64), op: &Op, gate: Gate) -> Result<Answer> {
        let mut body = std::mem::take(&mut self.writer.scratch);
        let mut answer = self.try_step(key, op, gate, true, &mut body);
        if matches!(answer, Ok(None)) {
            self.storage.demand.note_lack_of_room();
            answer = self.try_step(key, op, gate, false, &mut body);
        }
        body.clear();
        body.shrink_to(64 << 10);
        self.writer.scratch = body;
        answer?.ok_or(Error::Full)
    }

    /// `None` if the decision does not fit.
    fn try_step(
        &mut self,
        (name, hash): (NameRef<'_>, u64),
        op: &Op,
        gate: Gate,
        room: bool,
        body: &mut Vec<u8>,
    ) -> Result<Option<Answer>> {
        let storage = self.storage;
        let found = self.replica.find(hash, name)?;
        let replaces = found.as_ref().map_or(Replaces::Nothing, Found::as_replaced);
        let mut stored = found.as_ref().map(|found| Record::decode(found.bytes())).transpose()?;
        let mark = if stored.is_none() && op.may_add_key() { self.mark_of(name)? } else { None };
        let token = self.next_stamp();
        let facts = Facts { token, mark, gate, room, ..storage.facts(stored.as_ref(), self.time)? };
        let Decision { write, growth, answer } = decide(name, &mut stored, op, &facts);

        body.clear();
        let (kind, summary, expires, mark) = match write {
            Write::Nothing => return answer.map(Some),
            Write::Delete(mark) => {
                body.extend_from_slice(name.as_bytes());
                (Kind::Delete, None, NEVER, mark)
            }
            Write::Put(record) => {
                record.encode(body);
                let summary = Summary::of(record, body.len());
                let kind = if summary.is_some() { Kind::Unsettled } else { Kind::Settled };
                (kind, summary, record.expires(), None)
            }
        };
        drop(found);
        let change = Change { kind, hash, stamp: self.next_stamp(), replaces, body };
        if let Some(mark) = mark {
            return self.delete_and_mark(name, change, mark, room)?.then_some(answer).transpose();
        }

        let size = change.size() as u64 + summary.map_or(0, |summary| summary.reserve.into());
        let released = match replaces {
            Replaces::Unsettled { stamp } => self.replica.pending.reserve_of((hash, stamp)),
            _ => 0,
        };
        // A holder may use up the spare room, but nothing else does until it is asked twice.
        let spare = if room && released == 0 { self.storage.config.spare() } else { 0 };
        // A key that nobody holds adds to the reserve in each of the ways that it is counted.
        let unheld = summary
            .filter(|summary| summary.reserve == 0)
            .map_or(0, |_| 4 * unsettled_weight(body.len()));
        if room && !self.is_under_cap(growth, body.len())?
            || growth == Growth::NewKey && !self.make_reserve(unheld)?
            || !self.make_room(size + spare, released)?
        {
            return Ok(None);
        }
        self.push(&change, summary, expires)?;
        answer.map(Some)
    }

    fn mark_of(&self, name: NameRef<'_>) -> Result<Option<Mark>> {
        if !self.replica.has_marks() {
            return Ok(None);
        }
        let name = name.mark_name();
        let Some(found) =
            self.replica.find(self.storage.files.identity.hash_of(name.view()), name.view())?
        else {
            return Ok(None);
        };
        Ok(Some(Mark::from_record(&Record::decode_brief(found.bytes())?)))
    }

    /// Writes both or neither, since a mark alone would change the key's next downstream key.
    fn delete_and_mark(
        &mut self,
        name: NameRef<'_>,
        deletion: Change<'_>,
        mark: Mark,
        room: bool,
    ) -> Result<bool> {
        let (mark_name, mut body) = (name.mark_name(), Vec::new());
        mark.to_record(mark_name.view()).encode(&mut body);
        let hash = self.storage.files.identity.hash_of(mark_name.view());
        let found = self.replica.find(hash, mark_name.view())?;
        let replaces = found.map_or(Replaces::Nothing, |found| found.as_replaced());
        let stamp = self.next_stamp();
        let change = Change { kind: Kind::Settled, hash, stamp, replaces, body: &body };
        let size = change.size() + deletion.size();
        let fits =
            self.make_room(size as u64 + if room { self.storage.config.spare() } else { 0 }, 0)?;
        if fits {
            self.push(&change, None, NEVER)?;
            self.push(&Change { stamp: self.next_stamp(), ..deletion }, None, NEVER)?;
        }
        Ok(fits)
    }
}
