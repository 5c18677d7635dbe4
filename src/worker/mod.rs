//! A worker loop for any queue that delivers at least once.
//!
//! Give a [`Worker`] the messages and a handler. It runs the handler once for each key, and says
//! what to tell the queue about each message: acknowledge it, redeliver it later, or set it aside.
//!
//! ```
//! use onceledger::worker::{Delivery, Disposition, Worker};
//! use onceledger::{Fingerprint, Ledger, Outcome};
//!
//! let messages = [("mail-1", "ann"), ("mail-2", "bob"), ("mail-1", "ann")];
//! let deliveries = messages.map(|(id, to)| Delivery::new(id, Fingerprint::of_bytes(to), to));
//!
//! let (mut sent, mut acknowledged) = (Vec::new(), 0);
//! Worker::new(&Ledger::temporary()?.scope("emails")).run(
//!     [deliveries],
//!     |to, _ctx| {
//!         sent.push(*to);
//!         anyhow::Ok(Outcome::Done(()))
//!     },
//!     |_to, disposition| match disposition {
//!         Disposition::Acknowledge(_) => acknowledged += 1,
//!         Disposition::Redeliver { after, .. } => println!("try again in {after:?}"),
//!         Disposition::SetAside(why) => println!("dead letter: {why}"),
//!     },
//! )?;
//! assert_eq!((sent, acknowledged), (vec!["ann", "bob"], 3));
//! # anyhow::Ok(())
//! ```

mod call;
mod counts;
mod delivery;
mod disposition;
mod judge;
mod source;

use std::pin::pin;
use std::sync::Arc;

use futures_lite::future::{block_on, poll_once};
use futures_lite::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::call::call;
use self::counts::{Count, Counts};
pub use self::delivery::Delivery;
pub use self::disposition::{Disposition, Obstacle, Settled};
use self::judge::{Finished, Judge};
use crate::driver::Mode;
use crate::{Batch, Claim, Ctx, Outcome, Result, Scope};

/// Handles a queue's messages, one at a time. For more at once, run more workers, in any threads
/// or processes.
///
/// One message's settle shares a sync with the next one's claim, if the next has arrived. A worker
/// never holds more than one key, so a crash leaves at most one in doubt.
///
/// The scope's policy applies: its [delays](Scope::redelivery_delay), its
/// [cap](Scope::max_deliveries), and its way to [resolve doubts](Scope::resolves_doubts).
#[derive(Clone, Debug)]
pub struct Worker {
    scope: Scope,
    counts: Arc<Counts>,
}

impl Worker {
    /// A worker whose keys are in `scope`.
    pub fn new(scope: &Scope) -> Self {
        // The queue does the waiting for a key that is busy.
        Self { scope: scope.wait_for_duplicates(std::time::Duration::ZERO), counts: Arc::default() }
    }

    /// Handles messages until they end, or the ledger is [drained](crate::Ledger::drain).
    ///
    /// Messages come in batches, as a broker's poll gives them. Getting the next batch may block;
    /// getting the next message of a batch should not. Every message has been answered before the
    /// worker asks for another batch. A channel makes batches like this:
    ///
    /// ```
    /// # use onceledger::worker::{Delivery, Worker};
    /// # use onceledger::{Fingerprint, Ledger, Outcome};
    /// # let worker = Worker::new(&Ledger::temporary()?.scope("jobs"));
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// sender.send(Delivery::new("job-1", Fingerprint::NONE, 21))?;
    /// drop(sender);
    ///
    /// let batches = receiver.iter().map(|first| std::iter::once(first).chain(receiver.try_iter()));
    /// worker.run(batches, |n, _| anyhow::Ok(Outcome::Done(n * 2)), |_, said| println!("{said:?}"))?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// `handle` returns what the work of [`Scope::run`] does. `answer` is called once for each
    /// message that the worker took, in order, and only after the outcome is durable. If `handle`
    /// panics, so does this, and that key is in doubt.
    ///
    /// # Errors
    ///
    /// An error that will not pass, such as [`Damaged`](crate::Error::Damaged) or a scope with a bad name. Other
    /// errors concern one message, and go to `answer`.
    pub fn run<M, T: Serialize + DeserializeOwned, E>(
        &self,
        batches: impl IntoIterator<Item: IntoIterator<Item = Delivery<M>>>,
        mut handle: impl FnMut(&M, Ctx) -> Result<Outcome<T, E>, E>,
        mut answer: impl FnMut(M, Disposition<E>),
    ) -> Result<()> {
        block_on(self.run_with(
            Mode::Blocking,
            source::from_batches(batches),
            async |message, ctx| handle(message, ctx),
            async |message, disposition| answer(message, disposition),
        ))
    }

    /// The async form of [`run`](Self::run), over a stream. When the stream has nothing ready, the
    /// last message is settled and answered at once.
    ///
    /// To shut down, end the stream and let this return. Dropping it while the handler runs puts
    /// that key in doubt; at any other point it costs only a redelivery.
    ///
    /// ```
    /// use onceledger::worker::{Delivery, Disposition, Worker};
    /// use onceledger::{Fingerprint, Ledger, Outcome};
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let deliveries = futures_lite::stream::once(Delivery::new("job-1", Fingerprint::NONE, 21));
    /// let handle = async |n: &u32, _ctx| anyhow::Ok(Outcome::Done(n * 2));
    /// let answer = async |_, said| assert!(matches!(said, Disposition::Acknowledge(_)));
    /// Worker::new(&Ledger::temporary()?.scope("jobs")).run_async(deliveries, handle, answer).await?;
    /// # Ok(()) }
    /// ```
    #[expect(clippy::missing_errors_doc)]
    pub async fn run_async<M, T: Serialize + DeserializeOwned, E>(
        &self,
        deliveries: impl Stream<Item = Delivery<M>>,
        handle: impl AsyncFnMut(&M, Ctx) -> Result<Outcome<T, E>, E>,
        answer: impl AsyncFnMut(M, Disposition<E>),
    ) -> Result<()> {
        self.run_with(Mode::Async, deliveries, handle, answer).await
    }

    async fn run_with<M, T: Serialize + DeserializeOwned, E>(
        &self,
        mode: Mode,
        deliveries: impl Stream<Item = Delivery<M>>,
        mut handle: impl AsyncFnMut(&M, Ctx) -> Result<Outcome<T, E>, E>,
        mut answer: impl AsyncFnMut(M, Disposition<E>),
    ) -> Result<()> {
        // A bad name would have every message set aside, for no fault of its own.
        self.scope.valid_path()?;
        let mut deliveries = pin!(deliveries.fuse());
        let mut unsettled: Option<(Batch, M, Count, Finished<'_, E>)> = None;
        loop {
            let next = match (self.scope.ledger().is_draining(), &unsettled) {
                (true, _) => None,
                (false, Some(_)) => poll_once(deliveries.next()).await.flatten(),
                (false, None) => deliveries.next().await,
            };
            let Some(Delivery { message, key, request, within, number }) = next else {
                let Some((batch, message, count, finished)) = unsettled.take() else {
                    return Ok(());
                };
                let disposition = finished.judge(batch.commit_in(mode).await);
                call(&mut answer, message, self.counts.leave(count, disposition)).await;
                continue;
            };

            let scope = within.iter().fold(self.scope.clone(), |scope, name| scope.scope(name));
            let request = request.leaving_doubts();
            let claim = match unsettled.take() {
                None => scope.claim_in(mode, &key, request).await,
                Some((batch, earlier, count, finished)) => {
                    let (saved, claim) =
                        batch.commit_and_claim_in(mode, &scope, &key, request).await;
                    // If this panics or is cancelled, the claim is undone: it is not delivered yet.
                    call(&mut answer, earlier, self.counts.leave(count, finished.judge(saved)))
                        .await;
                    claim
                }
            };
            let claim = claim.map(Claim::delivered);

            let count = self.counts.arrive(&within, &key, number);
            let judge = Judge { scope: &self.scope, number: count.number };
            let fatal = claim.as_ref().err().filter(|error| error.is_lasting()).cloned();
            match judge.claim(claim) {
                Ok(attempt) => {
                    let mut batch = self.scope.ledger().batch();
                    let finished = if judge::is_spent(&attempt) {
                        judge.give_up(&mut batch, attempt)
                    } else {
                        let outcome = call(&mut handle, &message, attempt.ctx()).await;
                        judge.record(&mut batch, attempt, outcome)
                    };
                    unsettled = Some((batch, message, count, finished));
                }
                Err(disposition) => {
                    call(&mut answer, message, self.counts.leave(count, disposition)).await;
                }
            }
            fatal.map_or(Ok(()), Err)?;
        }
    }
}
