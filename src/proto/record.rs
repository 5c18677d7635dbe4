//! All that is stored about one key. A record borrows from its stored bytes and its operation.
//!
//! bincode is positional: the order of fields and variants here is the file format.

use bincode::{BorrowDecode, Decode, Encode};

use super::downstream::Downstream;
use super::history::Transition;
use super::name::NameRef;
use super::payload::{Blob, Fingerprint};
use super::state::{Cause, State};
use super::time::{Millis, NEVER};

/// Names one hold on a key. The caller picks it, so it can undo a claim whose answer it never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Ticket {
    /// The handle whose life the hold shares.
    pub owner: u64,
    pub serial: u64,
}

#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct Hold {
    pub ticket: Ticket,
    pub deadline: Millis,
}

/// The latest attempt, for as long as it may still report its outcome.
#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct Run {
    pub ticket: Ticket,
    pub before: Before,
}

/// What an attempt found, so that releasing or cancelling it can put that back.
#[derive(Clone, Copy, Encode, Decode)]
pub(crate) enum Before {
    /// Absent, accepted or paused; the rest of the record tells which.
    Idle {
        due: Millis,
    },
    InDoubt {
        doubt: Doubt,
        since: Millis,
        token: u64,
        runner: Option<Ticket>,
    },
}

#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct Doubt {
    pub cause: Cause,
    /// When the work was last known, or presumed, to be running.
    pub noticed: Millis,
    /// When a queue may hand the item out again.
    pub due: Millis,
}

#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(crate) enum Phase<'a> {
    Accepted {
        due: Millis,
    },
    Running {
        run: Run,
        deadline: Millis,
    },
    Completed(Blob<'a>),
    Refused(Blob<'a>),
    InDoubt {
        doubt: Doubt,
        run: Option<Run>,
        /// The one caller who is looking into it.
        examiner: Option<Hold>,
    },
    Paused,
}

pub(crate) const MAX_STEPS: usize = 256;

/// A recovery point.
#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct Step<'a> {
    pub name: &'a str,
    pub result: Blob<'a>,
}

/// An unsettled item's place in a lane of its scope. A store selects only the item that has the
/// lowest `order` in its lane. That is not recorded, so that settling never needs room to write the
/// next item again.
#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct InLane<'a> {
    pub name: &'a str,
    /// The token that the item was accepted under.
    pub order: u64,
}

#[derive(Clone)]
pub(crate) struct Record<'a> {
    pub name: NameRef<'a>,
    pub fingerprint: Fingerprint,
    pub phase: Phase<'a>,
    pub attempt: u32,
    pub token: u64,
    pub created: Millis,
    /// When the present state began.
    pub since: Millis,
    pub retention: Millis,
    /// Whether the key came through `accept`, and so returns to the queue when released.
    pub queued: bool,
    pub in_lane: Option<InLane<'a>>,
    /// Whether it was refused in a way that lets a different request take the key over.
    pub correctable: bool,
    /// Whether its doubt came of a passed deadline, before being set aside gave it another cause.
    pub was_late: bool,
    pub downstream: Downstream,
    /// How long a doubt stands before the key becomes absent.
    pub forget_after: Millis,
    /// When the key was first in doubt, unless that has been resolved since.
    pub first_doubt: Option<Millis>,
    /// What the attempt in doubt said when it failed.
    pub failure: Option<Blob<'a>>,
    pub request: Option<Blob<'a>>,
    pub steps: Vec<Step<'a>>,
    pub history: Vec<Transition<'a>>,
    /// Extensions that a later release wrote.
    pub unknown: Vec<(u8, &'a [u8])>,
}

impl<'a> Record<'a> {
    pub(super) fn new(name: NameRef<'a>, fingerprint: Fingerprint, phase: Phase<'a>) -> Self {
        Self {
            name,
            fingerprint,
            phase,
            attempt: 0,
            token: 0,
            created: 0,
            since: 0,
            retention: NEVER,
            queued: false,
            in_lane: None,
            correctable: false,
            was_late: false,
            downstream: Downstream::Generation(0),
            forget_after: NEVER,
            first_doubt: None,
            failure: None,
            request: None,
            steps: Vec::new(),
            history: Vec::new(),
            unknown: Vec::new(),
        }
    }

    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Accepted { .. } => State::Accepted,
            Phase::Running { .. } => State::InProgress,
            Phase::Completed(_) => State::Completed,
            Phase::Refused(_) => State::Refused,
            Phase::InDoubt { .. } => State::InDoubt,
            Phase::Paused => State::Paused,
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.state().is_settled()
    }

    /// When the key becomes absent. Of unsettled keys, only a doubt that is to be forgotten does.
    pub(crate) fn expires(&self) -> Millis {
        match self.phase {
            Phase::Completed(_) | Phase::Refused(_) => self.since.saturating_add(self.retention),
            Phase::InDoubt { doubt, examiner: None, .. } => {
                doubt.noticed.saturating_add(self.forget_after)
            }
            _ => NEVER,
        }
    }

    /// The hold whose owner's life bears on the next decision.
    pub(crate) fn hold(&self) -> Option<Hold> {
        match self.phase {
            Phase::Running { run, deadline } => Some(Hold { ticket: run.ticket, deadline }),
            Phase::InDoubt { examiner, .. } => examiner,
            _ => None,
        }
    }

    /// How many callers may yet end a hold on it. One that passed its deadline may still be working.
    pub(crate) fn holders(&self) -> usize {
        let is_late = match self.phase {
            Phase::InDoubt { doubt, run: Some(_), .. }
            | Phase::Running {
                run: Run { before: Before::InDoubt { doubt, runner: Some(_), .. }, .. },
                ..
            } => self.arose_from_deadline(doubt),
            _ => false,
        };
        usize::from(self.hold().is_some()) + usize::from(is_late)
    }

    pub(super) fn arose_from_deadline(&self, doubt: Doubt) -> bool {
        doubt.cause == Cause::DeadlinePassed || doubt.cause.is_set_aside() && self.was_late
    }

    pub(crate) fn run(&self) -> Option<Run> {
        match self.phase {
            Phase::Running { run, .. } => Some(run),
            Phase::InDoubt { run, .. } => run,
            _ => None,
        }
    }
}
