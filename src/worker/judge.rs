//! Decides a message's disposition from what the ledger and the handler said.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Disposition, Obstacle, Settled};
use crate::{Attempt, Batch, Cause, Claim, Error, Outcome, Payload, Result, Scope, Stored};

/// The policy, and how often one message has been delivered.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub scope: &'a Scope,
    pub number: u32,
}

/// A disposition that may not be given until its outcome is saved.
pub(super) struct Finished<'a, E> {
    judge: Judge<'a>,
    if_saved: Disposition<E>,
}

/// Whether it retries a doubt that has had all its attempts. A message that kills its worker is
/// never released, and a hook would retry it for ever. A paused key keeps its count too, but is in
/// no doubt, and must run when someone sends its message again.
pub(super) fn is_spent(attempt: &Attempt) -> bool {
    attempt.terms().is_retry && attempt.attempt() > attempt.scope().delivery_limit().max(1)
}

impl<'a> Judge<'a> {
    /// The attempt, if the handler is to run.
    pub(super) fn claim<E>(self, claim: Result<Claim>) -> Result<Attempt, Disposition<E>> {
        let replay = |refused, stored: Stored| {
            let payload = stored.into_payload();
            let result = payload.is_available().then_some(payload).ok_or(Error::ResultUnavailable);
            Disposition::Acknowledge(Settled { refused, replayed: true, result })
        };
        Err(match claim {
            Ok(Claim::Granted(attempt)) => return Ok(attempt),
            Ok(Claim::Completed(stored)) => replay(false, stored),
            Ok(Claim::Refused(stored)) => replay(true, stored),
            Ok(Claim::InProgress(_)) => self.redeliver(Obstacle::Busy),
            Ok(Claim::Mismatch(_)) => Disposition::SetAside(Obstacle::Mismatch),
            Ok(Claim::InDoubt(doubt)) => match doubt.cause() {
                Cause::OutOfAttempts => Disposition::SetAside(Obstacle::OutOfAttempts(None)),
                cause @ Cause::TooLateToRetry => Disposition::SetAside(Obstacle::InDoubt(cause)),
                cause => self.doubted(
                    doubt.failure().cloned().map_or(Obstacle::InDoubt(cause), Obstacle::Failed),
                ),
            },
            Err(error @ (Error::EmptyKey | Error::EmptyScope | Error::TooLarge { .. })) => {
                Disposition::SetAside(Obstacle::Invalid(error))
            }
            Err(error) => self.redeliver(Obstacle::Ledger(error)),
        })
    }

    pub(super) fn give_up<E>(self, batch: &mut Batch, attempt: Attempt) -> Finished<'a, E> {
        batch.release(attempt);
        Finished { judge: self, if_saved: Disposition::SetAside(Obstacle::OutOfAttempts(None)) }
    }

    /// Adds the handler's outcome to `batch`.
    pub(super) fn record<T: Serialize + DeserializeOwned, E>(
        mut self,
        batch: &mut Batch,
        attempt: Attempt,
        outcome: Result<Outcome<T, E>, E>,
    ) -> Finished<'a, E> {
        self.number = self.number.max(attempt.attempt());
        let encoded = outcome.as_ref().map(Outcome::encoded);
        let result = match &encoded {
            Ok(Outcome::Done(said) | Outcome::Refused(said)) => said.clone(),
            _ => Ok(Payload::unavailable()),
        };
        batch.record(attempt, encoded);

        let settled =
            |refused| Disposition::Acknowledge(Settled { refused, replayed: false, result });
        let if_saved = match outcome {
            Ok(Outcome::Done(_)) => settled(false),
            Ok(Outcome::Refused(_)) => settled(true),
            Ok(Outcome::NotDone(error) | Outcome::Later(_, error)) if self.is_last() => {
                Disposition::SetAside(Obstacle::OutOfAttempts(Some(error)))
            }
            Ok(Outcome::NotDone(error)) => self.redeliver(Obstacle::NotDone(error)),
            Ok(Outcome::Later(after, error)) => {
                Disposition::Redeliver { after, why: Obstacle::NotDone(error) }
            }
            Ok(Outcome::Failed(failure)) => {
                self.doubted(Obstacle::Failed(failure.unwrap_or_else(|_| Payload::unavailable())))
            }
            Err(error) => self.doubted(Obstacle::Unknown(error)),
        };
        Finished { judge: self, if_saved }
    }

    /// A doubt that the scope can resolve needs its message again: the work may be yet to do.
    fn doubted<E>(self, why: Obstacle<E>) -> Disposition<E> {
        if self.scope.resolves_doubts() && !self.is_last() {
            self.redeliver(why)
        } else {
            Disposition::SetAside(why)
        }
    }

    fn is_last(self) -> bool {
        self.number >= self.scope.delivery_limit()
    }

    fn redeliver<E>(self, why: Obstacle<E>) -> Disposition<E> {
        Disposition::Redeliver { after: self.scope.delay_after(self.number), why }
    }
}

impl<E> Finished<'_, E> {
    /// `saved` is what committing its batch of one gave.
    pub(super) fn judge(self, saved: Vec<Result<()>>) -> Disposition<E> {
        match (saved.into_iter().collect(), self.if_saved) {
            (Err(error @ Error::ResultNotSaved(_)), Disposition::Acknowledge(settled)) => {
                Disposition::Acknowledge(Settled { result: Err(error), ..settled })
            }
            (Ok(()) | Err(Error::ResultNotSaved(_)), disposition) => disposition,
            // The next delivery learns what became of the key.
            (Err(error), _) => self.judge.redeliver(Obstacle::Ledger(error)),
        }
    }
}
