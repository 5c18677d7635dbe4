//! Operations by a holder: the attempt that ran the work, or the examiner of its doubt.

use super::{Decision, Growth, Mark, Turn};
use crate::error::Error;
use crate::proto::history::Reason;
use crate::proto::op::{Action, Answer, Verdict};
use crate::proto::payload::{Blob, Payload};
use crate::proto::record::{Before, Doubt, MAX_STEPS, Phase, Record, Run, Step};
use crate::proto::state::Cause;
use crate::proto::time::Millis;

impl<'a> Turn<'a, '_> {
    pub(super) fn under_hold<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let ticket = self.op.ticket;
        match record.run() {
            Some(run) if run.ticket == ticket => self.by_runner(record, run),
            _ if record.hold().is_some_and(|hold| hold.ticket == ticket) => {
                self.by_examiner(record)
            }
            _ => self.without_hold(),
        }
    }

    pub(super) fn without_hold(&self) -> Decision<'static> {
        match self.op.action {
            Action::Settle(..)
            | Action::Fail(_)
            | Action::Release
            | Action::Postpone(_)
            | Action::Renew(_)
            | Action::Step { .. }
            | Action::Retry
            | Action::DidNotHappen => Decision::fail(Error::Superseded),
            _ => Decision::reply(Answer::Nothing),
        }
    }

    fn by_runner<'r>(&self, record: &'r mut Record<'a>, run: Run) -> Decision<'r> {
        match &self.op.action {
            Action::Settle(verdict, result) => {
                self.settle(record, *verdict, result, Reason::Settled)
            }
            Action::Release => self.release(record, run.before, self.next_due(record.attempt)),
            Action::Postpone(delay) => {
                self.release(record, run.before, self.facts.proven().saturating_add(*delay))
            }
            Action::Cancel => self.cancel(record, run.before),
            Action::Step { name, result, limit } => self.step(record, name, result, *limit),
            Action::Renew(span) => self.renew(record, run, *span),
            Action::Abandon(cause) => {
                self.abandon(record, *cause, None);
                Decision::put(record, Answer::Done)
            }
            Action::Fail(failure) => {
                let (failure, answer) = self.if_room(failure);
                self.abandon(record, Cause::OutcomeUnknown, Some(failure));
                Decision::put(record, answer).adding(Growth::Result)
            }
            _ => self.without_hold(),
        }
    }

    fn abandon(&self, record: &mut Record<'a>, cause: Cause, failure: Option<Blob<'a>>) {
        // An examiner who came while the work was still running keeps the doubt.
        let examiner = match record.phase {
            Phase::InDoubt { examiner, .. } => examiner,
            _ => None,
        };
        let mut doubt = self.doubt(cause);
        if cause == Cause::OutcomeUnknown {
            // Retrying at once would spend every attempt on one outage.
            doubt.due = self.next_due(record.attempt);
        }
        record.failure = failure;
        self.enter(record, Phase::InDoubt { doubt, run: None, examiner }, Reason::Doubted(cause));
    }

    /// Work that has run is recorded even if there is no room for what it said.
    fn if_room(&self, said: &'a Payload) -> (Blob<'a>, Answer) {
        if self.facts.room || said.bytes.is_empty() {
            (said.view(), Answer::Done)
        } else {
            (Blob::UNAVAILABLE, Answer::ResultDropped)
        }
    }

    fn by_examiner<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let Phase::InDoubt { examiner, .. } = &mut record.phase else {
            return self.without_hold();
        };
        match &self.op.action {
            Action::Settle(verdict, result) => {
                self.settle(record, *verdict, result, Reason::Resolved)
            }
            Action::DidNotHappen => self.rest(record, self.facts.proven(), Reason::DidNotHappen),
            Action::Step { name, result, limit } => self.step(record, name, result, *limit),
            Action::Retry if self.facts.room => self.start(record),
            Action::Retry => Decision::fail(Error::Full),
            Action::Renew(span) => {
                if let Some(hold) = examiner {
                    hold.deadline = self.after(*span);
                }
                Decision::put(record, Answer::Done)
            }
            _ => {
                *examiner = None;
                Decision::put(record, Answer::Done)
            }
        }
    }

    fn settle<'r>(
        &self,
        record: &'r mut Record<'a>,
        verdict: Verdict,
        result: &'a Payload,
        reason: Reason,
    ) -> Decision<'r> {
        let (result, answer) = self.if_room(result);
        let phase = match verdict {
            Verdict::Completed => Phase::Completed(result),
            Verdict::Refused | Verdict::Correctable => Phase::Refused(result),
        };
        record.correctable = verdict == Verdict::Correctable;
        record.request = None;
        record.steps = Vec::new();
        self.enter(record, phase, reason);
        Decision::put(record, answer).adding(Growth::Result)
    }

    /// The key stays, as refused, so that a duplicate of the item cannot bring it back.
    pub(super) fn withdraw<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        if !matches!(record.phase, Phase::Accepted { .. }) {
            return Decision::reply(Answer::Nothing);
        }
        (record.request, record.steps) = (None, Vec::new());
        self.enter(record, Phase::Refused(Blob::UNAVAILABLE), Reason::Withdrawn);
        Decision::put(record, Answer::Done)
    }

    fn release<'r>(&self, record: &'r mut Record<'a>, before: Before, due: Millis) -> Decision<'r> {
        let policy = &self.op.policy;
        let (doubt, since, reason) = match before {
            Before::InDoubt { doubt, since, .. } => {
                (Doubt { due, ..doubt }, since, Reason::Released)
            }
            Before::Idle { .. } if record.queued && record.attempt >= policy.delivery_cap => {
                let cause = Cause::OutOfAttempts;
                (self.doubt(cause), self.facts.now, Reason::Doubted(cause))
            }
            Before::Idle { .. } => return self.rest(record, due, Reason::Released),
        };
        let phase = Phase::InDoubt { doubt, run: None, examiner: None };
        self.enter(record, phase, reason);
        record.since = since;
        Decision::put(record, Answer::Done)
    }

    /// Undoes a grant that no caller received.
    fn cancel<'r>(&self, record: &'r mut Record<'a>, before: Before) -> Decision<'r> {
        record.attempt = record.attempt.saturating_sub(1);
        match before {
            Before::Idle { due } => self.rest(record, due, Reason::Cancelled),
            Before::InDoubt { doubt, since, token, runner } => {
                // What the earlier attempt had found is lost, so its release leaves the doubt.
                let before = Before::InDoubt { doubt, since, token, runner: None };
                let run = runner.map(|ticket| Run { ticket, before });
                let phase = Phase::InDoubt { doubt, run, examiner: None };
                self.enter(record, phase, Reason::Cancelled);
                (record.since, record.token) = (since, token);
                Decision::put(record, Answer::Done)
            }
        }
    }

    /// Frees the key, but loses neither a queued item nor a step that is done.
    fn rest<'r>(&self, record: &'r mut Record<'a>, due: Millis, reason: Reason) -> Decision<'r> {
        let phase = match record.queued {
            true => Phase::Accepted { due },
            false if record.steps.is_empty() => {
                return Decision::delete(Mark::after_freeing(record));
            }
            false => Phase::Paused,
        };
        self.enter(record, phase, reason);
        Decision::put(record, Answer::Done)
    }

    fn renew<'r>(&self, record: &'r mut Record<'a>, run: Run, span: Millis) -> Decision<'r> {
        let deadline = self.after(span);
        let phase = Phase::Running { run, deadline };
        if matches!(record.phase, Phase::Running { .. }) {
            record.phase = phase;
        } else {
            self.enter(record, phase, Reason::Renewed);
        }
        Decision::put(record, Answer::Done)
    }

    fn step<'r>(
        &self,
        record: &'r mut Record<'a>,
        name: &'a str,
        result: &'a Payload,
        limit: usize,
    ) -> Decision<'r> {
        if !self.facts.room {
            return Decision::fail(Error::Full);
        }
        record.steps.retain(|step| step.name != name);
        let result = result.view();
        record.steps.push(Step { name, result });
        let bytes = record.steps.iter().map(|step| step.result.bytes.len()).sum();
        let checked = Error::check_size("sum of recovery points in bytes", bytes, limit)
            .and(Error::check_size("number of recovery points", record.steps.len(), MAX_STEPS));
        match checked {
            Ok(()) => Decision::put(record, Answer::Done).adding(Growth::Result),
            Err(error) => Decision::fail(error),
        }
    }

    fn doubt(&self, cause: Cause) -> Doubt {
        let noticed = self.facts.now;
        Doubt { cause, noticed, due: 0 }
    }
}
