//! What callers ask of the state machine, and what it answers.

use std::sync::Arc;

use super::downstream::Downstream;
use super::name::Name;
use super::payload::{Fingerprint, Payload};
use super::policy::Policy;
use super::record::Ticket;
use super::state::Cause;
use super::time::Millis;
use super::view::{Entry, Status, Stored};

#[derive(Clone)]
pub(crate) struct Op {
    /// With an empty key, the operation is on the scope's queue: see [`Op::selection`].
    pub name: Name,
    /// The hold that the operation creates or acts under.
    pub ticket: Ticket,
    pub action: Action,
    pub policy: Arc<Policy>,
    /// How long a doubt must have been quiet for the caller to act on it. A younger one is only
    /// reported, which takes no hold and so needs no write.
    pub examine_after: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Completed,
    Refused,
    /// Refused for a fault in the request itself, so that a corrected one may take the key over.
    Correctable,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Get,
    Expire,
    /// Lengthens the key's retention to this, if it is shorter.
    Keep(Millis),
    /// Deletes the record if the key has become absent. It is how a store drops a forgotten doubt.
    Sweep,
    /// Reads the [mark](super::Mark) that the operation is named for.
    ReadMark,
    /// Refuses an item that is waiting to be taken.
    Withdraw,
    Accept(Fingerprint, Option<Payload>),

    // These create a hold.
    Claim(Fingerprint, Option<Payload>),
    Take {
        limit: usize,
        /// Whether the queues of the scopes inside count too.
        nested: bool,
    },
    Examine,

    // These need one.
    Settle(Verdict, Payload),
    /// Puts the key in doubt, with what the attempt said.
    Fail(Payload),
    Release,
    /// A release that names how long a queued item waits.
    Postpone(Millis),
    Renew(Millis),
    /// Saves a recovery point, unless that takes all of them past `limit` bytes.
    Step {
        name: String,
        result: Payload,
        limit: usize,
    },
    Retry,
    DidNotHappen,

    // These end a hold if it exists, and do nothing otherwise.
    Abandon(Cause),
    Cancel,
}

impl Op {
    /// What to apply if nobody will hear this operation's answer, so that no hold is left
    /// without a holder. It is harmless whether or not the operation took effect.
    pub(crate) fn cleanup(&self) -> Option<Self> {
        let action = match self.action {
            Action::Claim(..) | Action::Take { .. } | Action::Examine | Action::Retry => {
                Action::Cancel
            }
            Action::Settle(..)
            | Action::Fail(_)
            | Action::Release
            | Action::Postpone(_)
            | Action::DidNotHappen => Action::Abandon(Cause::NotRecorded),
            Action::Abandon(_) | Action::Cancel => self.action.clone(),
            Action::Get
            | Action::Expire
            | Action::Keep(_)
            | Action::Sweep
            | Action::Withdraw
            | Action::ReadMark
            | Action::Accept(..)
            | Action::Renew(_)
            | Action::Step { .. } => {
                return None;
            }
        };
        Some(Self {
            name: self.name.clone(),
            ticket: self.ticket,
            action,
            policy: self.policy.clone(),
            examine_after: 0,
        })
    }

    /// The bytes of the user's data that it carries.
    pub(crate) fn payload_len(&self) -> usize {
        match &self.action {
            Action::Accept(_, Some(payload))
            | Action::Claim(_, Some(payload))
            | Action::Settle(_, payload)
            | Action::Fail(payload)
            | Action::Step { result: payload, .. } => payload.bytes.len(),
            _ => 0,
        }
    }

    pub(crate) fn may_add_key(&self) -> bool {
        matches!(self.action, Action::Claim(..) | Action::Accept(..))
    }

    /// Whether the caller holds nothing unless this operation takes effect.
    pub(crate) fn begins_hold(&self) -> bool {
        matches!(self.action, Action::Claim(..) | Action::Take { .. } | Action::Examine)
    }

    /// Whether the caller expects to hold the key afterwards.
    pub(crate) fn acquires(&self) -> bool {
        self.begins_hold() || matches!(self.action, Action::Retry)
    }
}

/// What a new holder learns of its key.
#[derive(Debug)]
pub(crate) struct Grant {
    pub attempt: u32,
    pub token: u64,
    pub terms: Terms,
    pub request: Option<Payload>,
    pub steps: Vec<(String, Payload)>,
}

/// The use of a key that a hold belongs to. A key that has been absent starts a new use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub fingerprint: Fingerprint,
    pub downstream: Downstream,
    pub created: Millis,
    pub retention: Millis,
    /// When the hold began.
    pub granted: Millis,
    /// Whether the attempt follows one that is in doubt.
    pub is_retry: bool,
    /// Whether the hold is on a doubt, and not on an attempt.
    pub is_doubt: bool,
}

/// A doubt that the caller has met.
#[derive(Debug)]
pub(crate) struct Examination {
    pub grant: Grant,
    pub status: Status,
    /// How long the work has been known not to be running.
    pub quiet_for: Millis,
    pub failure: Option<Payload>,
    /// False if it was too young for the caller to act on.
    pub is_held: bool,
}

pub(crate) enum Answer {
    Done,
    /// There was nothing to expire, examine or take.
    Nothing,
    /// The store is behind on its flushes. Nothing changed; ask again shortly.
    Later,
    Granted(Grant),
    Taken(Vec<(Name, Grant)>),
    InDoubt(Box<Examination>),
    Settled(Verdict, Stored),
    /// Done, but there was no room for the result or the failure.
    ResultDropped,
    /// To a claim, in progress; to `accept`, a duplicate.
    Known(Box<Status>),
    Mismatch(Box<Status>),
    Found(Box<Entry>),
    /// How often a key has been expired by hand, as of `now`.
    Marked {
        generation: u32,
        now: Millis,
    },
}
