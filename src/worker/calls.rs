//! The ledger's calls that the loop makes, in their blocking or async form.

use crate::{Batch, Claim, Error, Reason, Request, Result, Scope};

const NO_ANSWER: Error = Error::Internal("a batch of one outcome gave no answer");

#[derive(Clone, Copy)]
pub(super) enum Calls {
    Blocking,
    Async,
}

impl Calls {
    pub(super) async fn claim(
        self,
        scope: &Scope,
        key: Vec<u8>,
        request: Request,
    ) -> Result<Claim> {
        match self {
            Self::Blocking => scope.claim(key, request),
            Self::Async => scope.claim_async(key, request).await,
        }
    }

    /// Commits a batch of one.
    pub(super) async fn commit(self, batch: Batch) -> Result<()> {
        let mut saved = match self {
            Self::Blocking => batch.commit(),
            Self::Async => batch.commit_async().await,
        };
        saved.pop().ok_or(NO_ANSWER)?
    }

    pub(super) async fn commit_and_claim(
        self,
        batch: Batch,
        scope: &Scope,
        key: Vec<u8>,
        request: Request,
    ) -> (Result<()>, Result<Claim>) {
        let (mut saved, claim) = match self {
            Self::Blocking => batch.commit_and_claim(scope, key, request),
            Self::Async => batch.commit_and_claim_async(scope, key, request).await,
        };
        (saved.pop().unwrap_or(Err(NO_ANSWER)), claim)
    }
}

/// A claim that waits while the message before it is answered. If that panics or is cancelled,
/// its work has not begun, so the key is released instead of being left in doubt.
pub(super) struct Unstarted {
    calls: Calls,
    claim: Result<Claim>,
}

impl Unstarted {
    pub(super) fn new(calls: Calls, claim: Result<Claim>) -> Self {
        Self { calls, claim }
    }

    /// Whether it retries a doubt that has had all its attempts. A message that kills its worker
    /// is never released, and a hook would retry it for ever. A paused key keeps its count too, but
    /// is in no doubt, and must run when someone sends its message again.
    pub(super) async fn is_spent(&self) -> bool {
        let Ok(Claim::Granted(attempt)) = &self.claim else {
            return false;
        };
        let scope = attempt.scope();
        if attempt.attempt() <= scope.delivery_limit().max(1) {
            return false;
        }
        let entry = match self.calls {
            Calls::Blocking => scope.get(attempt.key()),
            Calls::Async => scope.get_async(attempt.key()).await,
        };
        let reason = entry.ok().flatten().and_then(|entry| Some(entry.history().last()?.reason));
        reason != Some(Reason::Claimed)
    }

    pub(super) fn start(mut self) -> Result<Claim> {
        self.take()
    }

    fn take(&mut self) -> Result<Claim> {
        std::mem::replace(&mut self.claim, Err(NO_ANSWER))
    }
}

impl Drop for Unstarted {
    fn drop(&mut self) {
        if let Ok(Claim::Granted(attempt)) = self.take() {
            match self.calls {
                Calls::Blocking => drop(attempt.release()),
                // It is submitted by the call; the future only carries the answer.
                Calls::Async => drop(attempt.release_async()),
            }
        }
    }
}
