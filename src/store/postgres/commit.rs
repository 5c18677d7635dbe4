//! Commits a group as one transaction.
//!
//! Most groups claim keys that are new and settle keys that this handle holds, so their rows can
//! be guessed. The group is decided on the guess, and one statement checks it and writes: a single
//! round trip, with no lock held across the network. A wrong guess brings back the true rows.
//! Groups that take from a queue, are very large, or lose a race lock their rows first.

use std::collections::BTreeSet;

use super::PostgresStore;
use super::calls::{self, Put, Reply};
use super::client::{Connection, Fault, Outcome, Query, only};
use super::draft::{Draft, Rows};
use super::lease::Moment;
use super::row::{Change, Id, id_of, weight};
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::proto::{Action, Answer};
use crate::store::{Failure, Group};

/// One guess, and one more with what that brought back.
const GUESSES: usize = 2;
/// The most that one statement writes, unless a single row is more.
const STATEMENT_BYTES: u64 = 4 << 20;

type Answers = Vec<Result<Answer>>;

impl PostgresStore {
    pub(super) fn commit(&self, group: &Group<'_>) -> Result<Answers, Failure> {
        if group.ops.is_empty() && group.tallies.is_empty() {
            return Ok(Vec::new());
        }
        let writer = &mut self.writer.lock();
        let outcome = self.save_outcomes(writer).and_then(|()| self.commit_group(writer, group));
        if outcome.is_err() {
            let settles = group
                .ops
                .iter()
                .filter(|op| matches!(op.action, Action::Settle(..) | Action::Fail(_)));
            writer.unsaved.extend(settles.cloned());
        }
        outcome
    }

    /// Gives outcomes that could not be saved one more try that reaches the server, before the
    /// driver's clean-up puts their keys in doubt.
    fn save_outcomes(&self, writer: &mut Writer) -> Result<(), Failure> {
        let ops = std::mem::take(&mut writer.unsaved);
        if ops.is_empty() {
            return Ok(());
        }
        match self.commit_group(writer, &Group { ops: &ops, ..Group::default() }) {
            Err(failure @ Failure { error: Error::Io(_), uncertain: false }) => {
                writer.unsaved = ops;
                Err(failure)
            }
            _ => Ok(()),
        }
    }

    fn commit_group(&self, writer: &mut Writer, group: &Group<'_>) -> Result<Answers, Failure> {
        let keyed = group.ops.iter().filter(|op| op.selection().is_none());
        let mut ids = BTreeSet::new();
        for op in keyed {
            ids.insert(id_of(op.name.view()));
            // The last two can leave a mark only when they free a key from format 1.
            if op.may_add_key()
                || matches!(op.action, Action::Expire | Action::Release | Action::DidNotHappen)
            {
                ids.insert(id_of(op.name.view().mark_name().view()));
            }
        }
        let mut commit = Commit {
            store: self,
            writer,
            group,
            ids: ids.into_iter().collect(),
            started: Moment::now(),
            sent: None,
        };
        self.retry(|connection| commit.attempt(connection))
            .map_err(|error| Failure { error, uncertain: commit.sent.is_some() })
    }
}

struct Commit<'a> {
    store: &'a PostgresStore,
    writer: &'a mut Writer,
    group: &'a Group<'a>,
    ids: Vec<Id>,
    started: Moment,
    /// The draft of this group that may have been committed.
    sent: Option<Draft>,
}

impl Commit<'_> {
    fn attempt(&mut self, connection: &mut Connection) -> Outcome<Answers> {
        if let Some(answers) = self.settle_unanswered(connection)? {
            return Ok(answers);
        }
        // Others would find a new claim in doubt if it came under a lease that had run out.
        self.store.renew_if_overdue(connection)?;
        if self.group.ops.iter().all(|op| op.selection().is_none()) {
            match self.by_guessing(connection) {
                Ok(Some(answers)) => return Ok(answers),
                Ok(None) | Err(Fault::Conflict) => {}
                Err(fault) => return Err(fault),
            }
        }
        self.under_locks(connection)
    }

    /// Reads back the receipt, and with it the tokens, of a commit whose reply was lost. This
    /// waits for a commit that is under way, and shuts out one that is still in the network.
    fn settle_unanswered(&mut self, connection: &mut Connection) -> Outcome<Option<Answers>> {
        let Some((serial, sent_at)) = self.writer.unanswered else {
            return Ok(None);
        };
        let receipt = Query::new(
            "INSERT INTO @.receipts (owner, serial) VALUES ($1, $2)
            ON CONFLICT (owner, serial) DO UPDATE SET serial = excluded.serial RETURNING numbers",
        );
        let receipt = only(connection.transact(receipt.bind(self.store.owner).bind(serial))?)?;
        let numbers: Option<Vec<i64>> = receipt.try_get(0)?;
        self.writer.unanswered = None;
        match (numbers, self.sent.take()) {
            (Some(numbers), Some(draft)) => self.conclude(draft, serial, &numbers).map(Some),
            (None, Some(draft)) if sent_at.may_be_forgotten() => {
                self.sent = Some(draft);
                Err(Fault::Failed(Fault::lost("a commit's receipt may have been cleared").into()))
            }
            _ => Ok(None),
        }
    }

    fn by_guessing(&mut self, connection: &mut Connection) -> Outcome<Option<Answers>> {
        let store = self.store;
        let guess = |id: &Id| Some((id.clone(), self.writer.recall(id)?));
        let mut rows: Rows = self.ids.iter().filter_map(guess).collect();
        let mut unread = self.ids.clone();
        let mut now = store.time.now();
        for _ in 0..GUESSES {
            let draft = Draft::new(store, self.group, &rows, now, None);
            if unread.is_empty() && draft.is_read_only() {
                return Ok(Some(draft.answers));
            }
            let changes = draft.changes();
            if draft.needs_numbers || weight(&changes) > STATEMENT_BYTES {
                break;
            }

            // Writing checks a row's version too, but fails noisily. That will do for a key that
            // this handle holds, which is seldom wrong.
            let version = |id: &Id| rows.get(id).map_or(0, |row| row.version);
            let guessed;
            (guessed, unread) = unread
                .into_iter()
                .partition::<Vec<_>, _>(|id| version(id) == 0 || !draft.written.contains_key(id));
            let put = Put {
                guessed_time: store.time.to_check(now),
                guesses: guessed.iter().map(|id| (id.as_slice(), version(id))).collect(),
                draws: draft.draws,
                ..self.next_put(&draft, &changes)
            };
            let outcome = connection.query(put.query(store.ledger_id, connection));
            match self.hear(draft, outcome)? {
                Ok(answers) => return Ok(Some(answers)),
                Err(mut truth) => {
                    for id in &guessed {
                        rows.remove(id);
                        self.writer.forget(id);
                    }
                    rows.append(&mut truth.rows);
                    now = truth.now;
                }
            }
        }
        Ok(None)
    }

    fn under_locks(&mut self, connection: &mut Connection) -> Outcome<Answers> {
        let store = self.store;
        self.ids.iter().for_each(|id| self.writer.forget(id));
        let lock = calls::lock(store.owner, &store.time, &self.ids, self.group.ops);
        let Reply { rows, now, numbers } = Reply::read(connection.begin(lock)?, &store.time)?;
        let mut numbers = numbers.unwrap_or_default();
        let read = rows.values().map(|row| row.size() as u64).sum();
        if read > STATEMENT_BYTES {
            connection.allow_pause(read)?;
        }
        let mut draft = Draft::new(store, self.group, &rows, now, Some(&numbers));
        // An item can be taken, given back and taken again within one group.
        while draft.needs_numbers {
            let more = Query::new("SELECT @.draw($1)").bind(calls::count(numbers.len().max(1)));
            numbers.extend(only(connection.query(more)?)?.try_get::<_, Vec<i64>>(0)?);
            draft = Draft::new(store, self.group, &rows, now, Some(&numbers));
        }
        for (id, row) in rows.into_iter().filter(|(_, row)| row.is_absent()) {
            // This deletes the row that stood in for an absent key.
            draft.written.entry(id).or_insert(row);
        }
        if draft.is_read_only() {
            connection.commit(None)?;
            return Ok(draft.answers);
        }

        let changes = draft.changes();
        if weight(&changes) > STATEMENT_BYTES / 8 {
            connection.allow_pause(weight(&changes))?;
        }
        let mut put = self.next_put(&draft, &changes);
        while let Some((part, rest)) = split_statement(put.changes) {
            let part = Put { version: put.version, changes: part, ..Put::default() };
            connection.query(part.query(store.ledger_id, connection))?;
            put.changes = rest;
        }
        let outcome = connection.commit(Some(put.query(store.ledger_id, connection)));
        Ok(self.hear(draft, outcome)?.map_err(|_| Error::Internal("a locked row changed"))?)
    }

    fn next_put<'d>(&mut self, draft: &'d Draft, changes: &'d [Change<'d>]) -> Put<'d> {
        self.writer.serial += 1;
        let (owner, serial) = (self.store.owner, self.writer.serial);
        Put {
            version: self.store.version(serial),
            receipt: (!draft.is_read_only()).then_some((owner, serial, &draft.counters)),
            changes,
            ..Put::default()
        }
    }

    /// The answers if the draft was committed, and the true rows if its guesses were wrong.
    fn hear(
        &mut self,
        draft: Draft,
        outcome: Outcome<Vec<tokio_postgres::Row>>,
    ) -> Outcome<Result<Answers, Reply>> {
        let serial = self.writer.serial;
        match outcome.and_then(|rows| Reply::read(rows, &self.store.time)) {
            Ok(Reply { numbers: Some(numbers), .. }) => {
                self.conclude(draft, serial, &numbers).map(Ok)
            }
            Ok(truth) => Ok(Err(truth)),
            Err(fault) => {
                if !fault.is_rollback() && !draft.is_read_only() {
                    self.writer.unanswered = Some((serial, self.started));
                    self.sent = Some(draft);
                }
                Err(fault)
            }
        }
    }

    fn conclude(&mut self, mut draft: Draft, serial: i64, numbers: &[i64]) -> Outcome<Answers> {
        if !draft.is_read_only() {
            self.store.lease.hear_of(serial);
        }
        if let Err(error) = draft.fill(numbers) {
            self.sent = Some(draft);
            return Err(error.into());
        }
        for (id, row) in draft.written {
            let hold = row.brief().and_then(|record| record.hold());
            if hold.is_some_and(|hold| self.store.owns(hold.ticket)) {
                self.writer.remember(id, row.replacing(self.store.version(serial)));
            } else {
                self.writer.forget(&id);
            }
        }
        Ok(draft.answers)
    }
}

/// The changes that fill one statement, and the rest; `None` if one statement takes them all.
fn split_statement<'a, 'c>(
    changes: &'c [Change<'a>],
) -> Option<(&'c [Change<'a>], &'c [Change<'a>])> {
    let mut total = 0;
    let last = changes.iter().position(|change| {
        total += weight(std::slice::from_ref(change));
        total >= STATEMENT_BYTES
    })?;
    Some(changes.split_at(last + 1)).filter(|(_, rest)| !rest.is_empty())
}
