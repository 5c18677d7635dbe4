//! Running an inbox or an outbox with one call.
//!
//! A handler takes its own next item while there is a backlog, so that handlers share syncs as
//! callers of `run` do. One loop waits on behalf of the idle ones. Nothing is taken that cannot start.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_channel::{Receiver, Sender};
use futures_lite::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Attempt, Ctx, Outcome, RunError, Scope, Task};
use crate::driver::{Mode, block_on, report};
use crate::error::{Error, Result};
use crate::proto::Action;

/// The least and the most time between two passes over the doubts.
const PASSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_mins(1)];
/// The first and the longest wait for a ledger that is failing.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(2)];

impl Scope {
    /// Hands the items that are [accepted](Self::accept) in this scope, and in those inside it, to
    /// `handle` on `concurrency` threads, until the ledger is [drained](crate::Ledger::drain).
    ///
    /// `handle` returns what the work of [`run`](Self::run) does. If it fails or panics, its item is
    /// in doubt and the rest go on; log its error yourself, since that may quote the request. The
    /// scope's hook is asked about doubts as they become old enough. If the ledger fails, that is
    /// [reported](crate::Builder::on_error) and waited out.
    ///
    /// ```
    /// use std::time::Duration;
    /// use onceledger::{Ledger, Outcome, Request};
    ///
    /// let ledger = Ledger::temporary()?;
    /// let emails = ledger.scope("emails");
    /// emails.scope("tenant-42").accept("welcome-7", Request::stored("ann@example.com")?)?;
    ///
    /// emails.serve(4, |ctx| {
    ///     println!("writing to {}", ctx.input::<String>()?);
    ///     ledger.drain(Duration::ZERO); // a service does this at shutdown
    ///     anyhow::Ok(Outcome::Done(()))
    /// })?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// One that will not pass, such as [`Error::Damaged`] or a scope with a bad name.
    pub fn serve<T, E>(
        &self,
        concurrency: usize,
        handle: impl Fn(Ctx) -> Result<Outcome<T, E>, E> + Sync,
    ) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        self.check_hook_blocks("`serve` has no runtime for an async hook; call `serve_async`")?;
        let (taker, handler) = channels(concurrency)?;
        let handle = &|ctx| std::future::ready(handle(ctx));
        std::thread::scope(|threads| {
            let thread = || std::thread::Builder::new().name("onceledger-serve".into());
            let passes = handler.clone();
            thread()
                .spawn_scoped(threads, move || block_on(passes.ask_hook(Mode::Blocking, self)))?;
            for handler in std::iter::repeat_n(handler, concurrency) {
                let run = move || block_on(handler.run(Mode::Blocking, self, handle));
                thread().spawn_scoped(threads, run)?;
            }
            block_on(taker.run(Mode::Blocking, self))
        })
    }

    /// The async form of [`serve`](Self::serve). Its handlers are tasks, which it starts through
    /// `spawn` as [`run_spawned`](Self::run_spawned) does. If it is dropped, they finish their items.
    ///
    /// ```
    /// # use onceledger::{Fingerprint, Ledger, Outcome};
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let emails = Ledger::temporary()?.scope("emails");
    /// emails.accept_async("welcome-7", Fingerprint::NONE).await?;
    /// let handle = async |ctx: onceledger::Ctx| {
    ///     ctx.scope().ledger().drain_async(std::time::Duration::ZERO).await;
    ///     anyhow::Ok(Outcome::Done(()))
    /// };
    /// emails.serve_async(tokio::spawn, 64, handle).await?;
    /// # Ok(()) }
    /// ```
    #[expect(clippy::missing_errors_doc)]
    pub async fn serve_async<T, E, F, Handle>(
        &self,
        spawn: impl Fn(Task) -> Handle,
        concurrency: usize,
        handle: impl Fn(Ctx) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Send + 'static,
        F: Future<Output = Result<Outcome<T, E>, E>> + Send + 'static,
    {
        let (taker, handler) = channels(concurrency)?;
        let (passes, scope, handle) = (handler.clone(), self.clone(), Arc::new(handle));
        drop(spawn(Box::pin(async move { passes.ask_hook(Mode::Async, &scope).await })));
        for handler in std::iter::repeat_n(handler, concurrency) {
            let (inbox, handle) = (self.clone(), handle.clone());
            drop(spawn(Box::pin(async move { handler.run(Mode::Async, &inbox, &*handle).await })));
        }
        taker.run(Mode::Async, self).await
    }
}

struct Taker {
    items: Sender<Attempt>,
    /// One message for each handler that has become idle.
    idle: Receiver<()>,
}

#[derive(Clone)]
struct Handler {
    items: Receiver<Attempt>,
    idle: Sender<()>,
}

fn channels(concurrency: usize) -> Result<(Taker, Handler)> {
    if concurrency == 0 {
        return Err(Error::Unsupported("an inbox needs a concurrency of at least 1"));
    }
    let ((give, items), (idle, count)) = (async_channel::unbounded(), async_channel::unbounded());
    Ok((Taker { items: give, idle: count }, Handler { items, idle }))
}

impl Taker {
    /// Returns once every handler has ended.
    async fn run(self, mode: Mode, scope: &Scope) -> Result<()> {
        let ended = self.take_until_drained(mode, scope).await;
        self.items.close();
        while self.idle.recv().await.is_ok() {}
        ended
    }

    async fn take_until_drained(&self, mode: Mode, scope: &Scope) -> Result<()> {
        scope.valid_path()?;
        let (mut idle, mut retry) = (0, RETRIES[0]);
        loop {
            if idle == 0 && self.idle.recv().await.is_ok() {
                idle = 1;
            }
            idle += std::iter::from_fn(|| self.idle.try_recv().ok()).count();
            if idle == 0 {
                return Err(Error::Unsupported("the spawner dropped the handlers; detach them"));
            }
            match scope
                .take_undelivered(mode, Action::Take { limit: idle, nested: true }, Duration::MAX)
                .await
            {
                Ok(taken) => {
                    (idle, retry) = (idle - taken.len(), RETRIES[0]);
                    for attempt in taken {
                        let _ = self.items.try_send(attempt);
                    }
                }
                Err(Error::Draining) => return Ok(()),
                Err(error) if error.is_lasting() => return Err(error),
                Err(error) => {
                    report(scope.driver().reporter.as_ref(), &error);
                    mode.sleep(retry).await;
                    retry = RETRIES[1].min(2 * retry);
                }
            }
        }
    }
}

impl Handler {
    async fn run<T, E, F>(self, mode: Mode, inbox: &Scope, handle: &impl Fn(Ctx) -> F)
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<Outcome<T, E>, E>>,
    {
        let mut next = self.wait().await;
        while let Some(attempt) = next {
            let scope = attempt.scope().clone();
            // A panic drops the attempt, which puts its item in doubt and says so in the log.
            match AssertUnwindSafe(attempt.run_in(mode, handle)).catch_unwind().await {
                Ok(Err(RunError::Ledger(error) | RunError::Unrecorded { cause: error, .. })) => {
                    report(scope.driver().reporter.as_ref(), &error);
                }
                Ok(Err(RunError::Unknown(_) | RunError::Failed(_))) => {
                    tracing::warn!(
                        scope = &*scope.0.tally.scope,
                        "a handler failed; its item is in doubt"
                    );
                }
                _ => {}
            }
            next = match self.take(mode, inbox).await {
                None => self.wait().await,
                taken => taken,
            };
        }
    }

    /// An item that is due now. If the ledger is failing, the taker says so and waits it out.
    async fn take(&self, mode: Mode, inbox: &Scope) -> Option<Attempt> {
        if self.items.is_closed() {
            return None;
        }
        let one = Action::Take { limit: 1, nested: true };
        inbox.take_undelivered(mode, one, Duration::ZERO).await.ok()?.pop()
    }

    /// Goes idle until the taker has an item, or has ended.
    async fn wait(&self) -> Option<Attempt> {
        self.idle.try_send(()).ok()?;
        self.items.recv().await.ok()
    }

    /// Makes passes over the doubts, if there is a hook, until the taker has ended.
    async fn ask_hook(self, mode: Mode, scope: &Scope) {
        if scope.0.hook.is_some() {
            let interval = Duration::from_millis(scope.hook_age()).clamp(PASSES[0], PASSES[1]);
            scope.reconcile_while(mode, interval, || !self.items.is_closed()).await;
        }
    }
}
