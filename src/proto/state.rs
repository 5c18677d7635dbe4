//! The states that a key can be in, and the causes of a doubt.

use std::fmt;

use bincode::{Decode, Encode};

/// The state of a key that is not absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
pub enum State {
    /// Recorded by [`accept`](crate::Scope::accept), and waiting to be taken.
    Accepted,
    /// A live attempt holds it.
    InProgress,
    /// The work is done.
    Completed,
    /// The work met a final no.
    Refused,
    /// Nobody knows whether the work happened.
    InDoubt,
    /// Released after saving a [recovery point](crate::Ctx::step). The next claim resumes it.
    Paused,
}

impl State {
    /// Whether the outcome is final. Only settled keys expire.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Completed | Self::Refused)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Accepted => "accepted",
            Self::InProgress => "in progress",
            Self::Completed => "completed",
            Self::Refused => "refused",
            Self::InDoubt => "in doubt",
            Self::Paused => "paused",
        })
    }
}

/// Why a key is in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[non_exhaustive]
pub enum Cause {
    /// The holder's process died, or lost touch with the store.
    HolderDied,
    /// The holder panicked.
    Panicked,
    /// The holder dropped its attempt without settling it.
    Dropped,
    /// The holder passed its deadline, and may still be working.
    DeadlinePassed,
    /// The holder said that it did not know the outcome.
    OutcomeUnknown,
    /// The holder's report could not be saved.
    NotRecorded,
    /// The key has used up its attempts, and waits for a person or a hook.
    OutOfAttempts,
    /// The [time for retries](crate::Scope::retry_doubts_within) is over, and the key waits for a
    /// person or a hook.
    TooLateToRetry,
}

impl Cause {
    /// Whether retries have given up on the key.
    pub(crate) fn is_set_aside(self) -> bool {
        matches!(self, Self::OutOfAttempts | Self::TooLateToRetry)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::HolderDied => "the holder died",
            Self::Panicked => "the holder panicked",
            Self::Dropped => "the attempt was dropped",
            Self::DeadlinePassed => "the deadline passed",
            Self::OutcomeUnknown => "the outcome is unknown",
            Self::NotRecorded => "the outcome could not be saved",
            Self::OutOfAttempts => "out of attempts",
            Self::TooLateToRetry => "too late to retry",
        })
    }
}
