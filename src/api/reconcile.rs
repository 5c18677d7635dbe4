//! Resolving doubts by asking the outside system.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;

use super::hook::{Asked, Hook, Resolution};
use super::{Claim, Ctx, Doubt, Scope};
use crate::driver::{Alarm, Janitor, Mode, block_on, report};
use crate::error::{Error, Result};
use crate::proto::{Action, Millis, NEVER, Op, Verdict, millis};

/// What a pass over a scope's doubts did with them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reconciled {
    /// Found to have happened.
    pub completed: u64,
    /// Found to have been refused.
    pub refused: u64,
    /// Freed to run again.
    pub freed: u64,
    /// Left in doubt: too young, taken up by someone else, held by the hook, or out of attempts.
    pub held: u64,
    /// Left in doubt because the hook failed.
    pub failed: u64,
}

/// Runs passes on a thread of its own, until it is dropped. It keeps its ledger open.
#[derive(Debug)]
#[must_use = "dropping it stops the passes"]
pub struct Reconciler {
    _thread: Janitor,
}

impl Scope {
    /// Resolves doubts by asking `hook`, when a claim meets one and in each
    /// [`reconcile`](Self::reconcile) pass. It replaces [`retry_doubts`](Self::retry_doubts).
    ///
    /// The hook is not asked until the doubt has been [quiet](Doubt::quiet_for) for `min_age`,
    /// which should exceed the longest that a request can be on its way. If it fails or panics,
    /// the key stays in doubt; its error is not logged, since it may quote the request. Async
    /// callers run it on a pool's thread. Give its calls a timeout, since a pass waits for each.
    ///
    /// ```
    /// use std::time::Duration;
    /// use onceledger::{Fingerprint, Ledger, Outcome, Resolution};
    ///
    /// # fn find_charge(_: &str) -> anyhow::Result<Option<u32>> { Ok(Some(1001)) }
    /// let charges = Ledger::temporary()?.scope("charges").reconcile_with(Duration::ZERO, |ctx| {
    ///     anyhow::Ok(match find_charge(ctx.downstream_key())? {
    ///         Some(receipt) => Resolution::complete(&receipt),
    ///         None => Resolution::Retry,
    ///     })
    /// });
    /// drop(charges.claim("order-7", Fingerprint::NONE)?); // a crash after charging
    ///
    /// let ran = charges.run("order-7", Fingerprint::NONE, |_| anyhow::Ok(Outcome::Done(1002)))?;
    /// assert_eq!((ran.value, ran.replayed), (1001, true));
    /// # anyhow::Ok(())
    /// ```
    pub fn reconcile_with<E>(
        &self,
        min_age: Duration,
        hook: impl Fn(Ctx) -> Result<Resolution, E> + Send + Sync + 'static,
    ) -> Self {
        let hook = Arc::new(hook);
        self.with_hook(min_age, Mode::Blocking, move |mode, ctx| {
            let hook = hook.clone();
            Box::pin(mode.offload(move || hook(ctx).ok()))
        })
    }

    /// The async form of [`reconcile_with`](Self::reconcile_with). The hook's future is
    /// polled by whoever meets the doubt, so if it needs a runtime, use the async calls, and
    /// [`reconcile_until_drained`](Self::reconcile_until_drained) for regular passes.
    pub fn reconcile_with_async<E, F>(
        &self,
        min_age: Duration,
        hook: impl Fn(Ctx) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Resolution, E>> + Send + 'static,
    {
        self.with_hook(min_age, Mode::Async, move |_, ctx| {
            let asked = hook(ctx);
            Box::pin(async move { asked.await.ok() })
        })
    }

    /// Whether a later claim can get past a doubt with nobody's help: this scope has a hook, or
    /// [retries doubts](Self::retry_doubts).
    pub fn resolves_doubts(&self) -> bool {
        self.0.hook.is_some() || self.0.policy.retry_cap.is_some()
    }

    /// How long a doubt must have been quiet for the hook to be asked about it.
    pub(super) fn hook_age(&self) -> Millis {
        self.0.hook.as_ref().map_or(NEVER, |hook| millis(hook.min_age))
    }

    /// Says that the hook, which was just set, goes by receipts alone.
    pub(crate) fn trusting_receipts(mut self) -> Self {
        if let Some(hook) = Arc::make_mut(&mut self.0).hook.as_mut().and_then(Arc::get_mut) {
            hook.trusts_receipts = true;
        }
        self
    }

    /// Whether it has a hook of the user's, which means that its work reaches an outside system.
    pub(crate) fn has_own_hook(&self) -> bool {
        self.0.hook.as_ref().is_some_and(|hook| !hook.trusts_receipts)
    }

    fn with_hook(
        &self,
        min_age: Duration,
        mode: Mode,
        ask: impl Fn(Mode, Ctx) -> Asked + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| {
            let policy = Arc::make_mut(&mut parts.policy);
            (policy.retry_cap, policy.retry_window) = (None, None);
            parts.hook = Some(Arc::new(Hook {
                min_age,
                mode,
                trusts_receipts: false,
                ask: Box::new(move |mode, scope, held| ask(mode, Ctx { scope, held })),
            }));
        })
    }

    /// Puts every doubt in this scope, and in those inside it, to the hook. Without a hook they
    /// are all held. Call it at start-up, which also starts the clock on a dead holder's doubts.
    ///
    /// # Errors
    ///
    /// Storage errors, and [`Error::Draining`]. What was resolved before stays resolved.
    pub fn reconcile(&self) -> Result<Reconciled> {
        block_on(self.reconcile_in(Mode::Blocking))
    }

    /// The async form of [`reconcile`](Self::reconcile).
    #[expect(clippy::missing_errors_doc)]
    pub async fn reconcile_async(&self) -> Result<Reconciled> {
        self.reconcile_in(Mode::Async).await
    }

    /// Runs a [pass](Self::reconcile) now, and another `interval` after each. Errors go to
    /// [`on_error`](crate::Builder::on_error).
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if the thread cannot be started, and [`Error::Unsupported`] if the hook
    /// [returns a future](Self::reconcile_with_async), since that thread has no runtime.
    pub fn reconcile_every(&self, interval: Duration) -> Result<Reconciler> {
        self.check_hook_blocks(
            "`reconcile_every` has no runtime for an async hook; spawn `reconcile_until_drained`",
        )?;
        let (scope, reporter) = (self.clone(), self.driver().reporter.clone());
        let pass = move || {
            block_on(scope.timed_pass(Mode::Blocking));
            Ok(interval)
        };
        let thread = Janitor::start("onceledger-reconcile", Alarm::new(), reporter, pass)?;
        Ok(Reconciler { _thread: thread })
    }

    /// A task to spawn, which runs passes as [`reconcile_every`](Self::reconcile_every) does. It
    /// ends within a second of the ledger being [drained](crate::Ledger::drain).
    pub async fn reconcile_until_drained(self, interval: Duration) {
        self.reconcile_while(Mode::Async, interval, || !self.ledger().is_draining()).await;
    }

    pub(super) async fn reconcile_while(
        &self,
        mode: Mode,
        interval: Duration,
        goes_on: impl Fn() -> bool,
    ) {
        while goes_on() {
            self.timed_pass(mode).await;
            let passed = Instant::now();
            while let Some(left) = interval.checked_sub(passed.elapsed()).filter(|_| goes_on()) {
                mode.sleep(left.min(Duration::from_millis(250))).await;
            }
        }
    }

    /// Refuses a hook that would be polled on a thread with no runtime.
    pub(super) fn check_hook_blocks(&self, advice: &'static str) -> Result<()> {
        match &self.0.hook {
            Some(hook) if hook.mode == Mode::Async => Err(Error::Unsupported(advice)),
            _ => Ok(()),
        }
    }

    async fn timed_pass(&self, mode: Mode) {
        match self.reconcile_in(mode).await {
            Ok(_) | Err(Error::Draining) => {}
            Err(error) => report(self.driver().reporter.as_ref(), &error),
        }
    }

    async fn reconcile_in(&self, mode: Mode) -> Result<Reconciled> {
        let (mut doubts, mut pass) = (self.doubts(), Reconciled::default());
        while let Some(entry) = doubts.next_in(mode).await {
            let entry = entry?;
            let scope = self.holding(&entry.name);
            let doubt = scope.take_doubt_in(mode, entry.name, self.hook_age()).await?;
            let Some(doubt) = doubt.filter(|doubt| doubt.hold.is_held()) else {
                pass.held += 1;
                continue;
            };
            let (count, ending) = match self.ask_hook(mode, &doubt).await {
                Some(Resolution::Complete(result)) => {
                    (&mut pass.completed, doubt.hold.settle(Verdict::Completed, result))
                }
                Some(Resolution::Refuse(reason)) => {
                    (&mut pass.refused, doubt.hold.settle(Verdict::Refused, reason))
                }
                // Freeing an item that has had its attempts would requeue it for ever.
                Some(Resolution::Retry) if doubt.attempt() < self.delivery_limit() => {
                    (&mut pass.freed, doubt.hold.end(Action::DidNotHappen))
                }
                Some(Resolution::Retry | Resolution::Hold) => {
                    (&mut pass.held, doubt.hold.end(Action::Cancel))
                }
                None => (&mut pass.failed, doubt.hold.end(Action::Cancel)),
            };
            *count += u64::from(took_effect(ending.submit(mode).await)?);
        }
        Ok(pass)
    }

    /// Lets the hook resolve a claim that met a doubt.
    pub(super) async fn consult_hook(&self, mode: Mode, op: Op, claim: Claim) -> Result<Claim> {
        let Claim::InDoubt(doubt) = claim else {
            return Ok(claim);
        };
        let resolved = match self.ask_hook(mode, &doubt).await {
            Some(Resolution::Complete(result)) => {
                doubt.hold.settle(Verdict::Completed, result).submit(mode).await
            }
            Some(Resolution::Refuse(reason)) => {
                doubt.hold.settle(Verdict::Refused, reason).submit(mode).await
            }
            Some(Resolution::Retry) => match doubt.retry_in(mode).await {
                Ok(attempt) => return Ok(Claim::Granted(attempt)),
                Err(error) => Err(error),
            },
            Some(Resolution::Hold) | None => return Ok(Claim::InDoubt(doubt)),
        };
        took_effect(resolved)?;
        let again = Op { ticket: self.driver().ticket(), ..op };
        let (op, answer) = self.driver().ask_one(mode, again).await;
        self.claim_from(mode, &op, answer?)
    }

    async fn ask_hook(&self, mode: Mode, doubt: &Doubt) -> Option<Resolution> {
        let Some(hook) = self.0.hook.as_ref().filter(|hook| doubt.quiet_for() >= hook.min_age)
        else {
            return Some(Resolution::Hold);
        };
        // One doubt that makes the hook panic must not end every pass at the same place.
        let asked = AssertUnwindSafe(async {
            (hook.ask)(mode, doubt.scope().clone(), doubt.held.clone()).await
        });
        let resolution = asked.catch_unwind().await.ok().flatten();
        if resolution.is_none() {
            tracing::warn!(
                scope = &*self.0.tally.scope,
                "the reconcile hook failed; the key stays in doubt"
            );
        }
        resolution
    }
}

/// False if the attempt in question reported first, which is as good as a resolution.
fn took_effect(resolved: Result<()>) -> Result<bool> {
    match resolved {
        Ok(()) | Err(Error::ResultNotSaved(_)) => Ok(true),
        Err(Error::Superseded) => Ok(false),
        Err(error) => Err(error),
    }
}
