//! The state machine. Every change to a key, through any interface or store, is decided here.

mod claim;
mod settle;

use super::history::{Reason, Transition};
use super::name::NameRef;
use super::op::{Action, Answer, Op};
use super::record::{Doubt, Phase, Record};
use super::time::Millis;
use super::view::Cause;
use crate::error::{Error, Result};

/// Whether new holds and new keys are being let in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gate {
    Open,
    Backlogged,
    Draining,
}

/// All that a decision needs from the world.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub now: Millis,
    /// Greater than every token given out before.
    pub token: u64,
    /// Whether the owner of the record's [hold](Record::hold) is alive.
    pub holder_lives: bool,
    pub gate: Gate,
    /// False when a first decision did not fit, and the store asks for one that takes no room.
    pub room: bool,
    pub pid: u32,
    pub actor: &'a str,
}

impl Facts<'_> {
    pub(crate) fn at(now: Millis) -> Self {
        Self { now, token: 0, holder_lives: false, gate: Gate::Open, room: true, pid: 0, actor: "" }
    }
}

pub(crate) enum Write<'a> {
    Nothing,
    Put(&'a Record<'a>),
    Delete,
}

/// What a write adds to the ledger's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Growth {
    None,
    NewKey,
    Result,
}

pub(crate) struct Decision<'a> {
    pub write: Write<'a>,
    pub growth: Growth,
    pub answer: Result<Answer>,
}

impl<'a> Decision<'a> {
    fn reply(answer: Answer) -> Self {
        Self::new(Write::Nothing, Ok(answer))
    }

    fn fail(error: Error) -> Self {
        Self::new(Write::Nothing, Err(error))
    }

    fn put(record: &'a Record<'a>, answer: Answer) -> Self {
        Self::new(Write::Put(record), Ok(answer))
    }

    fn delete() -> Self {
        Self::new(Write::Delete, Ok(Answer::Done))
    }

    fn new(write: Write<'a>, answer: Result<Answer>) -> Self {
        let growth = Growth::None;
        Self { write, growth, answer }
    }

    fn adding(mut self, growth: Growth) -> Self {
        self.growth = growth;
        self
    }
}

/// Decides one operation on the key `name`. A record is large, so `stored` is changed in place;
/// it is to be kept only if the decision writes it.
pub(crate) fn decide<'r, 'a>(
    name: NameRef<'a>,
    stored: &'r mut Option<Record<'a>>,
    op: &'a Op,
    facts: &Facts<'a>,
) -> Decision<'r> {
    let turn = Turn { op, facts };
    observe(stored, facts);
    let Some(record) = stored else {
        return turn.on_absent(name, stored);
    };
    match &op.action {
        Action::Get => Decision::reply(Answer::Found(Box::new(record.entry(facts.now)))),
        Action::Expire if record.is_settled() || matches!(record.phase, Phase::Paused) => {
            Decision::delete()
        }
        Action::Expire => Decision::fail(Error::Unsettled),
        Action::Claim(fingerprint, _) | Action::Accept(fingerprint, _)
            if *fingerprint != record.fingerprint =>
        {
            Decision::reply(Answer::Mismatch(Box::new(record.status(facts.now))))
        }
        Action::Accept(..) => turn.known(record),
        Action::Claim(..) => turn.claim(record),
        Action::Take { .. } => turn.take(record),
        Action::Examine => turn.examine(record),
        _ => turn.under_hold(record),
    }
}

/// Brings a record up to now: gone if past retention, in doubt if its holder is dead or late.
pub(crate) fn observe<'a>(stored: &mut Option<Record<'a>>, facts: &Facts<'a>) {
    stored.take_if(|record| record.expires() <= facts.now);
    if let Some(record) = stored
        && let Phase::Running { run, deadline } = record.phase
    {
        // Nobody saw the death, so the state dates from the attempt's start, and the last moment
        // that the work could have been running is now.
        let (cause, since) = match facts.holder_lives {
            false => (Cause::HolderDied, record.since),
            true if deadline <= facts.now => (Cause::DeadlinePassed, deadline),
            true => return,
        };
        let noticed = if facts.holder_lives { deadline } else { facts.now };
        let phase = Phase::InDoubt {
            doubt: Doubt { cause, noticed, due: 0 },
            run: Some(run),
            examiner: None,
        };
        record.enter(phase, Reason::Doubted(cause), facts, "");
        record.since = since;
    }
}

/// The record of a ledger that has lost changes. Work that was yet to begin may have run since.
pub(crate) fn distrust(mut record: Record<'_>, now: Millis) -> Record<'_> {
    if matches!(record.phase, Phase::Accepted { .. } | Phase::Paused) {
        let cause = Cause::NotRecorded;
        let phase = Phase::InDoubt {
            doubt: Doubt { cause, noticed: now, due: 0 },
            run: None,
            examiner: None,
        };
        record.enter(phase, Reason::Doubted(cause), &Facts::at(now), "salvaged");
    }
    record
}

impl<'a> Record<'a> {
    fn enter(&mut self, phase: Phase<'a>, reason: Reason, facts: &Facts<'a>, note: &'a str) {
        let from = (!self.history.is_empty()).then(|| self.state());
        self.phase = phase;
        self.since = facts.now;
        self.remember(Transition {
            after: facts.now.saturating_sub(self.created),
            from,
            to: self.state(),
            reason,
            attempt: self.attempt,
            pid: facts.pid,
            actor: facts.actor,
            note,
        });
    }
}

/// One operation's turn at one key.
struct Turn<'a, 'f> {
    op: &'a Op,
    facts: &'f Facts<'a>,
}

impl<'a> Turn<'a, '_> {
    fn enter(&self, record: &mut Record<'a>, phase: Phase<'a>, reason: Reason) {
        record.enter(phase, reason, self.facts, &self.op.policy.note);
    }

    fn after(&self, span: Millis) -> Millis {
        self.facts.now.saturating_add(span)
    }
}
