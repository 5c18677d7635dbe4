//! The contract as a map, written apart from the state machine so that the two can disagree.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Fingerprint, Millis, Op, Payload, State, Ticket, Verdict};

/// What a decision depends on, apart from the keys.
pub(super) struct Moment {
    pub now: Millis,
    /// Ledger time can fall back across a reboot. A key that had expired by then may stay gone.
    pub latest: Millis,
    pub live_owners: BTreeSet<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    ticket: Ticket,
    after_doubt: bool,
    /// The attempt that cancelling this one would give the key back to.
    previous: Option<Ticket>,
}

#[derive(Clone, Debug, PartialEq)]
enum Phase {
    Accepted,
    Running {
        run: Run,
        deadline: Millis,
    },
    InDoubt {
        run: Option<Run>,
        examiner: Option<(Ticket, Millis)>,
    },
    /// With the hash of the result, if it was saved.
    Settled {
        verdict: Verdict,
        result: Option<u64>,
        expires: Millis,
    },
}

#[derive(Clone, Debug, PartialEq)]
struct Key {
    fingerprint: Fingerprint,
    retention: Millis,
    queued: bool,
    phase: Phase,
}

/// An answer, less what the model does not predict.
#[derive(Debug, PartialEq)]
pub(super) enum Gist {
    Granted,
    InDoubt,
    Known,
    Mismatch,
    Replay(Verdict, Option<u64>),
    Found(State, Option<u64>),
    Done,
    Nothing,
    Superseded,
    Unsettled,
}

fn hash(payload: &Payload) -> Option<u64> {
    payload.bytes().ok().map(xxh3_64)
}

/// `None` for a refusal, which must change nothing.
pub(super) fn gist(answer: &Result<Answer>) -> Option<Gist> {
    Some(match answer {
        Ok(Answer::Granted(_)) => Gist::Granted,
        Ok(Answer::InDoubt(_)) => Gist::InDoubt,
        Ok(Answer::Known(_)) => Gist::Known,
        Ok(Answer::Mismatch(_)) => Gist::Mismatch,
        Ok(Answer::Settled(verdict, stored)) => Gist::Replay(*verdict, hash(stored)),
        Ok(Answer::Found(entry)) => Gist::Found(entry.state, entry.result().and_then(hash)),
        Ok(Answer::Done | Answer::ResultDropped) => Gist::Done,
        Ok(Answer::Nothing | Answer::Taken(_) | Answer::Marked { .. }) => Gist::Nothing,
        Err(Error::Superseded) => Gist::Superseded,
        Err(Error::Unsettled) => Gist::Unsettled,
        Ok(Answer::Later) | Err(_) => return None,
    })
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Model {
    keys: BTreeMap<u8, Key>,
    last_token: u64,
}

impl Model {
    /// Applies an operation, if the contract allows it to have been answered so.
    pub(super) fn allows(&mut self, op: &Op, answer: &Result<Answer>, moment: &Moment) -> bool {
        let Some(gist) = gist(answer) else { return true };
        let Some(&id) = op.name.view().key().first() else {
            return self.allows_on_queue(op, answer, moment);
        };
        let is_saved = !matches!(answer, Ok(Answer::ResultDropped));
        let is_fenced = match answer {
            Ok(Answer::Granted(grant)) => self.fence(grant.token),
            _ => true,
        };
        let allowed = [moment.now, moment.latest].into_iter().find_map(|expiry_time| {
            let stored = self.keys.get(&id).cloned();
            let seen =
                stored.filter(|key| !key.has_expired(expiry_time)).map(|key| key.seen_at(moment));
            let mut key = seen.clone();
            (predict(&mut key, op, is_saved, moment) == gist).then_some((key != seen, key))
        });
        match allowed {
            Some((true, Some(key))) => drop(self.keys.insert(id, key)),
            Some((true, None)) => drop(self.keys.remove(&id)),
            Some((false, _)) => {}
            None => return false,
        }
        is_fenced
    }

    fn fence(&mut self, token: u64) -> bool {
        std::mem::replace(&mut self.last_token, token) < token
    }

    fn allows_on_queue(&mut self, op: &Op, answer: &Result<Answer>, moment: &Moment) -> bool {
        let Ok(Answer::Taken(taken)) = answer else { return false };
        if matches!(op.action, Action::Cancel) {
            for key in self.keys.values_mut() {
                if matches!(key.phase, Phase::Running { run, .. } if run.ticket == op.ticket) {
                    key.phase = Phase::Accepted;
                }
            }
            return true;
        }
        let is_waiting = |key: &Key| key.phase == Phase::Accepted;
        taken.iter().all(|(name, grant)| {
            let key = self.keys.get_mut(&name.view().key()[0]).filter(|key| is_waiting(key));
            key.map(|key| key.start(op, moment)).is_some() && self.fence(grant.token)
        })
    }
}

impl Moment {
    fn holds(&self, (ticket, deadline): (Ticket, Millis)) -> bool {
        self.live_owners.contains(&ticket.owner) && self.now < deadline
    }
}

impl Key {
    fn has_expired(&self, now: Millis) -> bool {
        matches!(self.phase, Phase::Settled { expires, .. } if expires <= now)
    }

    fn seen_at(mut self, moment: &Moment) -> Self {
        if let Phase::Running { run, deadline } = self.phase
            && !moment.holds((run.ticket, deadline))
        {
            self.phase = Phase::InDoubt { run: Some(run), examiner: None };
        }
        self
    }

    fn start(&mut self, op: &Op, moment: &Moment) -> Gist {
        let (after_doubt, previous) = match self.phase {
            Phase::InDoubt { run, .. } => (true, run.map(|run| run.ticket)),
            _ => (false, None),
        };
        let run = Run { ticket: op.ticket, after_doubt, previous };
        self.phase =
            Phase::Running { run, deadline: moment.now.saturating_add(op.policy.deadline) };
        Gist::Granted
    }
}

fn predict(slot: &mut Option<Key>, op: &Op, is_saved: bool, moment: &Moment) -> Gist {
    let new = |fingerprint, queued| Key {
        fingerprint,
        retention: op.policy.retention,
        queued,
        phase: Phase::Accepted,
    };
    let Some(key) = slot else {
        return match op.action {
            Action::Claim(fingerprint, _) => slot.insert(new(fingerprint, false)).start(op, moment),
            Action::Accept(fingerprint, _) => {
                *slot = Some(new(fingerprint, true));
                Gist::Done
            }
            _ => predict_for_holder(slot, op, is_saved, moment),
        };
    };
    match (&op.action, &mut key.phase) {
        (Action::Claim(fingerprint, _) | Action::Accept(fingerprint, _), _)
            if *fingerprint != key.fingerprint =>
        {
            Gist::Mismatch
        }
        (Action::Claim(..), Phase::Settled { verdict, result, .. }) => {
            Gist::Replay(*verdict, *result)
        }
        (Action::Claim(..) | Action::Examine, Phase::InDoubt { examiner, .. })
            if !examiner.is_some_and(|hold| moment.holds(hold)) =>
        {
            *examiner = Some((op.ticket, moment.now.saturating_add(op.policy.deadline)));
            Gist::InDoubt
        }
        (Action::Claim(..) | Action::Accept(..), _) => Gist::Known,
        (Action::Get, Phase::Accepted) => Gist::Found(State::Accepted, None),
        (Action::Get, Phase::Running { .. }) => Gist::Found(State::InProgress, None),
        (Action::Get, Phase::InDoubt { .. }) => Gist::Found(State::InDoubt, None),
        (Action::Get, Phase::Settled { verdict: Verdict::Completed, result, .. }) => {
            Gist::Found(State::Completed, *result)
        }
        (Action::Get, Phase::Settled { result, .. }) => Gist::Found(State::Refused, *result),
        (Action::Expire, Phase::Settled { .. }) => {
            *slot = None;
            Gist::Done
        }
        (Action::Expire, _) => Gist::Unsettled,
        _ => predict_for_holder(slot, op, is_saved, moment),
    }
}

fn predict_for_holder(slot: &mut Option<Key>, op: &Op, is_saved: bool, moment: &Moment) -> Gist {
    let (run, examiner) = match slot.as_ref().map(|key| &key.phase) {
        Some(&Phase::Running { run, .. }) => (Some(run), None),
        Some(&Phase::InDoubt { run, examiner }) => (run, examiner),
        _ => (None, None),
    };
    let mine = run.filter(|run| run.ticket == op.ticket);
    let holds = mine.is_some() || examiner.is_some_and(|(ticket, _)| ticket == op.ticket);
    let Some(key) = slot.as_mut().filter(|_| holds) else {
        return match op.action {
            Action::Settle(..) | Action::Release | Action::Retry | Action::DidNotHappen => {
                Gist::Superseded
            }
            _ => Gist::Nothing,
        };
    };
    key.phase = match (&op.action, mine) {
        (Action::Settle(verdict, result), _) => Phase::Settled {
            verdict: *verdict,
            result: hash(result).filter(|_| is_saved),
            expires: moment.now.saturating_add(key.retention),
        },
        (Action::Retry, None) => return key.start(op, moment),
        (Action::Abandon(_), Some(_)) => Phase::InDoubt { run: None, examiner },
        (Action::Abandon(_) | Action::Cancel, None) => Phase::InDoubt { run, examiner: None },
        (Action::Release, Some(Run { after_doubt: true, .. })) => {
            Phase::InDoubt { run: None, examiner: None }
        }
        (Action::Cancel, Some(Run { after_doubt: true, previous, .. })) => {
            let run = previous.map(|ticket| Run { ticket, after_doubt: true, previous: None });
            Phase::InDoubt { run, examiner: None }
        }
        _ if key.queued => Phase::Accepted,
        _ => {
            *slot = None;
            return Gist::Done;
        }
    };
    Gist::Done
}
