//! Operations that let a key or a holder in: accept, claim, take and examine.

use super::{Decision, Downstream, Gate, Growth, Turn};
use crate::error::Error;
use crate::proto::history::Reason;
use crate::proto::name::NameRef;
use crate::proto::op::{Action, Answer, Examination, Grant, Terms, Verdict};
use crate::proto::payload::{Blob, Payload};
use crate::proto::record::{Before, Doubt, Hold, InLane, Phase, Record, Run};
use crate::proto::state::Cause;
use crate::proto::time::{Millis, NEVER};
use crate::proto::view::Stored;

impl<'a> Turn<'a, '_> {
    /// `earlier` is from a record that is still stored, though its key is absent.
    pub(super) fn on_absent<'r>(
        &self,
        name: NameRef<'a>,
        stored: &'r mut Option<Record<'a>>,
        earlier: Option<Downstream>,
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
        let marked = self.facts.mark.map(|mark| mark.downstream_for(&fingerprint));
        let record = stored.insert(Record {
            created: now,
            since: now,
            retention: self.op.policy.retention,
            queued,
            in_lane: self
                .op
                .policy
                .lane
                .as_deref()
                .map(|name| InLane { name, order: self.facts.token }),
            downstream: earlier.or(marked).unwrap_or(Downstream::Generation(0)),
            forget_after: self.op.policy.forget_after,
            request: request.as_ref().map(Payload::view),
            ..Record::new(name, fingerprint, Phase::Paused)
        });
        let decision = if queued {
            self.enter(record, Phase::Accepted { due: self.facts.proven() }, Reason::Accepted);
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
                settled: record.since.saturating_add_signed(self.facts.wall_lead),
                attempt: record.attempt,
            };
            Decision::reply(Answer::Settled(verdict, stored))
        };
        match record.phase {
            Phase::Completed(result) => replay(Verdict::Completed, result),
            Phase::Refused(reason) => replay(Verdict::Refused, reason),
            Phase::Paused => self.start_if_admitted(record),
            Phase::InDoubt { .. } => match self.op.policy.retry_cap {
                Some(cap) if !self.is_examined(record) => match self.bar_to_retry(record, cap) {
                    None => self.start_if_admitted(record),
                    Some(cause) => {
                        let is_changed = self.set_aside(record, cause);
                        self.examine(record, is_changed)
                    }
                },
                // Whoever is looking into it will soon be done, and then this claim can retry.
                Some(_) => self.known(record),
                None => self.examine(record, false),
            },
            _ => self.known(record),
        }
    }

    pub(super) fn take<'r>(&self, record: &'r mut Record<'a>) -> Decision<'r> {
        let now = self.facts.proven();
        match (record.phase, self.op.policy.retry_cap) {
            (Phase::Accepted { due }, _) if due <= now => self.start_if_admitted(record),
            (Phase::InDoubt { doubt, .. }, Some(cap))
                if doubt.due <= now && !self.is_examined(record) =>
            {
                let Some(cause) = self.bar_to_retry(record, cap) else {
                    return self.start_if_admitted(record);
                };
                self.set_aside(record, cause);
                Decision::put(record, Answer::Nothing)
            }
            _ => Decision::reply(Answer::Nothing),
        }
    }

    /// Hands the caller a doubt, to hold if it is old enough for the caller to act on.
    pub(super) fn examine<'r>(&self, record: &'r mut Record<'a>, is_changed: bool) -> Decision<'r> {
        let Phase::InDoubt { doubt, run, .. } = record.phase else {
            return Decision::reply(Answer::Nothing);
        };
        let quiet_for = self.facts.now.saturating_sub(doubt.noticed);
        let is_held = quiet_for >= self.op.examine_after;
        if is_held {
            if self.is_examined(record) {
                return match self.op.action {
                    Action::Examine => Decision::reply(Answer::Nothing),
                    _ => self.known(record),
                };
            }
            // Resolving doubts is how a ledger recovers, so only shutdown stops it.
            if self.facts.gate == Gate::Draining {
                return Decision::fail(Error::Draining);
            }
            let deadline = self.after(self.op.policy.deadline);
            let examiner = Some(Hold { ticket: self.op.ticket, deadline });
            record.phase = Phase::InDoubt { doubt, run, examiner };
        }
        let answer = Answer::InDoubt(Box::new(Examination {
            quiet_for,
            grant: grant(record, self.facts.now),
            status: record.status(self.facts.viewpoint()),
            failure: record.failure.map(Blob::to_owned),
            is_held,
        }));
        // A doubt's age counts from when it was first seen, so that sighting is stored.
        if is_held || self.facts.room && (is_changed || self.has_new_doubt) {
            Decision::put(record, answer)
        } else {
            Decision::reply(answer)
        }
    }

    pub(super) fn known(&self, record: &Record<'a>) -> Decision<'static> {
        Decision::reply(Answer::Known(Box::new(record.status(self.facts.viewpoint()))))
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
        let answer = Answer::Granted(grant(record, self.facts.now));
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

    /// Why `retry_doubts` may not run the work again. Outside systems forget downstream keys.
    fn bar_to_retry(&self, record: &Record<'a>, cap: u32) -> Option<Cause> {
        let first_doubt = record.first_doubt.unwrap_or(record.created);
        if record.attempt >= cap {
            Some(Cause::OutOfAttempts)
        } else {
            // A doubt from the future, or from before a gap of unknown length, can be of any age.
            let age = match self.facts.unknown_gap_at {
                Some(gap) if first_doubt <= gap => NEVER - 1,
                _ => self.facts.now.abs_diff(first_doubt),
            };
            let is_late = age >= self.op.policy.retry_window();
            is_late.then_some(Cause::TooLateToRetry)
        }
    }

    /// Takes a doubt out of its queue. False if that was done before.
    fn set_aside(&self, record: &mut Record<'a>, cause: Cause) -> bool {
        let (Phase::InDoubt { doubt, run, .. }, since) = (record.phase, record.since) else {
            return false;
        };
        if doubt.cause == cause {
            return false;
        }
        record.was_late = record.arose_from_deadline(doubt);
        let phase = Phase::InDoubt { doubt: Doubt { cause, ..doubt }, run, examiner: None };
        self.enter(record, phase, Reason::Doubted(cause));
        record.since = since;
        true
    }
}

fn grant(record: &Record<'_>, now: Millis) -> Grant {
    Grant {
        attempt: record.attempt,
        token: record.token,
        terms: Terms {
            fingerprint: record.fingerprint,
            downstream: record.downstream,
            created: record.created,
            retention: record.retention,
            granted: now,
            is_doubt: matches!(record.phase, Phase::InDoubt { .. }),
            is_retry: record.run().is_some_and(|run| matches!(run.before, Before::InDoubt { .. })),
        },
        request: record.request.map(Blob::to_owned),
        steps: record.owned_steps(),
    }
}
