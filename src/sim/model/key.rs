//! What the contract says of one key.

use std::collections::BTreeSet;

use super::gist::{Gist, Said, hash};
use crate::proto::{Action, Cause, Fingerprint, Millis, NEVER, Op, State, Ticket, Verdict};

/// What a decision depends on, apart from the keys.
pub(in crate::sim) struct Moment {
    pub now: Millis,
    /// The time by which keys must have expired.
    pub proven: Millis,
    /// The latest time by which upkeep may have swept them.
    pub latest: Millis,
    pub unknown_gap_at: Option<Millis>,
    pub live_owners: BTreeSet<u64>,
}

impl Moment {
    fn holds(&self, (ticket, deadline): (Ticket, Millis)) -> bool {
        self.live_owners.contains(&ticket.owner) && self.now < deadline
    }

    fn after(&self, span: Millis) -> Millis {
        self.now.saturating_add(span)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Doubt {
    cause: Cause,
    noticed: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    ticket: Ticket,
    /// The doubt that it retries.
    retries: Option<Doubt>,
    /// The attempt that cancelling this one would give the key back to.
    previous: Option<Ticket>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Accepted,
    Running { run: Run, since: Millis, deadline: Millis },
    InDoubt { doubt: Doubt, run: Option<Run>, examiner: Option<(Ticket, Millis)> },
    Settled { verdict: Verdict, expires: Millis },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Key {
    pub fingerprint: Fingerprint,
    retention: Millis,
    forget_after: Millis,
    queued: bool,
    attempts: u32,
    first_doubt: Option<Millis>,
    /// Its result if it is settled, and otherwise its failure.
    said: Said,
    phase: Phase,
}

impl Key {
    fn new(fingerprint: Fingerprint, op: &Op) -> Self {
        Self {
            fingerprint,
            retention: op.policy.retention,
            forget_after: op.policy.forget_after,
            queued: matches!(op.action, Action::Accept(..)),
            attempts: 0,
            first_doubt: None,
            said: None,
            phase: Phase::Accepted,
        }
    }

    fn expires(&self) -> Millis {
        match self.phase {
            Phase::Settled { expires, .. } => expires,
            Phase::InDoubt { doubt, examiner: None, .. } => {
                doubt.noticed.saturating_add(self.forget_after)
            }
            _ => NEVER,
        }
    }

    pub(super) fn may_be_gone(&self, moment: &Moment) -> bool {
        match self.phase {
            // Its holder may have been alive and late when upkeep looked.
            Phase::Running { deadline, .. } => {
                deadline.saturating_add(self.forget_after) <= moment.latest
            }
            _ => self.expires() <= moment.latest,
        }
    }

    pub(super) fn seen_at(&self, moment: &Moment) -> Option<Self> {
        let mut key = self.clone();
        match &mut key.phase {
            &mut Phase::Running { run, since, deadline }
                if !moment.holds((run.ticket, deadline)) =>
            {
                let (cause, arose, noticed) = if moment.live_owners.contains(&run.ticket.owner) {
                    (Cause::DeadlinePassed, deadline, deadline)
                } else {
                    (Cause::HolderDied, since, moment.now)
                };
                key.doubt(Doubt { cause, noticed }, arose, None);
                key.phase = Phase::InDoubt {
                    doubt: Doubt { cause, noticed },
                    run: Some(run),
                    examiner: None,
                };
            }
            Phase::InDoubt { doubt, .. } => doubt.noticed = doubt.noticed.min(moment.now),
            _ => {}
        }
        Some(key).filter(|key| key.expires() > moment.proven)
    }

    /// Ends the attempt in doubt. Whoever is already looking into it goes on.
    fn doubt(&mut self, doubt: Doubt, arose: Millis, failure: Said) {
        let mut examiner = None;
        match self.phase {
            Phase::Running { since, .. } => {
                self.first_doubt.get_or_insert(arose.min(since + 12 * 3_600_000));
            }
            Phase::InDoubt { examiner: looking, .. } => examiner = looking,
            _ => {}
        }
        (self.phase, self.said) = (Phase::InDoubt { doubt, run: None, examiner }, failure);
    }

    fn start(&mut self, op: &Op, moment: &Moment) -> Gist {
        let (retries, previous) = match self.phase {
            Phase::InDoubt { doubt, run, .. } => (Some(doubt), run.map(|run| run.ticket)),
            _ => (None, None),
        };
        let run = Run { ticket: op.ticket, retries, previous };
        let deadline = moment.after(op.policy.deadline);
        self.phase = Phase::Running { run, since: moment.now, deadline };
        self.attempts += 1;
        Gist::Granted
    }

    /// False unless the item was waiting.
    pub(super) fn take(&mut self, op: &Op, moment: &Moment) -> bool {
        self.phase == Phase::Accepted && self.start(op, moment) == Gist::Granted
    }

    /// Undoes a `take` by the operation's ticket.
    pub(super) fn give_back(&mut self, op: &Op, moment: &Moment) {
        let is_held = matches!(self.phase, Phase::Running { run, .. } if run.ticket == op.ticket);
        if is_held && self.seen_at(moment).is_some() {
            (self.phase, self.attempts) = (Phase::Accepted, self.attempts - 1);
        }
    }

    /// Why `retry_doubts` may not run it again.
    fn bar_to_retry(&self, op: &Op, cap: u32, moment: &Moment) -> Option<Cause> {
        let (first, window) = (self.first_doubt.unwrap(), op.policy.retry_window());
        let is_of_unknown_age = moment.unknown_gap_at.is_some_and(|gap| first <= gap);
        if self.attempts >= cap {
            Some(Cause::OutOfAttempts)
        } else {
            (window != NEVER && (is_of_unknown_age || moment.now.abs_diff(first) >= window))
                .then_some(Cause::TooLateToRetry)
        }
    }

    /// A claim or an examination meets a doubt that nobody holds.
    fn meet_doubt(&mut self, op: &Op, moment: &Moment) -> Gist {
        let cap = op.policy.retry_cap.filter(|_| matches!(op.action, Action::Claim(..)));
        let bar = cap.map(|cap| self.bar_to_retry(op, cap, moment));
        match (bar, &mut self.phase) {
            (Some(None), _) => self.start(op, moment),
            (bar, Phase::InDoubt { doubt, examiner, .. }) => {
                doubt.cause = bar.flatten().unwrap_or(doubt.cause);
                *examiner = Some((op.ticket, moment.after(op.policy.deadline)));
                Gist::InDoubt(Some(doubt.cause), self.said)
            }
            _ => unreachable!("the key is in doubt"),
        }
    }

    fn found(&self) -> Gist {
        match self.phase {
            Phase::Accepted => Gist::Found(State::Accepted, None, None),
            Phase::Running { .. } => Gist::Found(State::InProgress, None, None),
            Phase::InDoubt { doubt, .. } => {
                Gist::Found(State::InDoubt, Some(doubt.cause), self.said)
            }
            Phase::Settled { verdict: Verdict::Completed, .. } => {
                Gist::Found(State::Completed, None, self.said)
            }
            Phase::Settled { .. } => Gist::Found(State::Refused, None, self.said),
        }
    }
}

pub(super) fn predict(slot: &mut Option<Key>, op: &Op, is_saved: bool, moment: &Moment) -> Gist {
    if let Action::Claim(fingerprint, _) | Action::Accept(fingerprint, _) = op.action {
        match slot {
            Some(key) if key.fingerprint == fingerprint => {}
            None
            | Some(Key { phase: Phase::Settled { verdict: Verdict::Correctable, .. }, .. }) => {
                let key = slot.insert(Key::new(fingerprint, op));
                return if key.queued { Gist::Done } else { key.start(op, moment) };
            }
            Some(_) => return Gist::Mismatch,
        }
    }
    let Some(key) = slot else { return without_hold(op) };
    match (&op.action, key.phase) {
        (Action::Claim(..), Phase::Settled { verdict: Verdict::Completed, .. }) => {
            Gist::Replay(Verdict::Completed, key.said)
        }
        (Action::Claim(..), Phase::Settled { .. }) => Gist::Replay(Verdict::Refused, key.said),
        (Action::Claim(..) | Action::Examine, Phase::InDoubt { examiner, .. })
            if !examiner.is_some_and(|hold| moment.holds(hold)) =>
        {
            key.meet_doubt(op, moment)
        }
        (Action::Claim(..) | Action::Accept(..), _) => Gist::Known,
        (Action::Get, _) => key.found(),
        (Action::Expire, Phase::Settled { .. }) => {
            *slot = None;
            Gist::Done
        }
        (Action::Expire, _) => Gist::Unsettled,
        _ => predict_for_holder(slot, op, is_saved, moment),
    }
}

fn without_hold(op: &Op) -> Gist {
    match op.action {
        Action::Settle(..)
        | Action::Fail(_)
        | Action::Release
        | Action::Retry
        | Action::DidNotHappen => Gist::Superseded,
        _ => Gist::Nothing,
    }
}

fn predict_for_holder(slot: &mut Option<Key>, op: &Op, is_saved: bool, moment: &Moment) -> Gist {
    let Some(key) = slot else { return without_hold(op) };
    let (run, examiner) = match key.phase {
        Phase::Running { run, .. } => (Some(run), None),
        Phase::InDoubt { run, examiner, .. } => (run, examiner),
        _ => (None, None),
    };
    let mine = run.filter(|run| run.ticket == op.ticket);
    if mine.is_none() && examiner.is_none_or(|(ticket, _)| ticket != op.ticket) {
        return without_hold(op);
    }
    let doubt = |cause| Doubt { cause, noticed: moment.now };
    if mine.is_some() && matches!(op.action, Action::Cancel) {
        key.attempts = key.attempts.saturating_sub(1);
    }
    match (&op.action, mine) {
        (Action::Settle(verdict, result), _) => {
            key.phase = Phase::Settled { verdict: *verdict, expires: moment.after(key.retention) };
            (key.said, key.first_doubt) = (hash(result).filter(|_| is_saved), None);
        }
        (Action::Retry, None) => return key.start(op, moment),
        (Action::Abandon(cause), Some(_)) => key.doubt(doubt(*cause), moment.now, None),
        (Action::Fail(failure), Some(_)) => {
            key.doubt(doubt(Cause::OutcomeUnknown), moment.now, hash(failure).filter(|_| is_saved));
        }
        (Action::Abandon(_) | Action::Cancel, None) => {
            if let Phase::InDoubt { examiner, .. } = &mut key.phase {
                *examiner = None;
            }
        }
        (Action::Release, Some(Run { retries: Some(doubt), .. })) => {
            key.phase = Phase::InDoubt { doubt, run: None, examiner: None };
        }
        (Action::Cancel, Some(Run { retries: Some(doubt), previous, .. })) => {
            let run = previous.map(|ticket| Run { ticket, retries: Some(doubt), previous: None });
            key.phase = Phase::InDoubt { doubt, run, examiner: None };
        }
        _ if key.queued => (key.phase, key.said, key.first_doubt) = (Phase::Accepted, None, None),
        _ => *slot = None,
    }
    Gist::Done
}
