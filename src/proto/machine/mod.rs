//! The state machine. Every change to a key, through any interface or store, is decided here.

mod claim;
mod settle;

use super::downstream::Downstream;
use super::history::{Reason, Transition};
use super::mark::Mark;
use super::name::NameRef;
use super::op::{Action, Answer, Op};
use super::record::{Doubt, Phase, Record};
use super::state::{Cause, State};
use super::time::{Millis, Viewpoint};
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
    /// How much of `now` only the wall clock vouches for. Nothing expires on the strength of it.
    pub unproven: Millis,
    /// When the ledger last met a gap in time that it could not measure.
    pub unknown_gap_at: Option<Millis>,
    /// The wall clock less `now`, by which times are shifted when they are shown.
    pub wall_lead: i64,
    /// Greater than every token given out before.
    pub token: u64,
    /// Whether the owner of the record's [hold](Record::hold) is alive.
    pub holder_lives: bool,
    /// What an earlier use of the key left. Needed only to add a key that has no stored record.
    pub mark: Option<Mark>,
    pub gate: Gate,
    /// False when a first decision did not fit, and the store asks for one that takes no room.
    pub room: bool,
    pub pid: u32,
    pub actor: &'a str,
}

impl Facts<'_> {
    pub(crate) fn at(now: Millis) -> Self {
        Self {
            now,
            unproven: 0,
            unknown_gap_at: None,
            wall_lead: 0,
            token: 0,
            holder_lives: false,
            mark: None,
            gate: Gate::Open,
            room: true,
            pid: 0,
            actor: "",
        }
    }

    pub(crate) fn viewpoint(&self) -> Viewpoint {
        Viewpoint { now: self.now, wall_lead: self.wall_lead }
    }

    /// The time that has certainly come. Keys expire by it. Queued items fall due by it too, since
    /// a due time from a clock that is ahead would strand them once the clock is corrected.
    pub(crate) fn proven(&self) -> Millis {
        self.now.saturating_sub(self.unproven)
    }
}

pub(crate) enum Write<'a> {
    Nothing,
    Put(&'a Record<'a>),
    /// With the mark to store first, in the same commit.
    Delete(Option<Mark>),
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

    fn delete(mark: Option<Mark>) -> Self {
        Self::new(Write::Delete(mark), Ok(Answer::Done))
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
    let earlier = stored.as_ref().map(|record| record.downstream.generation());
    if matches!(op.action, Action::ReadMark) {
        return Decision::reply(Answer::Marked {
            generation: earlier.unwrap_or(0),
            now: facts.proven(),
        });
    }
    let turn = Turn { op, facts, has_new_doubt: observe(stored, facts) };
    if let Action::Claim(request, _) | Action::Accept(request, _) = &op.action {
        stored.take_if(|record| record.correctable && !request.matches(&record.fingerprint));
    }
    let Some(record) = stored else {
        return match op.action {
            Action::Sweep if earlier.is_some() => Decision::delete(None),
            _ => turn.on_absent(name, stored, earlier.map(Downstream::Generation)),
        };
    };
    match &op.action {
        Action::Get => Decision::reply(Answer::Found(Box::new(record.entry(facts.viewpoint())))),
        Action::Expire if record.is_settled() || matches!(record.phase, Phase::Paused) => {
            Decision::delete(Some(Mark::after_expiring(record)))
        }
        Action::Expire => Decision::fail(Error::Unsettled),
        Action::Keep(retention) => turn.keep(record, *retention),
        Action::Sweep => Decision::reply(Answer::Nothing),
        Action::Claim(request, _) | Action::Accept(request, _)
            if !request.matches(&record.fingerprint) =>
        {
            Decision::reply(Answer::Mismatch(Box::new(record.status(facts.viewpoint()))))
        }
        Action::Withdraw => turn.withdraw(record),
        Action::Accept(..) => turn.known(record),
        Action::Claim(..) => turn.claim(record),
        Action::Take { .. } => turn.take(record),
        Action::Examine => turn.examine(record, false),
        _ => turn.under_hold(record),
    }
}

/// Brings a record up to now: in doubt if its holder is dead or late, and gone if it has expired
/// or is only a mark. True if it found a doubt that is not stored as it is now.
pub(crate) fn observe<'a>(stored: &mut Option<Record<'a>>, facts: &Facts<'a>) -> bool {
    let has_new_doubt = stored
        .as_mut()
        .is_some_and(|record| record.notice_lost_holder(facts) || record.notice_again(facts.now));
    stored.take_if(|record| record.expires() <= facts.proven() || record.name.is_mark());
    has_new_doubt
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
        // The work may have run at any time since the key was recorded.
        record.first_doubt = Some(record.since);
        record.enter(phase, Reason::Doubted(cause), &Facts::at(now), "salvaged");
    }
    record
}

impl<'a> Record<'a> {
    fn notice_lost_holder(&mut self, facts: &Facts<'a>) -> bool {
        let Phase::Running { run, deadline } = self.phase else {
            return false;
        };
        // Nobody saw the death, so the state dates from the attempt's start, and the last moment
        // that the work could have been running is now.
        let (cause, since, noticed) = match facts.holder_lives {
            false => (Cause::HolderDied, self.since, facts.now),
            true if deadline <= facts.now => (Cause::DeadlinePassed, deadline, deadline),
            true => return false,
        };
        let doubt = Doubt { cause, noticed, due: 0 };
        self.note_doubt(since);
        self.failure = None;
        let phase = Phase::InDoubt { doubt, run: Some(run), examiner: None };
        self.enter(phase, Reason::Doubted(cause), facts, "");
        self.since = since;
        true
    }

    /// A doubt that was noticed under a clock that was ahead would otherwise not age until then.
    fn notice_again(&mut self, now: Millis) -> bool {
        match &mut self.phase {
            Phase::InDoubt { doubt, .. } if doubt.noticed > now => doubt.noticed = now,
            _ => return false,
        }
        true
    }

    /// Starts the time for retries. An attempt that took very long, as when its machine slept, may
    /// have sent its request at the start, and a gateway may forget that a day later.
    fn note_doubt(&mut self, arose: Millis) {
        const HALF_A_DAY: Millis = 12 * 3_600_000;
        self.first_doubt.get_or_insert(arose.min(self.since.saturating_add(HALF_A_DAY)));
    }

    fn enter(&mut self, phase: Phase<'a>, reason: Reason, facts: &Facts<'a>, note: &'a str) {
        let from = (!self.history.is_empty()).then(|| self.state());
        match phase {
            Phase::InDoubt { .. } => self.note_doubt(facts.now),
            // A retry may be released, which puts its doubt back as it was.
            Phase::Running { .. } => {}
            _ => (self.first_doubt, self.failure) = (None, None),
        }
        self.phase = phase;
        self.in_lane = self.in_lane.filter(|_| !self.is_settled());
        self.since = facts.now;
        self.note_change(from, reason, facts, note);
    }

    fn note_change(&mut self, from: Option<State>, why: Reason, facts: &Facts<'a>, note: &'a str) {
        let transition = Transition {
            after: facts.now.saturating_sub(self.created),
            from,
            to: self.state(),
            reason: why,
            attempt: self.attempt,
            pid: facts.pid,
            actor: facts.actor,
            note,
        };
        transition.add_to(&mut self.history);
    }
}

/// One operation's turn at one key.
struct Turn<'a, 'f> {
    op: &'a Op,
    facts: &'f Facts<'a>,
    /// Whether this turn is the first to see that the key's holder is gone.
    has_new_doubt: bool,
}

impl<'a> Turn<'a, '_> {
    fn enter(&self, record: &mut Record<'a>, phase: Phase<'a>, reason: Reason) {
        record.enter(phase, reason, self.facts, &self.op.policy.note);
    }

    fn keep<'r>(&self, record: &'r mut Record<'a>, retention: Millis) -> Decision<'r> {
        if retention <= record.retention {
            return Decision::reply(Answer::Nothing);
        }
        // Queues go by the order of writing, so an item that was rewritten would lose its place.
        if record.queued && !record.is_settled() {
            return Decision::fail(Error::Unsettled);
        }
        record.retention = retention;
        record.note_change(Some(record.state()), Reason::Kept, self.facts, &self.op.policy.note);
        Decision::put(record, Answer::Done)
    }

    fn after(&self, span: Millis) -> Millis {
        self.facts.now.saturating_add(span)
    }

    /// When the item can be taken again, after its `attempt`th try.
    fn next_due(&self, attempt: u32) -> Millis {
        self.facts.proven().saturating_add(self.op.policy.delay_after(attempt))
    }
}
