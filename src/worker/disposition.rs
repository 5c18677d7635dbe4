//! What a worker says about a message.

use std::fmt;
use std::time::Duration;

use crate::api::as_source;
use crate::{Cause, Error, Payload, Result};

/// What to tell the queue about a message. `E` is the handler's error.
#[derive(Debug)]
pub enum Disposition<E> {
    /// Its key is settled, durably, by this delivery or an earlier one.
    Acknowledge(Settled),
    /// It is not done, and another delivery may get further.
    Redeliver {
        /// How long to wait, by the scope's [`redelivery_delay`](crate::Scope::redelivery_delay).
        after: Duration,
        /// What stopped it.
        why: Obstacle<E>,
    },
    /// Another delivery would not help. Keep the message where a person will see it, such as a
    /// dead-letter queue: it may not be done.
    SetAside(Obstacle<E>),
}

/// How a message's key was settled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settled {
    /// Whether the work met a final no.
    pub refused: bool,
    /// Whether it was settled before, or by a reconcile hook, so that the handler did not run.
    pub replayed: bool,
    /// The result or the reason; or why the key was settled without it.
    pub result: Result<Payload>,
}

/// Why a message cannot be acknowledged.
#[derive(Debug)]
#[non_exhaustive]
pub enum Obstacle<E> {
    /// Someone else has its key.
    Busy,
    /// The handler said that it did nothing, and the key was released.
    NotDone(E),
    /// The handler failed without saying what happened, and the key is now in doubt.
    Unknown(E),
    /// The handler [failed](crate::Outcome::failed), now or before, and said this. The key is in
    /// doubt.
    Failed(Payload),
    /// An earlier attempt's outcome is unknown, so the handler did not run.
    InDoubt(Cause),
    /// The key belongs to a request with another fingerprint.
    Mismatch,
    /// It has had all the attempts that the scope allows. With the handler's error, if the last
    /// of them was this delivery.
    OutOfAttempts(Option<E>),
    /// Its key, scope or stored request is empty or over a limit.
    Invalid(Error),
    /// The ledger could not claim the key, or could not record the outcome.
    Ledger(Error),
}

impl<E: fmt::Display> fmt::Display for Obstacle<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Busy => f.write_str("the work is in progress elsewhere"),
            Self::NotDone(error) => write!(f, "the work was not done: {error}"),
            Self::Unknown(error) => {
                write!(f, "the work's outcome is unknown, so its key is in doubt: {error}")
            }
            Self::Failed(_) => f.write_str("the work failed, and its key is in doubt"),
            Self::InDoubt(cause) => write!(f, "an earlier attempt is in doubt: {cause}"),
            Self::Mismatch => f.write_str("the key was first used for a different request"),
            Self::OutOfAttempts(_) => f.write_str("the message is out of attempts"),
            Self::Invalid(error) => write!(f, "the message cannot be claimed: {error}"),
            Self::Ledger(error) => error.fmt(f),
        }
    }
}

/// The handler's error is a source where it would be one of a [`RunError`](crate::RunError).
impl<E: fmt::Debug + fmt::Display + 'static> std::error::Error for Obstacle<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::NotDone(error) | Self::Unknown(error) | Self::OutOfAttempts(Some(error)) => {
                as_source(error)
            }
            Self::Invalid(error) => Some(error),
            Self::Ledger(error) => error.source(),
            _ => None,
        }
    }
}
