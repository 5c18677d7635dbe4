//! Puts a group through the state machine, over rows that were read or guessed. No I/O.

use crate::error::{Error, Result};
use crate::proto::{
    Answer, Decision, Facts, Gate, Growth, Mark, Millis, Name, NameRef, Op, Record, Selection,
    Write, decide,
};
use crate::store::postgres::link::Link;
use crate::store::postgres::schema::{Change, Id, Refile, Row, Rows, id_of};
use crate::store::{Counters, Group, ScopeCounters, queue};

/// Where a draft gets its tokens and places.
#[derive(Clone, Copy)]
pub(super) enum Numbers<'a> {
    /// The rows are guessed, and -1, -2 and so on stand in for numbers that the write will draw.
    StandIns,
    /// The rows are locked, and these were drawn afterwards.
    Drawn(&'a [i64]),
}

/// What a group comes to, if its rows are what they were taken to be.
#[derive(Default)]
pub(super) struct Draft {
    pub answers: Vec<Result<Answer>>,
    pub written: Rows,
    pub counters: ScopeCounters,
    /// How many numbers it uses, for tokens and places.
    pub draws: usize,
    /// The ids of the marks that it took not to exist.
    pub unmarked: Vec<Id>,
    /// Whether a take found doubts that cannot be retried.
    pub sets_aside: bool,
    /// Whether it is of no use: its numbers ran out, or it needs its rows to be locked.
    pub is_void: bool,
}

impl Draft {
    pub(super) fn new(
        link: &Link,
        group: &Group<'_>,
        stored: &Rows,
        now: Millis,
        numbers: Numbers<'_>,
    ) -> Self {
        let mut draft = Self::default();
        let gate = if group.draining { Gate::Draining } else { Gate::Open };
        let mut drafter = Drafter { draft: &mut draft, link, stored, now, gate, numbers };
        let answers = group.ops.iter().map(|op| match op.selection() {
            None => drafter.step(op.name.view(), op),
            Some(selection) => drafter.step_queue(op, selection),
        });
        draft.answers = answers.collect();
        for (scope, counters) in group.tallies {
            draft.counters.add(scope.as_bytes(), *counters);
        }
        draft.counters.0.retain(|_, counters| *counters != Counters::default());
        draft
    }

    /// In the order of their ids, which is the order that they are locked in.
    pub(super) fn changes(&self) -> Vec<Change<'_>> {
        self.written.iter().map(|(id, row)| (id.as_slice(), row)).collect()
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.written.is_empty() && self.counters.0.is_empty()
    }

    /// Puts in the numbers that the server drew.
    pub(super) fn fill(&mut self, numbers: &[i64]) -> Result<()> {
        let real = |number: i64| match usize::try_from(!number) {
            Ok(index) => {
                numbers.get(index).copied().ok_or(Error::Internal("a number was not drawn"))
            }
            Err(_) => Ok(number),
        };
        for row in self.written.values_mut() {
            (row.token, row.place) = (real(row.token)?, real(row.place)?);
        }
        for answer in &mut self.answers {
            if let Ok(Answer::Granted(grant)) = answer {
                grant.token = real(grant.token.cast_signed())?.cast_unsigned();
            }
        }
        Ok(())
    }
}

struct Drafter<'a> {
    draft: &'a mut Draft,
    link: &'a Link,
    stored: &'a Rows,
    now: Millis,
    gate: Gate,
    numbers: Numbers<'a>,
}

impl Drafter<'_> {
    fn step(&mut self, name: NameRef<'_>, op: &Op) -> Result<Answer> {
        let (id, absent) = (id_of(name), Row::default());
        let is_new = op.may_add_key() && self.row(&id).is_none_or(Row::is_absent);
        let mark = if is_new { self.mark_of(name)? } else { None };
        let draft = &mut *self.draft;
        let row = draft.written.get(&id).or_else(|| self.stored.get(&id)).unwrap_or(&absent);
        let mut stored = row.record(&id)?;
        let before = stored.as_ref().map(Record::state);
        let refile = stored.as_ref().map_or(Refile::No, Refile::of).max(row.refile);
        let number = match self.numbers {
            Numbers::Drawn(numbers) => numbers.get(draft.draws).copied(),
            Numbers::StandIns => {
                // No answer may rest on a stand-in, and only its key's lock keeps a mark as it is.
                draft.is_void |= row.token < 0 || mark.is_some();
                i64::try_from(draft.draws).ok().map(|draws| !draws)
            }
        };
        let facts = Facts {
            token: number.unwrap_or(0).cast_unsigned(),
            mark,
            gate: self.gate,
            ..self.link.facts(stored.as_ref(), row, self.now)
        };
        let Decision { write, answer, growth } = decide(name, &mut stored, op, &facts);

        let (after, mut next, mark) = match write {
            Write::Nothing => return answer,
            Write::Delete(mark) => (None, Row::default(), mark),
            Write::Put(record) => {
                let mut place = 0;
                if record.queue_place().is_some() || matches!(answer, Ok(Answer::Granted(_))) {
                    place = number.unwrap_or(0);
                    draft.is_void |= number.is_none();
                    draft.draws += 1;
                }
                let mut next = Row::of(record.clone(), place);
                (next.lives, next.is_behind, next.refile) =
                    (row.lives, row.is_behind, Refile::of(record));
                if growth == Growth::NewKey {
                    // What is ahead of a new item is known only once its lane is locked.
                    next.is_behind = record.in_lane.is_some();
                    if next.is_behind {
                        next.refile = Refile::Joins(draft.draws);
                    }
                }
                (Some(record.state()), next, None)
            }
        };
        for (state, count) in [(before, -1), (after, 1)] {
            if let Some(state) = state.filter(|state| state.is_settled()) {
                draft.counters.add(name.top_scope(), Counters::of(state, count));
            }
        }
        (next.version, next.refile) = (row.version, next.refile.max(refile));
        draft.written.insert(id, next);
        if let Some(mark) = mark {
            let name = name.mark_name();
            draft.written.insert(id_of(name.view()), Row::of(mark.to_record(name.view()), 0));
        }
        answer
    }

    fn row(&self, id: &Id) -> Option<&Row> {
        self.draft.written.get(id).or_else(|| self.stored.get(id))
    }

    fn mark_of(&mut self, name: NameRef<'_>) -> Result<Option<Mark>> {
        let id = id_of(name.mark_name().view());
        let Some(row) = self.row(&id) else {
            self.draft.unmarked.push(id);
            return Ok(None);
        };
        Ok(row.record(&id)?.as_ref().map(Mark::from_record))
    }

    fn step_queue(&mut self, op: &Op, selection: Selection) -> Result<Answer> {
        let selected = self.select(op.name.view(), selection);
        let mut sets_aside = false;
        let steps = selected.into_iter().map(|name| {
            let (name, written) = (name?, self.draft.written.len());
            let answer = self.step(name.view(), op)?;
            sets_aside |= matches!(answer, Answer::Nothing) && self.draft.written.len() > written;
            Ok((name, answer))
        });
        let answer = queue::gather(selection, steps)?;
        self.draft.sets_aside |= sets_aside;
        Ok(match answer {
            // There may be more behind the candidates that were set aside.
            Answer::Taken(taken) if taken.is_empty() && sets_aside => Answer::Later,
            answer => answer,
        })
    }

    /// The server locked enough candidates for the whole group. This picks among them, and among
    /// the items that earlier operations of the group left.
    fn select(&self, queue: NameRef<'_>, selection: Selection) -> Vec<Result<Name>> {
        let prefix = queue.scope().to_vec();
        let in_queue = |rows| {
            Rows::range::<Id, _>(rows, &prefix..).take_while(|(id, _)| id.starts_with(&prefix))
        };
        let written = &self.draft.written;
        let unwritten = in_queue(self.stored).filter(|(id, _)| !written.contains_key(*id));

        let (mut picked, mut damage) = (Vec::new(), None);
        for (id, row) in unwritten.chain(in_queue(written)) {
            let Some(record) = row.brief() else {
                damage = damage.or(row.record(id).err());
                continue;
            };
            let is_barred = row.is_behind && matches!(selection, Selection::Due { .. });
            if is_barred || !selection.covers(queue.scope(), record.name.scope()) {
                continue;
            }
            let lives = |holder| Ok::<_, !>(self.link.lives(holder, row));
            let lane = record
                .queue_place()
                .filter(|&lane| selection.selects(lane, self.now, lives) == Ok(true));
            picked.extend(lane.map(|lane| (lane.rank(), row.place, record.name)));
        }
        picked.sort_unstable_by_key(|&(rank, place, _)| (rank, place));
        picked.into_iter().map(|(.., name)| Ok(name.to_owned())).chain(damage.map(Err)).collect()
    }
}
