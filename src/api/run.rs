//! Claim, work and settle in one call.

use std::ops::ControlFlow;
use std::pin::Pin;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Attempt, Claim, Ctx, Outcome, Ran, Request, RunError, Scope, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::Error;
use crate::proto::Payload;
use crate::value::measure;

/// Work that [`Scope::run_spawned`] hands to a spawner.
pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

type WorkResult<T, E> = Result<Outcome<T, E>, E>;
type RunResult<T, E> = Result<Ran<T>, RunError<T, E>>;

impl Scope {
    /// Runs `work` at most once for `key`, and gives every retry its value.
    ///
    /// | the work returns | the key is | a retry |
    /// |---|---|---|
    /// | `Ok(Outcome::Done(value))` | completed | gets the value |
    /// | `Ok(Outcome::refused(&why))` | refused | gets the reason |
    /// | `Ok(Outcome::not_done(error))` | as it was | runs |
    /// | `Ok(Outcome::failed(&said))` | in doubt | gets what it said |
    /// | `Err(error)`, or it panics | in doubt | does not run |
    ///
    /// ```
    /// use onceledger::{Fingerprint, Ledger, Outcome};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// let order = Fingerprint::of(&("tea", 450))?;
    /// let first = charges.run("order-7", order, |_| anyhow::Ok(Outcome::Done(1001)))?;
    /// let retry = charges.run("order-7", order, |_| anyhow::Ok(Outcome::Done(1002)))?;
    /// assert_eq!((first.value, first.replayed), (1001, false));
    /// assert_eq!((retry.value, retry.replayed), (1001, true));
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// Each [`RunError`] says whether the work ran. A value that would not replay the same is
    /// [`Unrecorded`](RunError::Unrecorded), so that the first test of it fails.
    pub fn run<T, E>(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl FnOnce(Ctx) -> Result<Outcome<T, E>, E>,
    ) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
    {
        let work = |ctx| std::future::ready(work(ctx));
        block_on(self.run_in(Mode::Blocking, key.as_ref(), request.into(), work))
    }

    /// The async form of [`run`](Self::run). Cancelling it in mid-work puts the key in doubt;
    /// where callers can hang up, use [`run_spawned`](Self::run_spawned).
    #[expect(clippy::missing_errors_doc)]
    pub async fn run_async<T, E, F>(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl FnOnce(Ctx) -> F,
    ) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Outcome<T, E>, E>>,
    {
        self.run_in(Mode::Async, key.as_ref(), request.into(), work).await
    }

    /// Like [`run_async`](Self::run_async), but the work runs in a task of its own, so that it
    /// finishes and is recorded even if this future is dropped. What `spawn` returns is dropped, so
    /// on a runtime where that cancels the task, detach it first.
    ///
    /// ```
    /// use onceledger::{Fingerprint, Ledger, Outcome};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let charges = Ledger::temporary()?.scope("charges");
    /// let work = async |_ctx| anyhow::Ok(Outcome::Done(1001));
    /// let ran = charges.run_spawned(tokio::spawn, "order-7", Fingerprint::NONE, work).await?;
    /// assert_eq!(ran.value, 1001);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). If the task panics, [`InDoubt`](RunError::InDoubt).
    pub async fn run_spawned<T, E, F, Handle>(
        &self,
        spawn: impl FnOnce(Task) -> Handle,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl FnOnce(Ctx) -> F + Send + 'static,
    ) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Send + 'static,
        F: Future<Output = Result<Outcome<T, E>, E>> + Send + 'static,
    {
        let attempt = match replay_or_attempt(
            self.claim_in(Mode::Async, key.as_ref(), request.into().leaving_doubts()).await?,
        ) {
            ControlFlow::Break(answer) => return answer,
            ControlFlow::Continue(attempt) => attempt,
        };
        let (sender, receiver) = async_channel::bounded(1);
        drop(spawn(Box::pin(async move {
            let ran = attempt.run_in(Mode::Async, work).await;
            let _ = sender.try_send(ran);
        })));
        match receiver.recv().await {
            Ok(ran) => ran,
            Err(_) => Err(match self.get_async(key).await? {
                Some(entry) => RunError::InDoubt(Box::new(*entry)),
                None => Error::from(std::io::Error::other(
                    "the spawner dropped the work before it began",
                ))
                .into(),
            }),
        }
    }

    async fn run_in<T, E, F>(
        &self,
        mode: Mode,
        key: &[u8],
        request: Request,
        work: impl FnOnce(Ctx) -> F,
    ) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Outcome<T, E>, E>>,
    {
        let attempt =
            match replay_or_attempt(self.claim_in(mode, key, request.leaving_doubts()).await?) {
                ControlFlow::Break(answer) => return answer,
                ControlFlow::Continue(attempt) => attempt,
            };
        attempt.run_in(mode, work).await
    }
}

fn replay_or_attempt<T: DeserializeOwned, E>(
    claim: Claim,
) -> ControlFlow<RunResult<T, E>, Attempt> {
    ControlFlow::Break(match claim {
        Claim::Granted(attempt) => return ControlFlow::Continue(attempt),
        Claim::Completed(stored) => stored
            .decode()
            .map(|value| Ran { value, replayed: true })
            .map_err(RunError::Undecodable),
        Claim::Refused(stored) => Err(RunError::Refused(stored.into_payload())),
        Claim::InProgress(status) => Err(RunError::InProgress(Box::new(status))),
        Claim::InDoubt(doubt) => Err(match doubt.failure() {
            Some(failure) => RunError::Failed(failure.clone()),
            None => RunError::InDoubt(Box::new(*doubt.status())),
        }),
        Claim::Mismatch(status) => Err(RunError::Mismatch(Box::new(status))),
    })
}

impl Attempt {
    /// Runs `work`, and settles as [`Scope::run`] does. For attempts from
    /// [`take`](Scope::take) and [`retry`](crate::Doubt::retry).
    ///
    /// # Errors
    ///
    /// As for [`Scope::run`].
    pub fn run<T, E>(self, work: impl FnOnce(Ctx) -> Result<Outcome<T, E>, E>) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
    {
        block_on(self.run_in(Mode::Blocking, |ctx| std::future::ready(work(ctx))))
    }

    /// The async form of [`run`](Self::run).
    #[expect(clippy::missing_errors_doc)]
    pub async fn run_async<T, E, F>(self, work: impl FnOnce(Ctx) -> F) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Outcome<T, E>, E>>,
    {
        self.run_in(Mode::Async, work).await
    }

    pub(super) async fn run_in<T, E, F>(
        mut self,
        mode: Mode,
        work: impl FnOnce(Ctx) -> F,
    ) -> RunResult<T, E>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Outcome<T, E>, E>>,
    {
        self.0.deliver();
        let (outcome, saving) = {
            let outcome = work(self.ctx()).await;
            let size = match &outcome {
                Ok(Outcome::Done(value)) => measure(value).unwrap_or(0),
                _ => 0,
            };
            let scope = self.scope().clone();
            let mut finished = Finished { mode, work: Some((self, outcome)) };
            // A blocking call has its answer by the end of this block.
            let _share = scope.driver().room_for(mode, size).await;
            finished.submit().ok_or(UNEXPECTED)?
        };
        match (outcome, saving.await) {
            (Ok(Outcome::Done(value)), Ok(())) => Ok(Ran { value, replayed: false }),
            (Ok(Outcome::Done(value)), Err(Error::Superseded)) => {
                Err(RunError::Superseded { value })
            }
            (Ok(Outcome::Done(value)), Err(cause)) => Err(RunError::Unrecorded { value, cause }),
            // The key is in doubt whether or not that was saved.
            (Err(error), _) => Err(RunError::Unknown(error)),
            (Ok(Outcome::Failed(failure)), _) => {
                Err(RunError::Failed(failure.unwrap_or_else(|_| Payload::unavailable())))
            }
            (_, Err(error)) => Err(RunError::Ledger(error)),
            (Ok(Outcome::Refused(reason)), Ok(())) => Err(RunError::Refused(reason?)),
            (Ok(Outcome::NotDone(error) | Outcome::Later(_, error)), Ok(())) => {
                Err(RunError::NotDone(error))
            }
        }
    }
}

/// Work that has run, and waits for memory to encode its value in. Dropping it records it at once.
struct Finished<T: Serialize + DeserializeOwned, E> {
    mode: Mode,
    work: Option<(Attempt, WorkResult<T, E>)>,
}

impl<T: Serialize + DeserializeOwned, E> Finished<T, E> {
    fn submit(
        &mut self,
    ) -> Option<(WorkResult<T, E>, impl Future<Output = Result<(), Error>> + use<T, E>)> {
        let (attempt, outcome) = self.work.take()?;
        let saving = attempt.0.record(outcome.as_ref().map(Outcome::encoded)).submit(self.mode);
        Some((outcome, saving))
    }
}

impl<T: Serialize + DeserializeOwned, E> Drop for Finished<T, E> {
    fn drop(&mut self) {
        drop(self.submit());
    }
}
