//! All of a handle's threads, and the way that callers reach its store.

mod budget;
mod commit;
#[cfg(test)]
mod interleavings;
mod janitor;
mod mode;
mod process;
mod signals;
mod slot;
mod spinner;
mod sync;
mod tally;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::budget::{BUDGET, Budget, SMALL, Share};
pub(crate) use self::commit::{Committer, Reply};
pub(crate) use self::janitor::{Alarm, Janitor, Reporter, report};
pub(crate) use self::mode::{Mode, block_on};
use self::process::Process;
pub(crate) use self::signals::{Holds, Signals};
pub(crate) use self::slot::Heard;
pub(crate) use self::tally::{Tallies, Tally};
use crate::error::{Error, Result};
use crate::proto::{Answer, Op, Ticket};
use crate::store::{Effort, Store};
use crate::telemetry;

/// How long counts of replays may stay unsaved.
const SAVE_TALLIES: Duration = Duration::from_secs(2);

pub(crate) struct Settings {
    pub effort: Effort,
    pub busy_timeout: Duration,
    pub alarm: Alarm,
    pub reporter: Option<Reporter>,
}

pub(crate) struct Driver {
    pub store: Arc<dyn Store>,
    pub tallies: Arc<Tallies>,
    pub signals: Signals,
    pub holds: Holds,
    pub reporter: Option<Reporter>,
    budget: Arc<Budget>,
    committer: Arc<Committer>,
    threads: Option<(Janitor, JoinHandle<()>)>,
    busy_timeout: Duration,
    owner: u64,
    process: Process,
}

impl Driver {
    pub(crate) fn start(store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let Settings { effort, busy_timeout, alarm, reporter } = settings;
        let applied = store.clone();
        let committer =
            Arc::new(Committer::new(Box::new(move |group| applied.apply(group)), alarm.ringer()));
        let tallies = Arc::new(Tallies::default());

        let (upkept, queue, counts) = (store.clone(), committer.clone(), tallies.clone());
        let mut saved = Instant::now();
        let chore = move || {
            if saved.elapsed() >= SAVE_TALLIES {
                saved = Instant::now();
                queue.add_tallies(counts.drain());
            }
            let tidied = queue.tidy();
            let progress = upkept.maintain(effort)?;
            telemetry::add("onceledger_swept_total", progress.swept);
            tidied.map(|()| {
                if counts.is_empty() { progress.rest } else { progress.rest.min(SAVE_TALLIES) }
            })
        };
        let janitor = Janitor::start("onceledger-janitor", alarm, reporter.clone(), chore)?;
        let served = committer.clone();
        let helper = thread::Builder::new()
            .name("onceledger-commit".into())
            .spawn(move || served.serve())?;
        Ok(Self {
            owner: store.owner(),
            store,
            tallies,
            signals: Signals::default(),
            holds: Holds::default(),
            budget: Arc::default(),
            reporter,
            committer,
            threads: Some((janitor, helper)),
            busy_timeout,
            process: Process::current(),
        })
    }

    /// Each thread takes serials a block at a time, so that replays share no counter.
    pub(crate) fn ticket(&self) -> Ticket {
        const BLOCK: u64 = 256;
        static BLOCKS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static NEXT: Cell<u64> = const { Cell::new(0) });

        let mut serial = NEXT.get();
        if serial.is_multiple_of(BLOCK) {
            serial = BLOCKS.fetch_add(BLOCK, Ordering::Relaxed);
        }
        NEXT.set(serial + 1);
        Ticket { owner: self.owner, serial }
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        if self.process.has_forked() { Err(Error::Forked) } else { Ok(()) }
    }

    /// Waits until there is memory to encode a result of `bytes` in, which is to be submitted next.
    pub(crate) async fn room_for(&self, mode: Mode, bytes: usize) -> Option<Share> {
        if mode == Mode::Blocking {
            return self.budget.share(bytes);
        }
        while bytes > SMALL && !self.process.has_forked() && self.committer.queued_bytes() >= BUDGET
        {
            mode.sleep(Duration::from_millis(2)).await;
        }
        None
    }

    /// Submits the operations as one group, at once, and gives their answers in order. If the
    /// future is dropped, whatever they acquired is given back, and the rest still takes effect
    /// unless it was deferred, which a settle never is.
    pub(crate) fn ask(&self, mode: Mode, ops: Vec<Op>) -> impl Future<Output = Vec<Heard>> + '_ {
        let submitted = self.submit(mode, ops);
        self.hear(mode, submitted)
    }

    /// The first half of [`ask`](Self::ask), for a future that must own its ledger.
    pub(crate) fn submit(&self, mode: Mode, ops: Vec<Op>) -> Submitted {
        if let Err(error) = self.check_process() {
            return Submitted(Err(ops.into_iter().map(|op| (op, Err(error.clone()))).collect()));
        }
        Submitted(Ok(self.committer.submit(ops, mode == Mode::Blocking)))
    }

    pub(crate) async fn hear(&self, mode: Mode, submitted: Submitted) -> Vec<Heard> {
        let mut reply = match submitted.0 {
            Ok(reply) => reply,
            Err(refused) => return refused,
        };
        let mut heard = (&mut reply).await;
        if heard.iter().any(is_deferred) {
            // Boxed, since it is rare and every call's future would carry it.
            Box::pin(self.ask_again(mode, &mut heard)).await;
        }
        reply.accept();
        self.signals
            .announce(heard.iter().filter(|(_, answer)| is_change(answer)).map(|(op, _)| &op.name));
        heard
    }

    /// Repeats the deferred operations until none is left, or the busy timeout has passed.
    async fn ask_again(&self, mode: Mode, heard: &mut [Heard]) {
        let since = Instant::now();
        while heard.iter().any(is_deferred) {
            let deferred: Vec<_> = heard.iter_mut().filter(|heard| is_deferred(heard)).collect();
            if since.elapsed() >= self.busy_timeout {
                for (_, answer) in deferred {
                    *answer = Err(Error::Busy);
                }
                break;
            }
            mode.sleep(Duration::from_millis(1)).await;
            let ops = deferred.iter().map(|(op, _)| op.clone()).collect();
            let mut again = self.committer.submit(ops, mode == Mode::Blocking);
            deferred.into_iter().zip((&mut again).await).for_each(|(old, new)| *old = new);
            again.accept();
        }
    }

    pub(crate) async fn ask_one(&self, mode: Mode, op: Op) -> Heard {
        let mut heard = self.ask(mode, vec![op]).await;
        heard.swap_remove(0)
    }

    /// Answers from a settled record if it can, and asks otherwise.
    pub(crate) async fn peek_or_ask(&self, mode: Mode, op: Op) -> Heard {
        match self.peek(mode, &op) {
            Some(answer) => (op, Ok(answer)),
            None => self.ask_one(mode, op).await,
        }
    }

    pub(crate) fn peek(&self, mode: Mode, op: &Op) -> Option<Answer> {
        if self.process.seems_forked() {
            return None;
        }
        self.store.peek(op, mode == Mode::Blocking)
    }

    /// Ends a hold whose holder is gone. In blocking mode, every handle can see that on return.
    pub(crate) fn let_go(&self, mode: Mode, op: Op) {
        if self.check_process().is_ok() {
            let name = op.name.clone();
            self.committer.let_go(vec![op], mode == Mode::Blocking);
            self.signals.announce(std::iter::once(&name));
        }
    }

    /// Returns once all that was submitted before is applied, with the tallies so far.
    pub(crate) async fn barrier(&self, mode: Mode) {
        self.committer.add_tallies(self.tallies.drain());
        self.ask(mode, Vec::new()).await;
    }

    pub(crate) fn start_draining(&self) {
        self.committer.start_draining();
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.committer.is_draining()
    }
}

pub(crate) struct Submitted(Result<Reply, Vec<Heard>>);

fn is_deferred((_, answer): &Heard) -> bool {
    matches!(answer, Ok(Answer::Later))
}

/// Whether a waiter for the key, or for its queue, could now get further.
fn is_change(answer: &Result<Answer>) -> bool {
    matches!(answer, Ok(Answer::Done | Answer::ResultDropped))
}

impl Drop for Driver {
    fn drop(&mut self) {
        let Some((janitor, helper)) = self.threads.take() else {
            return;
        };
        drop(janitor);
        if self.check_process().is_err() {
            // Closing the files here would give up the parent's locks.
            std::mem::forget((helper, self.store.clone()));
            return;
        }
        self.committer.add_tallies(self.tallies.drain());
        // A task that the helper woke can take the last handle with it. The helper cannot wait for
        // itself, so it is left one last group.
        let is_helper = helper.thread().id() == thread::current().id();
        if is_helper {
            self.committer.let_go(Vec::new(), false);
        }
        self.committer.close();
        let tidied = if is_helper {
            Ok(())
        } else {
            let _ = helper.join();
            self.committer.tidy()
        };
        if let Err(error) = tidied.and(self.store.close()) {
            report(self.reporter.as_ref(), &error);
        }
    }
}
