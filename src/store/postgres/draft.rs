//! Puts a group through the state machine, over rows that were read or guessed. No I/O.

use std::collections::BTreeMap;

use super::PostgresStore;
use super::row::{Change, Id, Row, id_of};
use crate::error::{Error, Result};
use crate::proto::{
    Answer, Decision, Facts, Gate, Lane, Mark, Millis, Name, NameRef, Op, Record, Selection, Write,
    decide,
};
use crate::store::{Counters, Group, ScopeCounters, queue};

pub(super) type Rows = BTreeMap<Id, Row>;

/// What a group comes to, if its rows are what they were taken to be.
pub(super) struct Draft {
    pub answers: Vec<Result<Answer>>,
    pub written: Rows,
    pub counters: ScopeCounters,
    /// How many numbers it uses, for tokens and places.
    pub draws: usize,
    /// The draft is of no use: its numbers ran out, or an operation saw one that stood in.
    pub needs_numbers: bool,
}

impl Draft {
    /// Without `numbers`, the draft stands in -1, -2 and so on for them.
    pub(super) fn new(
        store: &PostgresStore,
        group: &Group<'_>,
        stored: &Rows,
        now: Millis,
        numbers: Option<&[i64]>,
    ) -> Self {
        let mut draft = Self {
            answers: Vec::new(),
            written: Rows::new(),
            counters: ScopeCounters::default(),
            draws: 0,
            needs_numbers: false,
        };
        let gate = if group.draining { Gate::Draining } else { Gate::Open };
        let mut drafter = Drafter { draft: &mut draft, store, stored, now, gate, numbers };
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
    store: &'a PostgresStore,
    stored: &'a Rows,
    now: Millis,
    gate: Gate,
    numbers: Option<&'a [i64]>,
}

impl Drafter<'_> {
    fn step(&mut self, name: NameRef<'_>, op: &Op) -> Result<Answer> {
        let (id, absent) = (id_of(name), Row::default());
        let mark = if op.may_add_key() { self.mark_of(name)? } else { None };
        let draft = &mut *self.draft;
        let row = draft.written.get(&id).or_else(|| self.stored.get(&id)).unwrap_or(&absent);
        draft.needs_numbers |= row.token < 0 && self.numbers.is_none();
        let mut stored = row.record(&id)?;
        let before = stored.as_ref().map(Record::state);
        let number = match self.numbers {
            Some(numbers) => numbers.get(draft.draws).copied(),
            None => i64::try_from(draft.draws).ok().map(|draws| !draws),
        };
        let facts = Facts {
            token: number.unwrap_or(0).cast_unsigned(),
            mark,
            gate: self.gate,
            ..self.store.facts(stored.as_ref(), row, self.now)
        };
        let Decision { write, answer, .. } = decide(name, &mut stored, op, &facts);

        let (after, next, mark) = match write {
            Write::Nothing => return answer,
            Write::Delete(mark) => (None, Row::default(), mark),
            Write::Put(record) => {
                let mut place = 0;
                if record.lane().is_some() || matches!(answer, Ok(Answer::Granted(_))) {
                    place = number.unwrap_or(0);
                    draft.needs_numbers |= number.is_none();
                    draft.draws += 1;
                }
                (Some(record.state()), Row::of(record.clone(), place, row.lives), None)
            }
        };
        for (state, count) in [(before, -1), (after, 1)] {
            if let Some(state) = state.filter(|state| state.is_settled()) {
                draft.counters.add(name.top_scope(), Counters::of(state, count));
            }
        }
        let next = next.replacing(row.version);
        draft.written.insert(id, next);
        if let Some(mark) = mark {
            self.leave_mark(name, mark);
        }
        answer
    }

    fn row(&self, id: &Id) -> Option<&Row> {
        self.draft.written.get(id).or_else(|| self.stored.get(id))
    }

    fn mark_of(&self, name: NameRef<'_>) -> Result<Option<Mark>> {
        let id = id_of(name.mark_name().view());
        let record = self.row(&id).map(|row| row.record(&id)).transpose()?.flatten();
        Ok(record.as_ref().map(Mark::from_record))
    }

    fn leave_mark(&mut self, name: NameRef<'_>, mark: Mark) {
        let name = name.mark_name();
        let (id, record) = (id_of(name.view()), mark.to_record(name.view()));
        let (version, is_new) =
            self.row(&id).map_or((0, true), |row| (row.version, row.is_absent()));
        self.draft.counters.add(b"", Counters::of(record.state(), is_new.into()));
        self.draft.written.insert(id, Row::of(record, 0, false).replacing(version));
    }

    fn step_queue(&mut self, op: &Op, selection: Selection) -> Result<Answer> {
        let selected = self.select(op.name.view(), selection);
        let written = self.draft.written.len();
        let steps = selected.into_iter().map(|name| {
            let name = name?;
            self.step(name.view(), op).map(|answer| (name, answer))
        });
        Ok(match (queue::gather(selection, steps)?, selection) {
            // Every candidate was out of attempts and is set aside. There may be more behind them.
            (Answer::Taken(taken), Selection::Due { .. })
                if taken.is_empty() && self.draft.written.len() > written =>
            {
                Answer::Later
            }
            (answer, _) => answer,
        })
    }

    /// The server locked enough candidates for the whole group. This picks among them, and among
    /// the items that earlier operations of the group left.
    fn select(&self, queue: NameRef<'_>, selection: Selection) -> Vec<Result<Name>> {
        let prefix = id_of(queue);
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
            let rank = match (record.lane(), selection) {
                (Some(Lane::Started { holder, .. }), Selection::HeldBy(ticket)) => {
                    (holder == Some(ticket)).then_some(None)
                }
                (Some(Lane::Started { due, holder }), Selection::Due { doubts: true, .. }) => {
                    let is_dead = holder.is_some_and(|holder| !self.store.lives(holder, row));
                    (due <= self.now || is_dead).then_some(None)
                }
                (Some(Lane::Waiting { due }), Selection::Due { .. }) => {
                    (due <= self.now).then_some(Some(due))
                }
                _ => None,
            };
            picked.extend(rank.map(|rank| (rank, row.place, record.name)));
        }
        picked.sort_unstable_by_key(|&(rank, place, _)| (rank, place));
        picked.into_iter().map(|(.., name)| Ok(name.to_owned())).chain(damage.map(Err)).collect()
    }
}
