//! Owned, read-only views of a record, as users see them.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use super::downstream::DownstreamKey;
use super::history::Event;
use super::name::Name;
use super::payload::{Blob, Fingerprint, Payload};
use super::record::{Phase, Record};
use super::state::{Cause, State};
use super::time::{Millis, NEVER, Viewpoint, system_time};

/// Where a key stands, without its contents. Times are by the wall clock as it now stands, so
/// they move if it is corrected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its state.
    pub state: State,
    /// Why it is in doubt, if it is.
    pub cause: Option<Cause>,
    /// The fingerprint that it was first claimed with.
    pub fingerprint: Fingerprint,
    /// The number of its latest attempt, from 1; 0 before the first.
    pub attempt: u32,
    /// That attempt's fencing token.
    pub token: u64,
    /// When it was first claimed or accepted.
    pub created_at: SystemTime,
    /// When its state began. For a holder that died, when its attempt began.
    pub since: SystemTime,
    /// How long ago `since` was, when this was read.
    pub age: Duration,
    /// When its holder's deadline passes, if it has one.
    pub deadline: Option<SystemTime>,
    /// When it becomes absent, if it ever does in its present state.
    pub expires_at: Option<SystemTime>,
    downstream_key: DownstreamKey,
}

impl Status {
    /// The [downstream key](crate::Ctx::downstream_key) that its attempts are given.
    pub fn downstream_key(&self) -> String {
        self.downstream_key.text()
    }
}

/// The outcome that a settled key replays. Dereferences to its [`Payload`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub(crate) payload: Payload,
    pub(crate) settled: Millis,
    pub(crate) attempt: u32,
}

impl Stored {
    /// When the key was settled.
    pub fn settled_at(&self) -> SystemTime {
        system_time(self.settled)
    }

    /// The number of the key's last attempt.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Takes the payload.
    pub fn into_payload(self) -> Payload {
        self.payload
    }
}

impl Deref for Stored {
    type Target = Payload;

    fn deref(&self) -> &Payload {
        &self.payload
    }
}

/// A read-only view of all that is stored about a key. Dereferences to its [`Status`].
#[derive(Clone)]
pub struct Entry {
    pub(crate) name: Name,
    status: Status,
    result: Option<Payload>,
    failure: Option<Payload>,
    lane: Option<String>,
    request: Option<Payload>,
    steps: Vec<(String, Payload)>,
    history: Vec<Event>,
}

impl Entry {
    /// The key.
    pub fn key(&self) -> &[u8] {
        self.name.view().key()
    }

    /// The scopes that hold it, outermost first.
    pub fn scope(&self) -> Vec<String> {
        self.name.view().path()
    }

    /// The result of a completed key, or the reason of a refused one.
    pub fn result(&self) -> Option<&Payload> {
        self.result.as_ref()
    }

    /// What the attempt in doubt said when it [failed](crate::Outcome::failed), if anything.
    pub fn failure(&self) -> Option<&Payload> {
        self.failure.as_ref()
    }

    /// The [lane](crate::Request::in_lane) that it is in, until it is settled.
    pub fn lane(&self) -> Option<&str> {
        self.lane.as_deref()
    }

    /// The stored request. Settling discards it.
    pub fn request(&self) -> Option<&Payload> {
        self.request.as_ref()
    }

    /// The recovery points, by name, oldest first. Settling discards them.
    pub fn steps(&self) -> &[(String, Payload)] {
        &self.steps
    }

    /// Its changes, oldest first.
    pub fn history(&self) -> &[Event] {
        &self.history
    }
}

impl Deref for Entry {
    type Target = Status;

    fn deref(&self) -> &Status {
        &self.status
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("status", &self.status).finish_non_exhaustive()
    }
}

impl Record<'_> {
    pub(crate) fn status(&self, from: Viewpoint) -> Status {
        let finite = |time| (time != NEVER).then(|| from.show(time));
        Status {
            state: self.state(),
            cause: match self.phase {
                Phase::InDoubt { doubt, .. } => Some(doubt.cause),
                _ => None,
            },
            fingerprint: self.fingerprint,
            attempt: self.attempt,
            token: self.token,
            created_at: from.show(self.created),
            since: from.show(self.since),
            age: Duration::from_millis(from.now.saturating_sub(self.since)),
            deadline: self.hold().and_then(|hold| finite(hold.deadline)),
            expires_at: finite(self.expires()),
            downstream_key: self.downstream.key(self.name, &self.fingerprint, ""),
        }
    }

    pub(crate) fn entry(&self, from: Viewpoint) -> Entry {
        Entry {
            name: self.name.to_owned(),
            status: self.status(from),
            result: match self.phase {
                Phase::Completed(blob) | Phase::Refused(blob) => Some(blob.to_owned()),
                _ => None,
            },
            failure: self.failure.filter(|_| self.state() == State::InDoubt).map(Blob::to_owned),
            lane: self.in_lane.map(|lane| lane.name.to_owned()),
            request: self.request.map(Blob::to_owned),
            steps: self.owned_steps(),
            history: self.history.iter().map(|it| it.event(self.created, from)).collect(),
        }
    }

    pub(super) fn owned_steps(&self) -> Vec<(String, Payload)> {
        let steps = self.steps.iter();
        steps.map(|step| (step.name.to_owned(), step.result.to_owned())).collect()
    }
}
