//! What goes into `run`, and what comes out.

use std::any::Any;
use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::proto::{Payload, Status};
use crate::value::IntoPayload;

/// What the work says of its own outcome.
///
/// Work is done, refused or not done only when it says so here. Anything else, be it an `Err`, a
/// panic or a crash, leaves its key in doubt.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome<T, E> {
    /// It is done. Every retry gets this value.
    Done(T),
    /// It met a final no. Made by [`refused`](Self::refused).
    Refused(Result<Payload>),
    /// It certainly did nothing. Made by [`not_done`](Self::not_done).
    NotDone(E),
    /// It failed, and may have taken effect. Made by [`failed`](Self::failed).
    Failed(Result<Payload>),
    /// It certainly did nothing, and should wait this long. Made by [`later`](Self::later).
    Later(Duration, E),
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

    /// Like [`not_done`](Self::not_done), but a queue waits for `delay` in place of its
    /// [usual one](crate::Scope::redelivery_delay).
    pub fn later(delay: Duration, error: E) -> Self {
        Self::Later(delay, error)
    }

    /// Like returning `Err`, this puts the key in doubt. It also keeps what the work said, such as
    /// a gateway's error page, and retries get that until the doubt is resolved.
    pub fn failed(failure: impl IntoPayload) -> Self {
        Self::Failed(failure.into_payload())
    }
}

impl<T: Serialize + DeserializeOwned, E> Outcome<T, E> {
    /// The outcome as it is recorded, for a caller that keeps the original.
    pub(crate) fn encoded(&self) -> Outcome<Result<Payload>, &E> {
        match self {
            Self::Done(value) => Outcome::Done(Payload::encode_checked(value)),
            Self::Refused(reason) => Outcome::Refused(reason.clone()),
            Self::NotDone(error) => Outcome::NotDone(error),
            Self::Later(delay, error) => Outcome::Later(*delay, error),
            Self::Failed(failure) => Outcome::Failed(failure.clone()),
        }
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
///
/// Its [`source`](StdError::source) is the ledger's error or the work's. The work's is given if it
/// is an `anyhow::Error`, an `io::Error` or a boxed error. For a type of your own, use
/// [`boxed`](Self::boxed).
#[non_exhaustive]
pub enum RunError<T, E> {
    /// The work was refused, now or before, for this reason.
    Refused(Payload),
    /// The work said that it did nothing. The key is as it was before.
    NotDone(E),
    /// The work failed without saying what happened. The key is now in doubt.
    Unknown(E),
    /// The work [failed](Outcome::failed), now or before, and said this. The key is in doubt.
    Failed(Payload),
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

type Boxed = Box<dyn StdError + Send + Sync>;

impl<T, E: Into<Boxed>> RunError<T, E> {
    /// Boxes the work's error, which makes it the [`source`](StdError::source) whatever its type.
    pub fn boxed(self) -> RunError<T, Boxed> {
        match self {
            Self::NotDone(error) => RunError::NotDone(error.into()),
            Self::Unknown(error) => RunError::Unknown(error.into()),
            Self::Refused(reason) => RunError::Refused(reason),
            Self::Failed(failure) => RunError::Failed(failure),
            Self::InDoubt(status) => RunError::InDoubt(status),
            Self::InProgress(status) => RunError::InProgress(status),
            Self::Mismatch(status) => RunError::Mismatch(status),
            Self::Unrecorded { value, cause } => RunError::Unrecorded { value, cause },
            Self::Superseded { value } => RunError::Superseded { value },
            Self::Undecodable(error) => RunError::Undecodable(error),
            Self::Ledger(error) => RunError::Ledger(error),
        }
    }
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
            Self::Failed(_) => f.write_str("the work failed, and its key is in doubt"),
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
            Self::Failed(failure) => ("Failed", failure),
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

impl<T, E: fmt::Debug + fmt::Display + 'static> StdError for RunError<T, E> {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::NotDone(error) | Self::Unknown(error) => as_source(error),
            Self::Unrecorded { cause, .. } | Self::Undecodable(cause) => Some(cause),
            Self::Ledger(error) => error.source(),
            _ => None,
        }
    }
}

/// The work's error as a source. No one bound admits both `anyhow::Error` and the types that
/// implement `Error`, so the usual ones are recognised by name.
pub(crate) fn as_source(error: &dyn Any) -> Option<&(dyn StdError + 'static)> {
    fn plain<E: StdError + 'static>(error: &dyn Any) -> Option<&(dyn StdError + 'static)> {
        Some(error.downcast_ref::<E>()?)
    }
    None.or_else(|| Some(error.downcast_ref::<anyhow::Error>()?.as_ref()))
        .or_else(|| Some(&**error.downcast_ref::<Boxed>()? as _))
        .or_else(|| Some(&**error.downcast_ref::<Box<dyn StdError>>()?))
        .or_else(|| plain::<std::io::Error>(error))
        .or_else(|| plain::<Error>(error))
}
