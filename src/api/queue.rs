//! Inbox and outbox: record work now, and take it later.

use std::time::Duration;

use super::doubt::delivered;
use super::hold::Hold;
use super::{Attempt, Request, Scope, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::proto::{Action, Answer, Name, Op, Status};

/// The answer to [`Scope::accept`]. After `New` and `Duplicate` the sender can be acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acceptance {
    /// The key was new, and now waits to be taken.
    New,
    /// The key was known, with the same fingerprint. Nothing changed.
    Duplicate(Status),
    /// The key was known, with another fingerprint. This request was not recorded.
    Mismatch(Status),
}

impl Scope {
    /// Durably records work for [`take`](Self::take) to hand out later.
    ///
    /// Give a queue a scope of its own. A key that was first [claimed](Self::claim) is a duplicate
    /// here, but is in no queue, so nothing brings it back if its holder releases it.
    ///
    /// ```
    /// use onceledger::{Acceptance, Ledger, Request};
    ///
    /// let hooks = Ledger::temporary()?.scope("webhooks");
    /// assert_eq!(hooks.accept("evt_1", Request::stored("invoice.paid")?)?, Acceptance::New);
    /// assert!(matches!(hooks.accept("evt_1", Request::stored("invoice.paid")?)?, Acceptance::Duplicate(_)));
    ///
    /// for attempt in hooks.take(10)? {
    ///     assert_eq!(attempt.input::<String>()?, "invoice.paid");
    ///     attempt.complete(&())?;
    /// }
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`claim`](Self::claim), except that after a storage error the item may have been
    /// recorded. Accepting it again is safe.
    pub fn accept(&self, key: impl AsRef<[u8]>, request: impl Into<Request>) -> Result<Acceptance> {
        block_on(self.accept_in(Mode::Blocking, key.as_ref(), request.into()))
    }

    /// The async form of [`accept`](Self::accept). If it is dropped, the item may or may not be
    /// accepted, and accepting it again is safe.
    #[expect(clippy::missing_errors_doc)]
    pub async fn accept_async(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
    ) -> Result<Acceptance> {
        self.accept_in(Mode::Async, key.as_ref(), request.into()).await
    }

    /// Accepts many items with one sync, and gives an answer for each, in order.
    #[must_use = "each item can fail by itself"]
    pub fn accept_many<K: AsRef<[u8]>, R: Into<Request>>(
        &self,
        items: impl IntoIterator<Item = (K, R)>,
    ) -> Vec<Result<Acceptance>> {
        block_on(self.accept_many_in(Mode::Blocking, self.request_ops(items, Action::Accept)))
    }

    /// The async form of [`accept_many`](Self::accept_many).
    pub async fn accept_many_async<K: AsRef<[u8]>, R: Into<Request>>(
        &self,
        items: impl IntoIterator<Item = (K, R)>,
    ) -> Vec<Result<Acceptance>> {
        let ops = self.request_ops(items, Action::Accept);
        self.accept_many_in(Mode::Async, ops).await
    }

    async fn accept_in(&self, mode: Mode, key: &[u8], request: Request) -> Result<Acceptance> {
        let op = self.request_op(key, request, Action::Accept)?;
        self.acceptance(self.driver().peek_or_ask(mode, op).await.1?)
    }

    async fn accept_many_in(&self, mode: Mode, ops: Vec<Result<Op>>) -> Vec<Result<Acceptance>> {
        self.ask_valid(mode, ops).await.map(|heard| self.acceptance(heard?.1)).collect()
    }

    fn acceptance(&self, answer: Answer) -> Result<Acceptance> {
        self.0.tally.count(&answer);
        match answer {
            Answer::Done => Ok(Acceptance::New),
            Answer::Known(status) => Ok(Acceptance::Duplicate(*status)),
            Answer::Mismatch(status) => Ok(Acceptance::Mismatch(*status)),
            _ => Err(UNEXPECTED),
        }
    }

    /// Cancels an item that is waiting to be taken. False if it is not waiting, in which case its
    /// work may have begun.
    ///
    /// The key is kept as refused, with no reason, so that a duplicate does not bring it back.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    pub fn cancel(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        block_on(self.change(Mode::Blocking, key.as_ref(), Action::Withdraw))
    }

    /// The async form of [`cancel`](Self::cancel).
    #[expect(clippy::missing_errors_doc)]
    pub async fn cancel_async(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(Mode::Async, key.as_ref(), Action::Withdraw).await
    }

    /// Claims up to `limit` of this scope's accepted items, oldest first. No two callers, in any
    /// process, get the same item. Scopes inside this one have queues of their own.
    ///
    /// A released item comes back after its [delay](Self::redelivery_delay). One in doubt comes
    /// back only by being resolved, or through [`retry_doubts`](Self::retry_doubts): after the
    /// same delay if its outcome was unknown, and at once if its holder is gone. A crash puts
    /// every item that was taken in doubt, begun or not, so take no more than you will start.
    ///
    /// # Errors
    ///
    /// As for [`claim`](Self::claim).
    pub fn take(&self, limit: usize) -> Result<Vec<Attempt>> {
        self.take_within(limit, Duration::ZERO)
    }

    /// The async form of [`take`](Self::take). Cancelling it leaves the items in the queue.
    #[expect(clippy::missing_errors_doc)]
    pub async fn take_async(&self, limit: usize) -> Result<Vec<Attempt>> {
        self.take_within_async(limit, Duration::ZERO).await
    }

    /// Like [`take`](Self::take), but waits up to `timeout` for there to be an item.
    ///
    /// # Errors
    ///
    /// As for [`claim`](Self::claim). [`Draining`](crate::Error::Draining) ends the wait.
    pub fn take_within(&self, limit: usize, timeout: Duration) -> Result<Vec<Attempt>> {
        block_on(self.take_in(Mode::Blocking, limit, timeout))
    }

    /// The async form of [`take_within`](Self::take_within).
    #[expect(clippy::missing_errors_doc)]
    pub async fn take_within_async(&self, limit: usize, timeout: Duration) -> Result<Vec<Attempt>> {
        self.take_in(Mode::Async, limit, timeout).await
    }

    /// How long this scope's [policy](Self::redelivery_delay) makes an item wait after its
    /// `delivery`th delivery, counted from 1.
    pub fn delay_after(&self, delivery: u32) -> Duration {
        Duration::from_millis(self.0.policy.delay_after(delivery))
    }

    /// How many deliveries this scope's [policy](Self::max_deliveries) allows an item.
    pub fn delivery_limit(&self) -> u32 {
        self.0.policy.delivery_cap
    }

    async fn take_in(&self, mode: Mode, limit: usize, timeout: Duration) -> Result<Vec<Attempt>> {
        let taken =
            self.take_undelivered(mode, Action::Take { limit, nested: false }, timeout).await?;
        Ok(taken.into_iter().map(delivered).collect())
    }

    /// Dropping one of these attempts before its work begins puts its item back.
    pub(super) async fn take_undelivered(
        &self,
        mode: Mode,
        take: Action,
        timeout: Duration,
    ) -> Result<Vec<Attempt>> {
        let queue = self.valid_path()?.queue_name();
        let mut watch = self.driver().signals.watch(&queue, timeout);
        loop {
            if self.driver().is_draining() {
                return Err(crate::Error::Draining);
            }
            let expected = self.driver().holds.expect();
            let (op, answer) =
                self.driver().ask_one(mode, self.op(queue.clone(), take.clone())).await;
            let Answer::Taken(taken) = answer? else {
                return Err(UNEXPECTED);
            };
            let attempt = |(name, grant): (Name, _)| {
                Attempt(Hold::new(&self.holding(&name), mode, name, op.ticket, grant))
            };
            let attempts: Vec<_> = taken.into_iter().map(attempt).collect();
            drop(expected);
            if !attempts.is_empty()
                || matches!(take, Action::Take { limit: 0, .. })
                || !watch.changed(mode).await
            {
                return Ok(attempts);
            }
        }
    }
}
