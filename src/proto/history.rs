//! The bounded history that each record keeps of its own changes.

use std::fmt;
use std::time::SystemTime;

use bincode::{BorrowDecode, Decode, Encode};

use super::state::{Cause, State};
use super::time::{Millis, Viewpoint};

const MAX_HISTORY: usize = 16;

/// Why a key changed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub enum Reason {
    /// It was recorded for later.
    Accepted,
    /// An attempt began.
    Claimed,
    /// Its attempt reported the outcome.
    Settled,
    /// Its attempt did nothing.
    Released,
    /// Its outcome became unknown.
    Doubted(Cause),
    /// Whoever looked into the doubt found the outcome.
    Resolved,
    /// Whoever looked into the doubt found that the work did not happen.
    DidNotHappen,
    /// Another attempt began in spite of the doubt.
    Retried,
    /// An attempt that had passed its deadline showed that it was alive.
    Renewed,
    /// Its claim was cancelled before the work began.
    Cancelled,
    /// It was [cancelled](crate::Scope::cancel) while it waited to be taken.
    Withdrawn,
    /// Its retention was [lengthened](crate::Scope::keep), and its state stayed as it was.
    Kept,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Accepted => "accepted",
            Self::Claimed => "claimed",
            Self::Settled => "settled",
            Self::Released => "released",
            Self::Doubted(cause) => return cause.fmt(f),
            Self::Resolved => "resolved",
            Self::DidNotHappen => "did not happen",
            Self::Retried => "retried",
            Self::Renewed => "renewed",
            Self::Withdrawn => "withdrawn",
            Self::Cancelled => "cancelled",
            Self::Kept => "kept longer",
        })
    }
}

/// One change in a key's history. A key keeps its first change and its latest 15.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When it was recorded.
    pub at: SystemTime,
    /// The state before; `None` for absent.
    pub from: Option<State>,
    /// The state after.
    pub to: State,
    /// Why it changed.
    pub reason: Reason,
    /// The number of the latest attempt at the time.
    pub attempt: u32,
    /// The process that recorded it.
    pub pid: u32,
    /// That process's [`actor`](crate::Builder::actor).
    pub actor: String,
    /// The [`note`](crate::Scope::note) of the scope that it went through.
    pub note: String,
}

/// An event as stored.
#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct Transition<'a> {
    /// Counted from the record's creation.
    pub after: Millis,
    pub from: Option<State>,
    pub to: State,
    pub reason: Reason,
    pub attempt: u32,
    pub pid: u32,
    pub actor: &'a str,
    pub note: &'a str,
}

impl Transition<'_> {
    pub(super) fn add_to(self, history: &mut Vec<Self>) {
        if history.len() >= MAX_HISTORY {
            history.remove(1);
        }
        history.push(self);
    }

    /// As users see it, for a record that was `created` then.
    pub(super) fn event(&self, created: Millis, from: Viewpoint) -> Event {
        Event {
            at: from.show(created.saturating_add(self.after)),
            from: self.from,
            to: self.to,
            reason: self.reason,
            attempt: self.attempt,
            pid: self.pid,
            actor: self.actor.to_owned(),
            note: self.note.to_owned(),
        }
    }
}
