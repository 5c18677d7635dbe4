//! An answer, less what the model does not predict.

use twox_hash::XxHash3_64;

use crate::error::{Error, Result};
use crate::proto::{Answer, Cause, Payload, State, Verdict};

/// The hash of a result or a failure, if one was saved.
pub(super) type Said = Option<u64>;

#[derive(Debug, PartialEq)]
pub(in crate::sim) enum Gist {
    Granted,
    InDoubt(Option<Cause>, Said),
    Known,
    Mismatch,
    Replay(Verdict, Said),
    Found(State, Option<Cause>, Said),
    Done,
    Nothing,
    Superseded,
    Unsettled,
}

pub(super) fn hash(payload: &Payload) -> Said {
    payload.bytes().ok().map(XxHash3_64::oneshot)
}

/// `None` for a refusal, which must change nothing.
pub(in crate::sim) fn gist(answer: &Result<Answer>) -> Option<Gist> {
    Some(match answer {
        Ok(Answer::Granted(_)) => Gist::Granted,
        Ok(Answer::InDoubt(found)) => {
            Gist::InDoubt(found.status.cause, found.failure.as_ref().and_then(hash))
        }
        Ok(Answer::Known(_)) => Gist::Known,
        Ok(Answer::Mismatch(_)) => Gist::Mismatch,
        Ok(Answer::Settled(verdict, stored)) => Gist::Replay(*verdict, hash(stored)),
        Ok(Answer::Found(entry)) => {
            Gist::Found(entry.state, entry.cause, entry.result().or(entry.failure()).and_then(hash))
        }
        Ok(Answer::Done | Answer::ResultDropped) => Gist::Done,
        Ok(Answer::Nothing | Answer::Taken(_) | Answer::Marked { .. }) => Gist::Nothing,
        Err(Error::Superseded) => Gist::Superseded,
        Err(Error::Unsettled) => Gist::Unsettled,
        Ok(Answer::Later) | Err(_) => return None,
    })
}
