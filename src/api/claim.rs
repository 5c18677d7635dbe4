//! Claiming keys.

use tracing::Instrument;

use super::hold::Hold;
use super::{Attempt, Doubt, Request, Scope, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::proto::{Action, Answer, Examination, Op, Status, Stored, Verdict};

/// The answer to a claim. Only `Granted` allows the work to run.
#[derive(Debug)]
#[must_use = "dropping a granted claim puts its key in doubt"]
pub enum Claim {
    /// The key is yours. Do the work, then settle the attempt.
    Granted(Attempt),
    /// The work was done before, with this result.
    Completed(Stored),
    /// The work was refused before, for this reason.
    Refused(Stored),
    /// Someone else has the key. Ask again later, and do not report the work as done.
    InProgress(Status),
    /// An earlier attempt may or may not have done the work. It is yours to find out.
    InDoubt(Doubt),
    /// The key belongs to a request with another fingerprint.
    Mismatch(Status),
}

impl Claim {
    /// From here on, dropping a granted attempt puts its key in doubt.
    pub(crate) fn delivered(mut self) -> Self {
        if let Self::Granted(attempt) = &mut self {
            attempt.0.deliver();
        }
        self
    }
}

impl Scope {
    /// Claims `key` for `request`, durably.
    ///
    /// ```
    /// use onceledger::{Claim, Fingerprint, Ledger};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// for _delivery in 0..2 {
    ///     match charges.claim("order-7", Fingerprint::of_bytes("450 cents"))? {
    ///         Claim::Granted(attempt) => attempt.complete(&"receipt-1")?,
    ///         Claim::Completed(stored) => assert_eq!(stored.decode::<&str>()?, "receipt-1"),
    ///         other => panic!("{other:?}"),
    ///     }
    /// }
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// After any error the work must not run, and the key is as it was.
    /// [`EmptyKey`](crate::Error::EmptyKey) and [`TooLarge`](crate::Error::TooLarge) are bad
    /// input. [`Full`](crate::Error::Full), [`Busy`](crate::Error::Busy),
    /// [`Draining`](crate::Error::Draining) and [`Io`](crate::Error::Io) may pass.
    /// [`Damaged`](crate::Error::Damaged) will not.
    pub fn claim(&self, key: impl AsRef<[u8]>, request: impl Into<Request>) -> Result<Claim> {
        block_on(self.claim_in(Mode::Blocking, key.as_ref(), request.into())).map(Claim::delivered)
    }

    /// The async form of [`claim`](Self::claim). Cancelling it leaves the key as it was.
    #[expect(clippy::missing_errors_doc)]
    pub async fn claim_async(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
    ) -> Result<Claim> {
        self.claim_in(Mode::Async, key.as_ref(), request.into()).await.map(Claim::delivered)
    }

    /// Claims many keys with one sync, and gives an answer for each, in order. A key that comes
    /// twice is granted once.
    ///
    /// ```
    /// use onceledger::{Claim, Fingerprint, Ledger};
    ///
    /// let rows = Ledger::temporary()?.scope("rows");
    /// let claims = rows.claim_many(["a", "", "a"].map(|key| (key, Fingerprint::NONE)));
    /// assert!(matches!(claims[..], [Ok(Claim::Granted(_)), Err(_), Ok(Claim::InProgress(_))]));
    /// # anyhow::Ok(())
    /// ```
    #[must_use = "dropping a granted claim puts its key in doubt"]
    pub fn claim_many<K: AsRef<[u8]>, R: Into<Request>>(
        &self,
        items: impl IntoIterator<Item = (K, R)>,
    ) -> Vec<Result<Claim>> {
        block_on(self.claim_many_in(Mode::Blocking, self.request_ops(items, Action::Claim)))
    }

    /// The async form of [`claim_many`](Self::claim_many).
    pub async fn claim_many_async<K: AsRef<[u8]>, R: Into<Request>>(
        &self,
        items: impl IntoIterator<Item = (K, R)>,
    ) -> Vec<Result<Claim>> {
        let ops = self.request_ops(items, Action::Claim);
        self.claim_many_in(Mode::Async, ops).await
    }

    /// Until the claim is [delivered](Claim::delivered), dropping it undoes it.
    pub(crate) async fn claim_in(&self, mode: Mode, key: &[u8], request: Request) -> Result<Claim> {
        let op = self.request_op(key, request, Action::Claim)?;
        if let Some(answer) = self.driver().peek(mode, &op) {
            return self.conclude(mode, &op, answer);
        }
        let claim = async {
            let _expected = self.driver().holds.expect();
            let (op, answer) = self.driver().ask_one(mode, op).await;
            match answer? {
                granted @ Answer::Granted(_) => self.conclude(mode, &op, granted),
                // Boxed, so that a new key does not pay for the size of waiting and of hooks.
                answer => Box::pin(self.pursue(mode, op, answer)).await,
            }
        };
        claim
            .instrument(tracing::debug_span!("onceledger.claim", scope = &*self.0.tally.scope))
            .await
    }

    async fn claim_many_in(&self, mode: Mode, ops: Vec<Result<Op>>) -> Vec<Result<Claim>> {
        let _expected = self.driver().holds.expect();
        let mut doubts = Vec::new();
        let conclude = |(index, heard): (usize, Result<(Op, Answer)>)| {
            let (op, answer) = heard?;
            let claim = self.conclude(mode, &op, answer)?;
            if matches!(claim, Claim::InDoubt(_)) {
                doubts.push((index, op));
            }
            Ok(claim)
        };
        let mut claims: Vec<_> =
            self.ask_valid(mode, ops).await.enumerate().map(conclude).collect();
        for (index, op) in doubts {
            if let Ok(claim) = std::mem::replace(&mut claims[index], Err(UNEXPECTED)) {
                claims[index] = self.consult_hook(mode, op, claim).await;
            }
        }
        claims.into_iter().map(|claim| claim.map(Claim::delivered)).collect()
    }

    /// Follows a first answer up as the policy says: by waiting for a duplicate, and by
    /// consulting the reconcile hook.
    pub(super) async fn pursue(&self, mode: Mode, mut op: Op, mut answer: Answer) -> Result<Claim> {
        if matches!(answer, Answer::Known(_)) && !self.0.wait.is_zero() {
            let mut watch = self.driver().signals.watch(&op.name, self.0.wait);
            while matches!(answer, Answer::Known(_)) && watch.changed(mode).await {
                let (same, next) = self.driver().peek_or_ask(mode, op).await;
                (op, answer) = (same, next?);
            }
        }
        let claim = self.conclude(mode, &op, answer)?;
        self.consult_hook(mode, op, claim).await
    }

    fn conclude(&self, mode: Mode, op: &Op, answer: Answer) -> Result<Claim> {
        self.0.tally.count(&answer);
        self.claim_from(mode, op, answer)
    }

    pub(super) fn claim_from(&self, mode: Mode, op: &Op, answer: Answer) -> Result<Claim> {
        let hold = |grant| Hold::new(self, mode, op.name.clone(), op.ticket, grant);
        Ok(match answer {
            Answer::Granted(grant) => Claim::Granted(Attempt(hold(grant))),
            Answer::Settled(Verdict::Completed, stored) => Claim::Completed(stored),
            Answer::Settled(_, stored) => Claim::Refused(stored),
            Answer::Known(status) => Claim::InProgress(*status),
            Answer::Mismatch(status) => Claim::Mismatch(*status),
            Answer::InDoubt(found) => {
                let Examination { grant, status, quiet_for, failure, is_held } = *found;
                let hold = if is_held { hold(grant) } else { hold(grant).unheld() };
                Claim::InDoubt(Doubt::new(hold, status, quiet_for, failure))
            }
            _ => return Err(UNEXPECTED),
        })
    }
}
