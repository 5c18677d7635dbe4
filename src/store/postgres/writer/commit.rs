//! Commits a group as one transaction.
//!
//! Most groups claim keys that are new and settle keys that this handle holds, so their rows can
//! be guessed. The group is decided on the guess, and one statement checks it and writes: a single
//! round trip, with no lock held across the network. A wrong guess brings back the true rows.
//! Groups that take from a queue, meet a mark, are very large, or lose a race lock their rows first.

use twox_hash::XxHash3_64;

use super::calls::{self, Guesses, Reply, Write};
use super::draft::{Draft, Numbers};
use super::memory::Memory;
use crate::error::{Error, Result};
use crate::proto::Answer;
use crate::store::postgres::client::{Connection, Fault, Query, only};
use crate::store::postgres::link::{Link, Moment, may_be_forgotten};
use crate::store::postgres::schema::{Change, Id, Refile, Rows, column, id_of, weight};
use crate::store::{Failure, Group};

/// One guess, and one more with what that brought back.
const GUESSES: usize = 2;
/// The most that one statement writes, unless a single row is more.
const STATEMENT_BYTES: u64 = 4 << 20;

type Answers = Vec<Result<Answer>>;

pub(super) fn commit(
    link: &Link,
    memory: &mut Memory,
    group: &Group<'_>,
) -> Result<Answers, Failure> {
    let keyed = group.ops.iter().filter(|op| op.selection().is_none());
    let mut ids: Vec<_> = keyed.map(|op| id_of(op.name.view())).collect();
    ids.sort_unstable();
    ids.dedup();
    let mut commit = Commit { link, memory, group, ids, started: Moment::now(), sent: None };
    link.retry(|connection| commit.run(connection))
        .map_err(|error| Failure { error, uncertain: commit.sent.is_some() })
}

struct Commit<'a> {
    link: &'a Link,
    memory: &'a mut Memory,
    group: &'a Group<'a>,
    ids: Vec<Id>,
    started: Moment,
    /// The draft of this group that may have been committed.
    sent: Option<Draft>,
}

/// What the server made of a draft.
enum Written {
    Committed(Answers),
    /// A guess was wrong, and this is the truth.
    Declined(Reply),
}

impl Commit<'_> {
    fn run(&mut self, connection: &mut Connection) -> Result<Answers, Fault> {
        if let Some(answers) = self.look_up_unanswered(connection)? {
            return Ok(answers);
        }
        if self.group.ops.iter().all(|op| op.selection().is_none()) {
            match self.by_guessing(connection) {
                Ok(Some(answers)) => return Ok(answers),
                Ok(None) | Err(Fault::Conflict) => {}
                Err(fault) => return Err(fault),
            }
        }
        self.under_locks(connection)
    }

    /// Reads back the row, and with it the tokens, of a commit whose reply was lost. This waits
    /// for a commit that is under way, and shuts out one that is still in the network.
    fn look_up_unanswered(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Option<Answers>, Fault> {
        let Some(sent_at) = self.memory.unanswered else {
            return Ok(None);
        };
        let look_up = Query::new(
            "INSERT INTO @.commits (owner, serial) VALUES ($1, $2)
            ON CONFLICT (owner, serial) DO UPDATE SET serial = excluded.serial RETURNING numbers",
        );
        let row =
            only(connection.transact(look_up.bind(self.link.owner).bind(self.memory.serial))?)?;
        let numbers: Option<Vec<i64>> = row.try_get(0)?;
        self.memory.unanswered = None;
        match (numbers, self.sent.take()) {
            (Some(numbers), Some(draft)) => self.conclude(draft, &numbers).map(Some),
            (None, Some(draft)) if may_be_forgotten(sent_at) => {
                self.sent = Some(draft);
                Err(Fault::Failed(Fault::lost("a commit's row may have been cleared").into()))
            }
            _ => Ok(None),
        }
    }

    fn by_guessing(&mut self, connection: &mut Connection) -> Result<Option<Answers>, Fault> {
        let link = self.link;
        let guess = |id: &Id| Some((id.clone(), self.memory.recall(id)?));
        let mut rows: Rows = self.ids.iter().filter_map(guess).collect();
        let mut unread = self.ids.clone();
        let mut now = link.time.now();
        for _ in 0..GUESSES {
            let draft = Draft::new(link, self.group, &rows, now, Numbers::StandIns);
            if unread.is_empty() && draft.is_read_only() {
                return Ok(Some(draft.answers));
            }
            let changes = draft.changes();
            if draft.is_void || weight(&changes) > STATEMENT_BYTES {
                break;
            }

            // Writing checks a row's version too, but fails noisily. That will do for a key that
            // this handle holds, which is seldom wrong.
            let version = |id: &Id| rows.get(id).map(|row| row.version);
            let guessed;
            (guessed, unread) = unread.into_iter().partition::<Vec<_>, _>(|id| {
                version(id).is_none() || !draft.written.contains_key(id)
            });
            let basis = Guesses {
                wall: link.time.skew().map(|skew| column(now).saturating_sub(skew)),
                rows: guessed.iter().map(|id| (id.as_slice(), version(id))).collect(),
                unmarked: &draft.unmarked,
            };
            let write =
                Write { guesses: basis, draws: draft.draws, ..self.next_write(&draft, &changes) };
            let (query, asked) = (write.query(link.ledger_id, connection), Moment::now());
            let said = connection.autocommit(query);
            match self.hear(draft, asked, said)? {
                Written::Committed(answers) => return Ok(Some(answers)),
                Written::Declined(mut truth) => {
                    now = link.time.hear(truth.wall, asked)?;
                    for id in &guessed {
                        rows.remove(id);
                        self.memory.forget(id);
                    }
                    rows.append(&mut truth.rows);
                }
            }
        }
        Ok(None)
    }

    fn under_locks(&mut self, connection: &mut Connection) -> Result<Answers, Fault> {
        let (link, asked) = (self.link, Moment::now());
        self.ids.iter().for_each(|id| self.memory.forget(id));
        let lock = calls::lock(link, &self.ids, self.group.ops, self.memory.met_spent);
        let Reply { rows, wall, numbers } = Reply::read(connection.begin(lock)?)?;
        let (now, mut numbers) = (link.time.hear(wall, asked)?, numbers.unwrap_or_default());
        let read = rows.values().map(|row| row.size() as u64).sum();
        if read > STATEMENT_BYTES {
            connection.allow_pause(read)?;
        }
        let mut draft = Draft::new(link, self.group, &rows, now, Numbers::Drawn(&numbers));
        // An item can be taken, given back and taken again within one group.
        while draft.is_void {
            let more = Query::new("SELECT @.draw($1)").bind(calls::count(numbers.len().max(1)));
            numbers.extend(only(connection.query(more)?)?.try_get::<_, Vec<i64>>(0)?);
            draft = Draft::new(link, self.group, &rows, now, Numbers::Drawn(&numbers));
        }
        self.memory.met_spent = draft.sets_aside;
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
        let mut write = self.next_write(&draft, &changes);
        while let Some((part, rest)) = split_statement(write.changes) {
            let part = Write { version: write.version, changes: part, ..Write::default() };
            connection.query(part.query(link.ledger_id, connection))?;
            write.changes = rest;
        }
        let (query, asked) = (write.query(link.ledger_id, connection), Moment::now());
        let said = connection.commit(Some(query));
        match self.hear(draft, asked, said)? {
            Written::Committed(answers) => Ok(answers),
            Written::Declined(_) => Err(Error::Internal("a locked row changed").into()),
        }
    }

    /// What the rows of the latest commit carry. It is never zero, which means absent.
    fn version(&self) -> i64 {
        let (serial, owner) = (self.memory.serial, self.link.owner.cast_unsigned());
        XxHash3_64::oneshot_with_seed(owner, &serial.to_le_bytes()).cast_signed() | 1
    }

    fn next_write<'d>(&mut self, draft: &'d Draft, changes: &'d [Change<'d>]) -> Write<'d> {
        self.memory.serial += 1;
        let commit = (self.link.owner, self.memory.serial, &draft.counters);
        let commit = (!draft.is_read_only()).then_some(commit);
        Write { version: self.version(), commit, changes, refiled: changes, ..Write::default() }
    }

    fn hear(
        &mut self,
        draft: Draft,
        asked: Moment,
        said: Result<Vec<tokio_postgres::Row>, Fault>,
    ) -> Result<Written, Fault> {
        match said.and_then(Reply::read) {
            Ok(Reply { numbers: Some(numbers), wall, .. }) => {
                // A step of the clock cannot undo a commit. The next statement meets it again.
                let heard = self.link.time.hear(wall, asked);
                if draft.is_read_only() {
                    heard?;
                }
                self.conclude(draft, &numbers).map(Written::Committed)
            }
            Ok(truth) => Ok(Written::Declined(truth)),
            Err(fault) => {
                if !fault.is_rollback() && !draft.is_read_only() {
                    self.memory.unanswered = Some(self.started);
                    self.sent = Some(draft);
                }
                Err(fault)
            }
        }
    }

    fn conclude(&mut self, mut draft: Draft, numbers: &[i64]) -> Result<Answers, Fault> {
        if !draft.is_read_only() {
            self.link.hear_of(self.memory.serial);
        }
        if let Err(error) = draft.fill(numbers) {
            self.sent = Some(draft);
            return Err(error.into());
        }
        let version = self.version();
        for (id, mut row) in draft.written {
            let hold = row.brief().and_then(|record| record.hold());
            if hold.is_some_and(|hold| self.link.owns(hold.ticket)) {
                (row.version, row.refile) = (version, Refile::No);
                self.memory.remember(id, row);
            } else {
                self.memory.forget(&id);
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
