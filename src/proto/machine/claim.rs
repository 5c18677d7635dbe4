//! Operations that let a key or a holder in: accept, claim, take and examine.

use super::{Decision, Gate, Growth, Turn};
use crate::error::Error;
use crate::proto::history::Reason;
use crate::proto::name::NameRef;
use crate::proto::op::{Action, Answer, Examination, Grant, Verdict};
use crate::proto::payload::{Blob, Payload};
use crate::proto::record::{Before, Hold, Phase, Record, Run};
use crate::proto::view::{Cause, Stored};

impl<'a> Turn<'a, '_> {
    pub(super) fn on_absent<'r>(
        &self,
        name: NameRef<'a>,
        stored: &'r mut Option<Record<'a>>,
    ) -> Decision<'r> {
        let (fingerprint, request, queued) = match &self.op.action {
            Action::Claim(fingerprint, request) => (*fingerprint, request, false),
            Action::Accept(fingerprint, request) => (*fingerprint, request, true),
            _ => return self.without_hold(),
        };
        if let Some(refusal) = self.refuse_work() {
            return refusal;
        }
        let now = self.facts.now;
        let record = stored.insert(Record {
            name,
            fingerprint,
            phase: Phase::Paused,
            attempt: 0,
            token: 0,
            created: now,
            since: now,
            retention: self.op.policy.retention,
            queued,
            request: request.as_ref().map(Payload::view),
            steps: Vec::new(),
            history: Vec::new(),
            unknown: Vec::new(),
        });
        let decision = if queued {
            self.enter(record, Phase::Accepted { due: now }, Reason::Accepted);
            Decision::put(record, Answer::Done)
        } else {
            self.start(record)
        };
        decision.adding(Growth::NewKey)
    }

    pub(super) fn claim<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let replay = |verdict, result: Blob<'_>| {
            let stored = Stored {
                payload: result.to_owned(),
                settled: record.since,
                attempt: record.attempt,
            };
            Decision::reply(Answer::Settled(verdict, stored))
        };
        match record.phase {
            Phase::Completed(result) => replay(Verdict::Completed, result),
            Phase::Refused(reason) => replay(Verdict::Refused, reason),
            Phase::Paused => self.start_if_admitted(record),
            Phase::InDoubt { .. } if !self.is_examined(record) => match self.op.policy.retry_cap {
                Some(cap) if record.attempt < cap => self.start_if_admitted(record),
                Some(_) => self.examine(self.out_of_attempts(record)),
                None => self.examine(record),
            },
            _ => self.known(record),
        }
    }

    pub(super) fn take<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let now = self.facts.now;
        match (record.phase, self.op.policy.retry_cap) {
            (Phase::Accepted { due }, _) if due <= now => self.start_if_admitted(record),
            (Phase::InDoubt { doubt, .. }, Some(cap))
                if doubt.due <= now && !self.is_examined(record) =>
            {
                if record.attempt < cap {
                    self.start_if_admitted(record)
                } else {
                    Decision::put(self.out_of_attempts(record), Answer::Nothing)
                }
            }
            _ => Decision::reply(Answer::Nothing),
        }
    }

    pub(super) fn examine<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let taken = self.is_examined(record);
        let (Phase::InDoubt { doubt, examiner, .. }, false) = (&mut record.phase, taken) else {
            return Decision::reply(Answer::Nothing);
        };
        // Resolving doubts is how a ledger recovers, so only shutdown stops it.
        if self.facts.gate == Gate::Draining {
            return Decision::fail(Error::Draining);
        }
        *examiner =
            Some(Hold { ticket: self.op.ticket, deadline: self.after(self.op.policy.deadline) });
        let examination = Examination {
            quiet_for: self.facts.now.saturating_sub(doubt.noticed),
            grant: grant(record),
            status: record.status(self.facts.now),
        };
        Decision::put(record, Answer::InDoubt(Box::new(examination)))
    }

    pub(super) fn known(&self, record: &Record<'a>) -> Decision<'static> {
        Decision::reply(Answer::Known(Box::new(record.status(self.facts.now))))
    }

    /// Begins the next attempt.
    pub(super) fn start<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let (before, reason) = match record.phase {
            Phase::InDoubt { doubt, run, .. } => {
                let before = Before::InDoubt {
                    doubt,
                    since: record.since,
                    token: record.token,
                    runner: run.map(|run| run.ticket),
                };
                (before, Reason::Retried)
            }
            Phase::Accepted { due } => (Before::Idle { due }, Reason::Claimed),
            _ => (Before::Idle { due: 0 }, Reason::Claimed),
        };
        record.attempt = record.attempt.saturating_add(1);
        record.token = self.facts.token;
        let ticket = self.op.ticket;
        let phase = Phase::Running {
            run: Run { ticket, before },
            deadline: self.after(self.op.policy.deadline),
        };
        self.enter(record, phase, reason);
        let answer = Answer::Granted(grant(record));
        Decision::put(record, answer)
    }

    fn start_if_admitted<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        self.refuse_work().unwrap_or_else(|| self.start(record))
    }

    fn refuse_work(&self) -> Option<Decision<'static>> {
        match self.facts.gate {
            Gate::Draining => Some(Decision::fail(Error::Draining)),
            _ if !self.facts.room => Some(Decision::fail(Error::Full)),
            Gate::Backlogged => Some(Decision::reply(Answer::Later)),
            Gate::Open => None,
        }
    }

    fn is_examined(&self, record: &Record<'a>) -> bool {
        let current = |hold: Hold| self.facts.holder_lives && self.facts.now < hold.deadline;
        record.hold().is_some_and(current)
    }

    fn out_of_attempts<'r>(&self, record: &'r mut Record<'a>) -> &'r mut Record<'a> {
        if let Phase::InDoubt { mut doubt, run, .. } = record.phase
            && doubt.cause != Cause::OutOfAttempts
        {
            doubt.cause = Cause::OutOfAttempts;
            let since = record.since;
            let phase = Phase::InDoubt { doubt, run, examiner: None };
            self.enter(record, phase, Reason::Doubted(doubt.cause));
            record.since = since;
        }
        record
    }
}

fn grant(record: &Record<'_>) -> Grant {
    Grant {
        attempt: record.attempt,
        token: record.token,
        request: record.request.map(Blob::to_owned),
        steps: record.owned_steps(),
    }
}
