//! Puts operations through the state machine, and its decisions into the journal.

use super::session::Session;
use crate::error::{Error, Result};
use crate::proto::{
    Answer, Decision, Facts, Gate, Mark, NEVER, Name, NameRef, Op, Record, Selection, Ticket,
    Write, decide,
};
use crate::store::local::archive::{Summary, scope_hash};
use crate::store::local::journal::{Change, Kind, Replaces};
use crate::store::local::replica::{Found, Locator};
use crate::store::{Group, queue};

/// Decides a group's operations, whose names have these `hashes`, and builds their frame.
pub(super) fn group(
    session: &mut Session<'_>,
    group: &Group<'_>,
    hashes: &[u64],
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
    let answers = ops.map(|(op, hash)| session.execute(op, hash, gate)).collect();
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
        // Waiting would not help.
        if matches!(answer, Ok(Answer::Later))
            && let Some(error) = self.storage.demand.flush_error.lock().clone()
        {
            answer = Err(error);
        }
        answer
    }

    fn step_queue(&mut self, op: &Op, selection: Selection, gate: Gate) -> Result<Answer> {
        let steps = self.select(op, selection)?.into_iter().map(|locator| {
            let name = self.name_at(locator)?;
            // Scopes are queued by hash, and hashes collide.
            let answer = if name.view().scope() == op.name.view().scope() {
                self.step((name.view(), locator.0), op, gate)?
            } else {
                Answer::Nothing
            };
            Ok((name, answer))
        });
        queue::gather(selection, steps)
    }

    fn name_at(&self, locator: Locator) -> Result<Name> {
        Ok(Record::decode_brief(self.replica.find_unsettled(locator)?.bytes())?.name.to_owned())
    }

    fn select(&self, op: &Op, selection: Selection) -> Result<Vec<Locator>> {
        let scope = scope_hash(op.name.view().scope(), self.storage.journal.seed);
        let lives = |ticket: Ticket| self.storage.lives(ticket.owner);
        self.replica.pending.select(scope, selection, self.now(), lives)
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
                let summary = Summary::of(record, hash, body.len(), storage.journal.seed);
                let kind = if summary.is_some() { Kind::Unsettled } else { Kind::Settled };
                (kind, summary, record.expires(), None)
            }
        };
        drop(found);
        if let Some(mark) = mark
            && !self.leave_mark(name, mark, room)?
        {
            return Ok(None);
        }
        let stamp = self.next_stamp();
        let change = Change { kind, hash, stamp, replaces, body };

        let size = change.size() as u64 + summary.map_or(0, |summary| summary.reserve.into());
        let released = match replaces {
            Replaces::Unsettled { stamp } => self.replica.pending.reserve_of((hash, stamp)),
            _ => 0,
        };
        // A holder may use up the spare room, but nothing else does until it is asked twice.
        let spare = if room && released == 0 { self.storage.config.spare() } else { 0 };
        if room && !self.is_under_cap(growth, body.len())
            || !self.make_room(size + spare, released)?
        {
            return Ok(None);
        }
        self.push(&change, summary, expires)?;
        answer.map(Some)
    }

    fn mark_of(&self, name: NameRef<'_>) -> Result<Option<Mark>> {
        let name = name.mark_name();
        let Some(found) =
            self.replica.find(self.storage.files.identity.hash_of(name.view()), name.view())?
        else {
            return Ok(None);
        };
        Ok(Some(Mark::from_record(&Record::decode_brief(found.bytes())?)))
    }

    /// False unless there is room for the mark and for the deletion of `name` that follows it.
    fn leave_mark(&mut self, name: NameRef<'_>, mark: Mark, room: bool) -> Result<bool> {
        let (mark_name, mut body) = (name.mark_name(), Vec::new());
        mark.to_record(mark_name.view()).encode(&mut body);
        let hash = self.storage.files.identity.hash_of(mark_name.view());
        let found = self.replica.find(hash, mark_name.view())?;
        let replaces = found.map_or(Replaces::Nothing, |found| found.as_replaced());
        let stamp = self.next_stamp();
        let change = Change { kind: Kind::Settled, hash, stamp, replaces, body: &body };
        let size = change.size() + Change { body: name.as_bytes(), ..change }.size();
        let fits =
            self.make_room(size as u64 + if room { self.storage.config.spare() } else { 0 }, 0)?;
        if fits {
            self.push(&change, None, NEVER)?;
        }
        Ok(fits)
    }
}
