//! What running work can see and do, short of settling its key.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::held::{Held, savable};
use crate::driver::{Mode, block_on};
use crate::error::{Error, Result};
use crate::proto::{Action, MAX_STEPS, Op, Payload, Terms, millis};
use crate::value::IntoPayload;

const MAX_STEP_NAME: usize = 128;

/// One attempt at a key, as its work sees it. It is cheap to clone, and cannot settle the key.
#[derive(Clone)]
pub struct Ctx {
    pub(super) scope: Scope,
    pub(super) held: Arc<Held>,
}

impl Ctx {
    pub(super) fn op(&self, action: Action) -> Op {
        self.scope.op_under(self.held.ticket, self.held.name.clone(), action)
    }

    /// The key.
    pub fn key(&self) -> &[u8] {
        self.held.name.view().key()
    }

    /// The scope that holds it.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The attempt's number, from 1. It starts again once the key has been absent.
    pub fn attempt(&self) -> u32 {
        self.held.attempt
    }

    /// A fencing token, greater than that of every earlier attempt in this ledger. A system that
    /// remembers the greatest token it has seen can refuse a stale holder.
    pub fn token(&self) -> u64 {
        self.held.token
    }

    /// An idempotency key to send to the outside system, in the form of a UUID.
    ///
    /// It is the same in every attempt, and for the same request after the ledger was lost or
    /// restored. It differs for another request under the same key, and after each
    /// [`expire`](Scope::expire). A key that release 0.1 stored keeps its 32 hex digits.
    ///
    /// Two applications that share an account there must differ in their scopes or keys.
    pub fn downstream_key(&self) -> &str {
        self.held.downstream_key.get_or_init(|| self.downstream_key_for(""))
    }

    /// A [downstream key](Self::downstream_key) for one of several calls that the work makes.
    pub fn downstream_key_for(&self, step: &str) -> String {
        let Terms { downstream, fingerprint, .. } = self.terms();
        downstream.key(self.held.name.view(), fingerprint, step).text()
    }

    pub(crate) fn is_finishing(&self) -> &std::sync::atomic::AtomicBool {
        &self.held.is_finishing
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.held.terms
    }

    /// The request that was [stored](crate::Request::stored) with the key.
    pub fn request(&self) -> Option<&Payload> {
        self.held.request.as_ref()
    }

    /// Decodes the request that was [stored](crate::Request::stored) with the key.
    ///
    /// # Errors
    ///
    /// [`Error::NoRequest`], or as for [`Payload::decode`].
    pub fn input<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        self.request().ok_or(Error::NoRequest)?.decode()
    }

    /// Moves the deadline to `deadline` from now. After the old one has passed, this takes the
    /// key back out of doubt, unless someone has retried or settled it.
    ///
    /// # Errors
    ///
    /// [`Error::Superseded`], after which the work should stop, or a storage error.
    pub fn renew(&self, deadline: Duration) -> Result<()> {
        block_on(self.apply(Mode::Blocking, Action::Renew(millis(deadline))))
    }

    /// The async form of [`renew`](Self::renew).
    #[expect(clippy::missing_errors_doc)]
    pub async fn renew_async(&self, deadline: Duration) -> Result<()> {
        self.apply(Mode::Async, Action::Renew(millis(deadline))).await
    }

    /// Runs one step of the work and saves its result as a recovery point, or gives the result
    /// that an earlier attempt saved under `name`.
    ///
    /// A crash inside a step still leaves the key in doubt; the recovery points tell which step
    /// is in question. A key keeps up to 256, with names of up to 128 bytes.
    ///
    /// ```
    /// use onceledger::{Fingerprint, Ledger, Outcome};
    ///
    /// let orders = Ledger::temporary()?.scope("orders");
    /// let mut reservations = 0;
    /// for gateway_is_up in [false, true] {
    ///     let _ = orders.run("order-7", Fingerprint::NONE, |ctx| {
    ///         let shelf: u32 = ctx.step("reserve", || { reservations += 1; anyhow::Ok(12) })?;
    ///         if !gateway_is_up {
    ///             return Ok(Outcome::not_done(anyhow::anyhow!("cannot connect")));
    ///         }
    ///         anyhow::Ok(Outcome::Done(shelf))
    ///     });
    /// }
    /// assert_eq!(reservations, 1);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// The step's own, which saves nothing, or those of [`save_step`](Self::save_step) and
    /// [`saved_step`](Self::saved_step).
    pub fn step<T, E>(&self, name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        block_on(self.step_in(Mode::Blocking, name, || std::future::ready(work())))
    }

    /// The async form of [`step`](Self::step).
    #[expect(clippy::missing_errors_doc)]
    pub async fn step_async<T, E, F>(&self, name: &str, work: impl FnOnce() -> F) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
        F: Future<Output = Result<T, E>>,
    {
        self.step_in(Mode::Async, name, work).await
    }

    /// The result saved under `name`, if that step is done.
    ///
    /// # Errors
    ///
    /// As for [`Payload::decode`]. The step is done all the same.
    pub fn saved_step<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let steps = self.held.steps.lock();
        steps.iter().find(|(saved, _)| saved == name).map(|(_, result)| result.decode()).transpose()
    }

    /// The name of the last step that was saved.
    pub fn recovery_point(&self) -> Option<String> {
        self.held.steps.lock().last().map(|(name, _)| name.clone())
    }

    /// Durably records that the step `name` is done. A reconcile hook can do this for a step that
    /// it finds to have happened.
    ///
    /// # Errors
    ///
    /// After [`Error::ResultNotSaved`] the step is recorded without its result. After
    /// [`Error::Superseded`] or a storage error it may not be recorded, so do not release the key.
    pub fn save_step(&self, name: &str, result: impl IntoPayload) -> Result<()> {
        block_on(self.save_in(Mode::Blocking, name, result.into_payload()))
    }

    /// The async form of [`save_step`](Self::save_step).
    pub fn save_step_async(
        &self,
        name: &str,
        result: impl IntoPayload,
    ) -> impl Future<Output = Result<()>> + Send {
        self.save_in(Mode::Async, name, result.into_payload())
    }

    async fn step_in<T, E, F>(
        &self,
        mode: Mode,
        name: &str,
        work: impl FnOnce() -> F,
    ) -> Result<T, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
        F: Future<Output = Result<T, E>>,
    {
        if let Some(saved) = self.saved_step(name)? {
            return Ok(saved);
        }
        if self.held.is_only_reported {
            return Err(Error::Superseded.into());
        }
        self.room_for_step(name)?;
        let value = work().await?;
        self.save_in(mode, name, Payload::encode_checked(&value)).await?;
        Ok(value)
    }

    /// The bytes left for a step's result. Checked before the step runs, while refusing is free.
    fn room_for_step(&self, name: &str) -> Result<usize> {
        Error::check_size("step's name in bytes", name.len(), MAX_STEP_NAME)?;
        let steps = self.held.steps.lock();
        let others = steps.iter().filter(|(saved, _)| saved != name);
        Error::check_size("number of recovery points", others.clone().count() + 1, MAX_STEPS)?;
        let used: usize = others.map(|(_, result)| result.bytes.len()).sum();
        Ok(self.scope().ledger().max_payload().saturating_sub(used))
    }

    async fn save_in(&self, mode: Mode, name: &str, result: Result<Payload>) -> Result<()> {
        let (result, unsaved) =
            savable(result, "recovery point in bytes", self.room_for_step(name)?);
        let limit = self.scope().ledger().max_payload();
        self.apply(mode, Action::Step { name: name.to_owned(), result: result.clone(), limit })
            .await?;
        let mut steps = self.held.steps.lock();
        steps.retain(|(saved, _)| saved != name);
        steps.push((name.to_owned(), result));
        unsaved.map_or(Ok(()), |why| Err(Error::ResultNotSaved(why)))
    }

    async fn apply(&self, mode: Mode, action: Action) -> Result<()> {
        self.scope().driver().ask_one(mode, self.op(action)).await.1.map(drop)
    }
}

impl fmt::Debug for Ctx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ctx")
            .field("attempt", &self.held.attempt)
            .field("token", &self.held.token)
            .finish_non_exhaustive()
    }
}
