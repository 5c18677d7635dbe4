//! Settling many attempts with one sync.

use std::fmt;
use std::sync::Arc;

use super::hold::Ending;
use super::{Attempt, Claim, Ledger, Outcome, Request, Scope, UNEXPECTED};
use crate::driver::{Heard, Mode, block_on};
use crate::error::Result;
use crate::proto::{Action, Cause, Op, Verdict};
use crate::value::IntoPayload;

/// Outcomes that wait to be recorded together. Dropping it uncommitted puts its keys in doubt.
///
/// ```
/// use onceledger::{Claim, Fingerprint, Ledger};
///
/// let ledger = Ledger::temporary()?;
/// let mut batch = ledger.batch();
/// for claim in ledger.scope("rows").claim_many(["a", "b"].map(|key| (key, Fingerprint::NONE))) {
///     if let Claim::Granted(attempt) = claim? {
///         batch.complete(attempt, &"imported");
///     }
/// }
/// assert!(batch.commit().iter().all(Result::is_ok));
/// # anyhow::Ok(())
/// ```
#[must_use = "nothing is recorded until the batch is committed"]
pub struct Batch {
    ledger: Ledger,
    endings: Vec<Ending>,
}

impl Ledger {
    /// An empty batch.
    pub fn batch(&self) -> Batch {
        Batch { ledger: self.clone(), endings: Vec::new() }
    }
}

impl Batch {
    /// Adds an [`Attempt::complete`].
    pub fn complete(&mut self, attempt: Attempt, result: impl IntoPayload) {
        self.endings.push(attempt.0.settle(Verdict::Completed, result));
    }

    /// Adds an [`Attempt::refuse`].
    pub fn refuse(&mut self, attempt: Attempt, reason: impl IntoPayload) {
        self.endings.push(attempt.0.settle(Verdict::Refused, reason));
    }

    /// Adds an [`Attempt::release`].
    pub fn release(&mut self, attempt: Attempt) {
        self.endings.push(attempt.0.end(Action::Release));
    }

    /// Adds an [`Attempt::leave_in_doubt`].
    pub fn leave_in_doubt(&mut self, attempt: Attempt) {
        self.endings.push(attempt.0.end(Action::Abandon(Cause::OutcomeUnknown)));
    }

    /// Adds an [`Attempt::record`].
    pub fn record<T: IntoPayload, E>(
        &mut self,
        attempt: Attempt,
        outcome: Result<Outcome<T, E>, E>,
    ) {
        self.endings.push(attempt.0.record(outcome));
    }

    /// How many outcomes it holds.
    pub fn len(&self) -> usize {
        self.endings.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.endings.is_empty()
    }

    /// Records the outcomes with one sync, and gives for each, in order, what its own call would.
    #[must_use = "each outcome can fail by itself"]
    pub fn commit(self) -> Vec<Result<()>> {
        block_on(self.commit_in(Mode::Blocking))
    }

    /// The async form of [`commit`](Self::commit). It submits when it is called.
    pub fn commit_async(self) -> impl Future<Output = Vec<Result<()>>> + Send {
        let submitted = self.submit(Mode::Async, None);
        async { submitted.await.0 }
    }

    /// Commits, and [claims](Scope::claim) the next key with the same sync. A loop that does so
    /// pays one sync for each key instead of two.
    #[must_use = "dropping a granted claim puts its key in doubt"]
    pub fn commit_and_claim(
        self,
        scope: &Scope,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
    ) -> (Vec<Result<()>>, Result<Claim>) {
        let (saved, claim) =
            block_on(self.commit_and_claim_in(Mode::Blocking, scope, key.as_ref(), request.into()));
        (saved, claim.map(Claim::delivered))
    }

    /// The async form of [`commit_and_claim`](Self::commit_and_claim). Once polled, the commit
    /// finishes even if the claim is cancelled.
    pub async fn commit_and_claim_async(
        self,
        scope: &Scope,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
    ) -> (Vec<Result<()>>, Result<Claim>) {
        let (saved, claim) =
            self.commit_and_claim_in(Mode::Async, scope, key.as_ref(), request.into()).await;
        (saved, claim.map(Claim::delivered))
    }

    pub(crate) async fn commit_in(self, mode: Mode) -> Vec<Result<()>> {
        self.submit(mode, None).await.0
    }

    /// Until the claim is [delivered](Claim::delivered), dropping it undoes it.
    pub(crate) async fn commit_and_claim_in(
        mut self,
        mode: Mode,
        scope: &Scope,
        key: &[u8],
        request: Request,
    ) -> (Vec<Result<()>>, Result<Claim>) {
        self.ledger = scope.ledger().clone();
        let _expected = scope.driver().holds.expect();
        let op = scope.request_op(key, request, Action::Claim);
        let invalid = op.as_ref().err().cloned();
        let (settled, heard) = self.submit(mode, op.ok()).await;
        let claim = match heard {
            Some((op, Ok(answer))) => scope.pursue(mode, op, answer).await,
            Some((_, Err(error))) => Err(error),
            None => Err(invalid.unwrap_or(UNEXPECTED)),
        };
        (settled, claim)
    }

    fn submit(
        self,
        mode: Mode,
        next: Option<Op>,
    ) -> impl Future<Output = (Vec<Result<()>>, Option<Heard>)> + Send + use<> {
        let Self { ledger, endings } = self;
        let mut ops = Vec::with_capacity(endings.len() + 1);
        // An attempt from another handle can only be settled through that handle.
        let route = |ending: Ending| {
            if !Arc::ptr_eq(&ending.scope().ledger().0, &ledger.0) {
                return Err(Box::pin(ending.submit(mode)));
            }
            let (op, ended) = ending.split();
            ops.push(op);
            Ok(ended)
        };
        let routed: Vec<_> = endings.into_iter().map(route).collect();
        ops.extend(next);
        let submitted = ledger.driver().submit(mode, ops);
        async move {
            let mut settled = Vec::with_capacity(routed.len());
            let (mut foreign, mut local) = (Vec::new(), Vec::with_capacity(routed.len()));
            for route in routed {
                match route {
                    Ok(ended) => local.push(Some(ended)),
                    Err(submitted) => {
                        foreign.push(submitted.await);
                        local.push(None);
                    }
                }
            }
            // Heard last, so that nothing is awaited while a granted claim is unguarded.
            let mut heard = ledger.driver().hear(mode, submitted).await.into_iter();
            let mut foreign = foreign.into_iter();
            for ended in local {
                let result = match ended {
                    Some(ended) => heard.next().map(|(_, answer)| ended.conclude(answer)),
                    None => foreign.next(),
                };
                settled.push(result.unwrap_or(Err(UNEXPECTED)));
            }
            (settled, heard.next())
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
