//! The bounded history that each record keeps of its own changes.

use std::fmt;
use std::time::SystemTime;

use bincode::{BorrowDecode, Decode, Encode};

use super::record::Record;
use super::time::{Millis, Viewpoint};
use super::view::{Cause, State};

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

impl<'a> Record<'a> {
    pub(super) fn remember(&mut self, transition: Transition<'a>) {
        if self.history.len() >= MAX_HISTORY {
            self.history.remove(1);
        }
        self.history.push(transition);
    }

    pub(super) fn events(&self, from: Viewpoint) -> Vec<Event> {
        let event = |stored: &Transition<'_>| Event {
            at: from.show(self.created.saturating_add(stored.after)),
            from: stored.from,
            to: stored.to,
            reason: stored.reason,
            attempt: stored.attempt,
            pid: stored.pid,
            actor: stored.actor.to_owned(),
            note: stored.note.to_owned(),
        };
        self.history.iter().map(event).collect()
    }
}
