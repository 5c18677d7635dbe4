//! The right to do a key's work.

use std::fmt;
use std::ops::Deref;

use super::hold::Hold;
use super::{Ctx, Outcome};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::proto::{Action, Cause, Verdict};
use crate::value::IntoPayload;

/// A granted claim. It holds its key for as long as it and its process live, with no heartbeat.
///
/// Dropping it unsettled puts the key in doubt. It dereferences to its [`Ctx`].
///
/// The async forms submit when they are called, so dropping their future loses nothing.
///
/// ```
/// use onceledger::{Claim, Fingerprint, Ledger};
///
/// let charges = Ledger::temporary()?.scope("charges");
/// let Claim::Granted(first) = charges.claim("order-7", Fingerprint::NONE)? else { panic!() };
/// let first_token = first.token();
/// first.release()?; // could not even connect
///
/// let Claim::Granted(second) = charges.claim("order-7", Fingerprint::NONE)? else { panic!() };
/// assert!(second.token() > first_token);
/// second.refuse(&"card declined")?;
/// # anyhow::Ok(())
/// ```
#[must_use = "dropping an attempt puts its key in doubt"]
pub struct Attempt(pub(super) Hold);

impl Attempt {
    /// Records that the work is done, with the result that every retry will get.
    ///
    /// This still succeeds after a deadline, unless someone has retried or settled the key since.
    ///
    /// # Errors
    ///
    /// No error frees the key. After [`ResultNotSaved`](crate::Error::ResultNotSaved) it is
    /// completed, without its result. After [`Superseded`](crate::Error::Superseded) it is
    /// someone else's. After a storage error it is completed or in doubt.
    pub fn complete(self, result: impl IntoPayload) -> Result<()> {
        self.0.settle_now(Verdict::Completed, result)
    }

    /// The async form of [`complete`](Self::complete).
    pub fn complete_async(
        self,
        result: impl IntoPayload,
    ) -> impl Future<Output = Result<()>> + Send {
        self.0.settle(Verdict::Completed, result).submit(Mode::Async)
    }

    /// Records a final no, such as a declined card, with the reason that every retry will get.
    ///
    /// # Errors
    ///
    /// As for [`complete`](Self::complete).
    pub fn refuse(self, reason: impl IntoPayload) -> Result<()> {
        self.0.settle_now(Verdict::Refused, reason)
    }

    /// The async form of [`refuse`](Self::refuse).
    pub fn refuse_async(self, reason: impl IntoPayload) -> impl Future<Output = Result<()>> + Send {
        self.0.settle(Verdict::Refused, reason).submit(Mode::Async)
    }

    /// Says that this attempt did nothing, apart from any recovery points that it saved. The key
    /// goes back to what it was: absent, accepted, or in doubt from an earlier attempt.
    ///
    /// Never release after a timeout: the request may have arrived. To name how long a queued item
    /// waits, [`record`](Self::record) an [`Outcome::later`].
    ///
    /// # Errors
    ///
    /// [`Superseded`](crate::Error::Superseded), or a storage error, after which the key is
    /// released or in doubt.
    pub fn release(self) -> Result<()> {
        block_on(self.0.end(Action::Release).submit(Mode::Blocking))
    }

    /// The async form of [`release`](Self::release).
    pub fn release_async(self) -> impl Future<Output = Result<()>> + Send {
        self.0.end(Action::Release).submit(Mode::Async)
    }

    /// Says that the work may or may not have happened, as after a timeout.
    ///
    /// # Errors
    ///
    /// A storage error, after which the key is in doubt all the same.
    pub fn leave_in_doubt(self) -> Result<()> {
        block_on(self.0.end(Action::Abandon(Cause::OutcomeUnknown)).submit(Mode::Blocking))
    }

    /// The async form of [`leave_in_doubt`](Self::leave_in_doubt).
    pub fn leave_in_doubt_async(self) -> impl Future<Output = Result<()>> + Send {
        self.0.end(Action::Abandon(Cause::OutcomeUnknown)).submit(Mode::Async)
    }

    /// Ends the attempt as `outcome` says, by the same rule as [`Scope::run`](crate::Scope::run).
    ///
    /// ```
    /// use onceledger::{Claim, Fingerprint, Ledger, Outcome, Payload};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// let Claim::Granted(attempt) = charges.claim("order-7", Fingerprint::NONE)? else { panic!() };
    /// attempt.record::<Payload, ()>(Ok(Outcome::failed("502 from the gateway")))?;
    ///
    /// let Claim::InDoubt(doubt) = charges.claim("order-7", Fingerprint::NONE)? else { panic!() };
    /// assert_eq!(doubt.failure().unwrap().decode::<&str>()?, "502 from the gateway");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`complete`](Self::complete) and [`release`](Self::release).
    pub fn record<T: IntoPayload, E>(self, outcome: Result<Outcome<T, E>, E>) -> Result<()> {
        let cost = if let Ok(Outcome::Done(result)) = &outcome { result.cost() } else { 0 };
        let _share = block_on(self.scope().driver().room_for(Mode::Blocking, cost));
        block_on(self.0.record(outcome).submit(Mode::Blocking))
    }

    /// The async form of [`record`](Self::record).
    pub fn record_async<T: IntoPayload, E>(
        self,
        outcome: Result<Outcome<T, E>, E>,
    ) -> impl Future<Output = Result<()>> + Send + use<T, E> {
        self.0.record(outcome).submit(Mode::Async)
    }

    /// Refuses a request that is at fault, so that a corrected one may take the key over.
    #[cfg(feature = "http")]
    pub(crate) async fn refuse_correctably(self, reason: crate::Payload) -> Result<()> {
        self.0.settle(Verdict::Correctable, reason).submit(Mode::Async).await
    }

    /// A context to hand to the work. It cannot settle the key, and does not keep it held.
    pub fn ctx(&self) -> Ctx {
        self.0.ctx.clone()
    }
}

impl Deref for Attempt {
    type Target = Ctx;

    fn deref(&self) -> &Ctx {
        &self.0.ctx
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attempt").field(&self.0.ctx).finish()
    }
}
