//! What goes into `run`, and what comes out.

use std::fmt;

use crate::error::{Error, Result};
use crate::proto::{Payload, Status};
use crate::value::IntoPayload;

/// What the work knows of its own outcome. If it does not know, it returns `Err` instead.
#[derive(Debug)]
pub enum Outcome<T, E> {
    /// It is done. Every retry gets this value.
    Done(T),
    /// It met a final no. Made by [`refused`](Self::refused).
    Refused(Result<Payload>),
    /// It certainly did nothing. Made by [`not_done`](Self::not_done).
    NotDone(E),
}

impl<T, E> Outcome<T, E> {
    /// A final no, such as a declined card. Every retry gets this reason.
    pub fn refused(reason: impl IntoPayload) -> Self {
        Self::Refused(reason.into_payload())
    }

    /// The work certainly did nothing, as when it could not connect, so a retry may run it.
    /// A timeout is not such a case.
    pub fn not_done(error: E) -> Self {
        Self::NotDone(error)
    }
}

/// The value of work that is done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ran<T> {
    /// What the work gave.
    pub value: T,
    /// Whether it came from an earlier run.
    pub replayed: bool,
}

/// Why [`run`](crate::Scope::run) has no recorded value to give.
pub enum RunError<T, E> {
    /// The work was refused, now or before, for this reason.
    Refused(Payload),
    /// The work said that it did nothing. The key is as it was before.
    NotDone(E),
    /// The work failed without saying what happened. The key is now in doubt.
    Unknown(E),
    /// An earlier attempt's outcome is unknown, so the work did not run.
    InDoubt(Box<Status>),
    /// Someone else has the key, so the work did not run.
    InProgress(Box<Status>),
    /// The key belongs to a request with another fingerprint, so the work did not run.
    Mismatch(Box<Status>),
    /// The work is done, but its value was not saved. The key is completed or in doubt.
    Unrecorded {
        /// What the work gave.
        value: T,
        /// Why it was not saved.
        cause: Error,
    },
    /// The work is done, but it passed its deadline, and someone has retried or settled the key.
    Superseded {
        /// What the work gave.
        value: T,
    },
    /// The work was done before, but its value is [unavailable](Error::ResultUnavailable) or
    /// [no longer decodes](Error::Decode). It did not run again.
    Undecodable(Error),
    /// The ledger could not claim the key, or could not record a refusal or a release.
    Ledger(Error),
}

impl<T, E> From<Error> for RunError<T, E> {
    fn from(error: Error) -> Self {
        Self::Ledger(error)
    }
}

impl<T, E: fmt::Display> fmt::Display for RunError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(_) => f.write_str("the work was refused for good"),
            Self::NotDone(error) => write!(f, "the work was not done, and can be retried: {error}"),
            Self::Unknown(error) => {
                write!(f, "the work's outcome is unknown, so its key is in doubt: {error}")
            }
            Self::InDoubt(_) => {
                f.write_str("an earlier attempt's outcome is unknown; resolve the key first")
            }
            Self::InProgress(_) => {
                f.write_str("the work is in progress elsewhere; ask again later")
            }
            Self::Mismatch(_) => f.write_str("the key was first used for a different request"),
            Self::Unrecorded { cause, .. } => {
                write!(f, "the work is done, but its value was not saved: {cause}")
            }
            Self::Superseded { .. } => {
                f.write_str("the work is done, but someone has retried or settled its key since")
            }
            Self::Undecodable(error) => {
                write!(f, "the work was done before, but cannot be replayed: {error}")
            }
            Self::Ledger(error) => error.fmt(f),
        }
    }
}

/// Leaves the value out, so that results stay out of logs.
impl<T, E: fmt::Debug> fmt::Debug for RunError<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, field): (_, &dyn fmt::Debug) = match self {
            Self::Refused(reason) => ("Refused", reason),
            Self::NotDone(error) => ("NotDone", error),
            Self::Unknown(error) => ("Unknown", error),
            Self::InDoubt(status) => ("InDoubt", status),
            Self::InProgress(status) => ("InProgress", status),
            Self::Mismatch(status) => ("Mismatch", status),
            Self::Undecodable(error) => ("Undecodable", error),
            Self::Ledger(error) => ("Ledger", error),
            Self::Unrecorded { cause, .. } => {
                return f.debug_struct("Unrecorded").field("cause", cause).finish_non_exhaustive();
            }
            Self::Superseded { .. } => return f.debug_struct("Superseded").finish_non_exhaustive(),
        };
        f.debug_tuple(name).field(field).finish()
    }
}

impl<T, E: fmt::Debug + fmt::Display> std::error::Error for RunError<T, E> {}
