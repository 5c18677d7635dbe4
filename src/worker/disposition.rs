//! What a worker says about a message.

use std::time::Duration;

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
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle<E> {
    /// Someone else has its key.
    #[error("the work is in progress elsewhere")]
    Busy,
    /// The handler said that it did nothing, and the key was released.
    #[error("the work was not done: {0}")]
    NotDone(E),
    /// The handler failed without saying what happened, and the key is now in doubt.
    #[error("the work's outcome is unknown, so its key is in doubt: {0}")]
    Unknown(E),
    /// An earlier attempt's outcome is unknown, so the handler did not run.
    #[error("an earlier attempt is in doubt: {0}")]
    InDoubt(Cause),
    /// The key belongs to a request with another fingerprint.
    #[error("the key was first used for a different request")]
    Mismatch,
    /// It has had all the attempts that the scope allows. With the handler's error, if the last
    /// of them was this delivery.
    #[error("the message is out of attempts")]
    OutOfAttempts(Option<E>),
    /// Its key, scope or stored request is empty or over a limit.
    #[error("the message cannot be claimed: {0}")]
    Invalid(Error),
    /// The ledger could not claim the key, or could not record the outcome.
    #[error("{0}")]
    Ledger(Error),
}
