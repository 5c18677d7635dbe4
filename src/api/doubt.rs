//! The right to resolve a key whose outcome is unknown.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::hold::Hold;
use super::{Attempt, Ctx, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::proto::{Action, Answer, Cause, Millis, Payload, Status, Verdict};
use crate::value::IntoPayload;

/// A key in doubt, held by one caller at a time so that it can ask the outside system.
///
/// Dropping it leaves the key in doubt for the next caller. It dereferences to a [`Ctx`] with
/// the key, the stored request and the recovery points of the attempt in question.
///
/// ```
/// use onceledger::{Cause, Claim, Fingerprint, Ledger};
///
/// let charges = Ledger::temporary()?.scope("charges");
/// drop(charges.claim("order-7", Fingerprint::NONE)?); // as if its holder had crashed
///
/// let Claim::InDoubt(doubt) = charges.claim("order-7", Fingerprint::NONE)? else { panic!() };
/// assert_eq!(doubt.cause(), Cause::Dropped);
/// // The gateway knows `doubt.downstream_key()`, and says that it charged.
/// doubt.complete(&"receipt-1")?;
/// # anyhow::Ok(())
/// ```
pub struct Doubt {
    pub(super) hold: Hold,
    status: Box<Status>,
    quiet_for: Duration,
    failure: Option<Payload>,
}

impl Doubt {
    pub(super) fn new(
        hold: Hold,
        status: Status,
        quiet_for: Millis,
        failure: Option<Payload>,
    ) -> Self {
        Self {
            hold,
            status: Box::new(status),
            quiet_for: Duration::from_millis(quiet_for),
            failure,
        }
    }

    /// Why the key is in doubt.
    pub fn cause(&self) -> Cause {
        self.status.cause.unwrap_or(Cause::OutcomeUnknown)
    }

    /// Where the key stood when this was taken up.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// How long ago the doubt arose, or the holder's death was first seen. While this is short,
    /// the last request may still be on its way, so "not found" proves nothing.
    pub fn quiet_for(&self) -> Duration {
        self.quiet_for
    }

    /// What the attempt said when it [failed](crate::Outcome::failed). `None` if it said nothing, as when
    /// its process died.
    pub fn failure(&self) -> Option<&Payload> {
        self.failure.as_ref()
    }

    /// Records that the work was done after all.
    ///
    /// # Errors
    ///
    /// As for [`Attempt::complete`].
    pub fn complete(self, result: impl IntoPayload) -> Result<()> {
        self.hold.settle_now(Verdict::Completed, result)
    }

    /// The async form of [`complete`](Self::complete).
    pub fn complete_async(
        self,
        result: impl IntoPayload,
    ) -> impl Future<Output = Result<()>> + Send {
        self.hold.settle(Verdict::Completed, result).submit(Mode::Async)
    }

    /// Records that the work met a final no.
    ///
    /// # Errors
    ///
    /// As for [`Attempt::complete`].
    pub fn refuse(self, reason: impl IntoPayload) -> Result<()> {
        self.hold.settle_now(Verdict::Refused, reason)
    }

    /// The async form of [`refuse`](Self::refuse).
    pub fn refuse_async(self, reason: impl IntoPayload) -> impl Future<Output = Result<()>> + Send {
        self.hold.settle(Verdict::Refused, reason).submit(Mode::Async)
    }

    /// Records that the work did not happen, and never will, so that it can run. An accepted item
    /// goes back to its queue, and recovery points are kept.
    ///
    /// # Errors
    ///
    /// [`Superseded`](crate::Error::Superseded) if the attempt in question reported after all, or
    /// a storage error.
    pub fn did_not_happen(self) -> Result<()> {
        block_on(self.hold.end(Action::DidNotHappen).submit(Mode::Blocking))
    }

    /// The async form of [`did_not_happen`](Self::did_not_happen).
    pub fn did_not_happen_async(self) -> impl Future<Output = Result<()>> + Send {
        self.hold.end(Action::DidNotHappen).submit(Mode::Async)
    }

    /// Begins another attempt, and fences off the last. If the new one is released, the key is
    /// in doubt again.
    ///
    /// # Errors
    ///
    /// As for [`did_not_happen`](Self::did_not_happen), and [`Full`](crate::Error::Full).
    pub fn retry(self) -> Result<Attempt> {
        block_on(self.retry_in(Mode::Blocking)).map(delivered)
    }

    /// The async form of [`retry`](Self::retry). Cancelling it leaves the key in doubt.
    #[expect(clippy::missing_errors_doc)]
    pub async fn retry_async(self) -> Result<Attempt> {
        self.retry_in(Mode::Async).await.map(delivered)
    }

    pub(super) async fn retry_in(mut self, mode: Mode) -> Result<Attempt> {
        let op = self.hold.hand_over(Action::Retry);
        let scope = self.scope();
        let (op, answer) = scope.driver().ask_one(mode, op).await;
        match answer? {
            Answer::Granted(grant) => {
                Ok(Attempt(Hold::new(scope, mode, op.name, op.ticket, grant)))
            }
            _ => Err(UNEXPECTED),
        }
    }
}

pub(super) fn delivered(mut attempt: Attempt) -> Attempt {
    attempt.0.deliver();
    attempt
}

impl Deref for Doubt {
    type Target = Ctx;

    fn deref(&self) -> &Ctx {
        &self.hold.ctx
    }
}

impl fmt::Debug for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Doubt").field(&self.status).finish()
    }
}
