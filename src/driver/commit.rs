//! Group commit. One caller at a time leads: it takes all that is queued to the store, and hands
//! out the answers. Callers who may not block leave the lead to a helper thread.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::slot::{Duty, Heard, Slot};
use super::spinner::Spinner;
use super::sync::{Condvar, Instant, Mutex, MutexGuard};
use crate::error::{Error, Result};
use crate::proto::{Answer, Op, Ticket};
use crate::store::{Counters, Failure, Group};

/// Callers who were just answered are usually on their way back, and one sync can serve them all.
/// So a group waits for as many callers as were about last time, for at most one sync's time.
const LONGEST_GATHERING: Duration = Duration::from_millis(1);
/// About what it takes to wake one caller and hear from it again. Those who would not be back
/// within a sync's time are better served by the next one.
const TURNAROUND: Duration = Duration::from_micros(5);

/// A store copies a group's results as it writes them, so this bounds its memory.
const GROUP_BYTES: usize = 16 << 20;

struct Job {
    ops: usize,
    bytes: usize,
    /// `None` if nobody waits.
    slot: Option<Arc<Slot>>,
    /// Whether it is enough for other handles to see it.
    skip_sync: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Lead {
    #[default]
    Vacant,
    /// Whoever completes the quorum leads, or else the timekeeper, when the time is up.
    Gathering,
    Caller,
    Helper,
}

#[derive(Default)]
struct Queue {
    ops: Vec<Op>,
    jobs: Vec<Job>,
    lead: Lead,
    /// Operations that end holds whose holders are gone, and are not known to be durable. They go
    /// first in every synced group until one succeeds, so that no failure leaves a key stuck.
    orphans: Vec<Op>,
    /// The holds that the last group certainly did not begin. Cancelling one leaves no orphan, or
    /// callers who time out would pile them up for as long as the store fails.
    unbegun: HashSet<Ticket>,
    tallies: Vec<(Arc<str>, Counters)>,
    last_error: Option<Error>,
    /// How many callers the next group waits for.
    quorum: usize,
    /// How long the next group waits for its quorum.
    gathering_time: Duration,
    draining: bool,
    closed: bool,
}

impl Queue {
    /// The oldest jobs, as many as fit in a group and at least one, and their operations.
    fn take_group(&mut self) -> (Vec<Op>, Vec<Job>) {
        let mut bytes = 0;
        let overflows = |job: &Job| {
            bytes += job.bytes;
            bytes > GROUP_BYTES
        };
        let count = self.jobs.iter().position(overflows).map_or(self.jobs.len(), |at| at.max(1));
        let later_ops = self.ops.split_off(self.jobs[..count].iter().map(|job| job.ops).sum());
        let later_jobs = self.jobs.split_off(count);
        (std::mem::replace(&mut self.ops, later_ops), std::mem::replace(&mut self.jobs, later_jobs))
    }
}

/// [`Store::apply`](crate::store::Store::apply), which is all of the store that this needs.
pub(crate) type Apply =
    Box<dyn Fn(&Group<'_>) -> Result<Vec<Result<Answer>>, Failure> + Send + Sync>;

pub(crate) struct Committer {
    apply: Apply,
    queue: Mutex<Queue>,
    helper: Condvar,
    spinner: Spinner,
    /// Asks for a call to `tidy`.
    request_tidy: Arc<dyn Fn() + Send + Sync>,
}

impl Committer {
    pub(crate) fn new(apply: Apply, request_tidy: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self {
            apply,
            queue: Mutex::default(),
            helper: Condvar::new(),
            spinner: Spinner::default(),
            request_tidy,
        }
    }

    /// Queues the operations. For a `blocking` caller, the reply is ready on return.
    pub(crate) fn submit(self: &Arc<Self>, ops: Vec<Op>, blocking: bool) -> Reply {
        if blocking {
            return Reply { heard: self.run(ops, false), waiting: None };
        }
        let undo = ops.iter().filter(|op| op.acquires()).filter_map(Op::cleanup).collect();
        let slot = Arc::new(Slot::new(false));
        self.enqueue(ops, Some(slot.clone()), false);
        Reply { heard: Vec::new(), waiting: Some((slot, self.clone(), undo)) }
    }

    /// Applies operations whose answers nobody needs.
    pub(crate) fn let_go(&self, ops: Vec<Op>, blocking: bool) {
        if blocking {
            self.run(ops, true);
        } else {
            self.enqueue(ops, None, false);
        }
    }

    /// Queues what a blocking `let_go` does, for the simulator, which has no thread to block.
    #[cfg(any(test, fuzzing))]
    #[allow(dead_code, reason = "the tests of interleavings compile this file again")]
    pub(crate) fn let_go_as_if_blocking(&self, ops: Vec<Op>) {
        self.enqueue(ops, None, true);
    }

    /// Saves the orphans and tallies, if no caller's group has.
    pub(crate) fn tidy(&self) -> Result<()> {
        let is_tidy = |queue: &Queue| queue.orphans.is_empty() && queue.tallies.is_empty();
        if is_tidy(&self.queue.lock()) {
            return Ok(());
        }
        self.run(Vec::new(), false);
        self.queue.lock().last_error.take().map_or(Ok(()), Err)
    }

    /// The size of the users' data that waits for a group.
    #[allow(dead_code, reason = "the tests of interleavings compile this file again")]
    pub(super) fn queued_bytes(&self) -> usize {
        self.queue.lock().jobs.iter().map(|job| job.bytes).sum()
    }

    pub(crate) fn add_tallies(&self, tallies: Vec<(Arc<str>, Counters)>) {
        self.queue.lock().tallies.extend(tallies);
    }

    pub(crate) fn start_draining(&self) {
        self.queue.lock().draining = true;
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.queue.lock().draining
    }

    /// The helper thread's whole life. It ends after `close`, once nothing is queued for it.
    pub(crate) fn serve(&self) {
        loop {
            let mut queue = self.queue.lock();
            while queue.lead != Lead::Helper {
                if queue.closed && queue.lead == Lead::Vacant {
                    return;
                }
                self.helper.wait(&mut queue);
            }
            if queue.jobs.len() < queue.quorum && !queue.closed {
                let time = queue.gathering_time;
                self.helper.wait_for(&mut queue, time);
            }
            drop(queue);
            self.lead();
        }
    }

    pub(crate) fn close(&self) {
        self.queue.lock().closed = true;
        self.helper.notify_one();
    }

    fn run(&self, ops: Vec<Op>, skip_sync: bool) -> Vec<Heard> {
        let slot = Arc::new(Slot::new(true));
        let mut duty = self.enqueue(ops, Some(slot.clone()), skip_sync);
        loop {
            let timeout = match duty {
                Some(Duty::Lead) => {
                    self.lead();
                    None
                }
                Some(Duty::KeepTime(time)) => Some(time),
                None => None,
            };
            duty = match slot.wait(&self.spinner, timeout) {
                Ok(heard) => return heard,
                Err(None) => self.end_gathering().then_some(Duty::Lead),
                Err(duty) => duty,
            };
        }
    }

    /// Gives what the caller is to do while it waits, if it can block.
    fn enqueue(&self, mut ops: Vec<Op>, slot: Option<Arc<Slot>>, skip_sync: bool) -> Option<Duty> {
        let can_lead = slot.as_ref().is_some_and(|slot| slot.can_lead());
        let bytes = ops.iter().map(Op::payload_len).sum();
        let mut queue = self.queue.lock();
        queue.jobs.push(Job { ops: ops.len(), bytes, slot, skip_sync });
        if queue.ops.is_empty() {
            std::mem::swap(&mut queue.ops, &mut ops);
        } else {
            queue.ops.append(&mut ops);
        }
        let is_quorate = queue.jobs.len() >= queue.quorum;
        let (lead, duty) = match queue.lead {
            // The helper keeps its own time, and is woken early by a quorum.
            Lead::Helper if queue.jobs.len() == queue.quorum => (Lead::Helper, None),
            Lead::Caller | Lead::Helper => return None,
            Lead::Gathering if !is_quorate => return None,
            _ if !can_lead => (Lead::Helper, None),
            _ if is_quorate => (Lead::Caller, Some(Duty::Lead)),
            _ => (Lead::Gathering, Some(Duty::KeepTime(queue.gathering_time))),
        };
        queue.lead = lead;
        drop(queue);
        if lead == Lead::Helper {
            self.helper.notify_one();
        }
        duty
    }

    /// Takes the lead, unless someone else has.
    fn end_gathering(&self) -> bool {
        let mut queue = self.queue.lock();
        let is_gathering = queue.lead == Lead::Gathering;
        if is_gathering {
            queue.lead = Lead::Caller;
        }
        is_gathering
    }

    /// Passes the lead on, if anyone is waiting.
    fn step_down(&self, mut queue: MutexGuard<'_, Queue>) {
        let heir =
            queue.jobs.iter().find_map(|job| job.slot.clone().filter(|slot| slot.can_lead()));
        let (lead, duty) = match heir {
            None if queue.jobs.is_empty() => (Lead::Vacant, None),
            None => (Lead::Helper, None),
            Some(_) if queue.jobs.len() >= queue.quorum => (Lead::Caller, Some(Duty::Lead)),
            Some(_) => (Lead::Gathering, Some(Duty::KeepTime(queue.gathering_time))),
        };
        queue.lead = lead;
        let needs_helper = lead == Lead::Helper || queue.closed;
        drop(queue);
        if let Some((heir, duty)) = heir.zip(duty) {
            heir.appoint(duty);
        } else if needs_helper {
            self.helper.notify_one();
        }
    }

    fn lead(&self) {
        let mut queue = self.queue.lock();
        let (mut ops, jobs) = queue.take_group();
        let skip_sync = jobs.iter().all(|job| job.skip_sync);
        let orphans = if skip_sync { 0 } else { queue.orphans.len() };
        ops.splice(..0, queue.orphans.drain(..orphans));
        let (tallies, draining) = (std::mem::take(&mut queue.tallies), queue.draining);
        let unbegun_before = std::mem::take(&mut queue.unbegun);
        drop(queue);

        let started = Instant::now();
        let Applied { answers, mut orphaned, unbegun } =
            self.apply(&Group { ops: &ops, tallies: &tallies, draining, skip_sync });
        let took = started.elapsed();
        orphaned.retain(|op| !unbegun.contains(&op.ticket) && !unbegun_before.contains(&op.ticket));
        self.spinner.group_took(took);

        let mut queue = self.queue.lock();
        let is_untidy = !orphaned.is_empty();
        queue.orphans.extend(orphaned);
        queue.unbegun = unbegun;
        queue.last_error =
            answers[..orphans].iter().find_map(|answer| answer.as_ref().err().cloned());
        let in_time =
            usize::try_from(took.as_nanos() / TURNAROUND.as_nanos()).unwrap_or(usize::MAX);
        queue.quorum = (jobs.len() + queue.jobs.len()).min(in_time);
        queue.gathering_time = took.min(LONGEST_GATHERING);
        self.step_down(queue);

        let mut heard = ops.into_iter().zip(answers).skip(orphans);
        for job in jobs {
            let heard = heard.by_ref().take(job.ops).collect();
            if let Some(slot) = job.slot {
                slot.answer(heard);
            }
        }
        if is_untidy {
            (self.request_tidy)();
        }
    }

    fn apply(&self, group: &Group<'_>) -> Applied {
        // The other callers in the group must hear something, whatever happens.
        let applied = catch_unwind(AssertUnwindSafe(|| (self.apply)(group)))
            .unwrap_or_else(|_| Err(Failure::uncertain(Error::Internal("the store panicked"))));
        let (answers, uncertain) = match applied {
            Ok(answers) => (answers, group.skip_sync),
            Err(Failure { error, uncertain }) => {
                (group.ops.iter().map(|_| Err(error.clone())).collect(), uncertain)
            }
        };
        let (mut orphaned, mut unbegun) = (Vec::new(), HashSet::new());
        for (op, answer) in group.ops.iter().zip(&answers) {
            match answer {
                Ok(_) | Err(Error::Superseded) if !uncertain => {}
                Err(_) if !uncertain && op.begins_hold() => drop(unbegun.insert(op.ticket)),
                _ => orphaned.extend(op.cleanup()),
            }
        }
        Applied { answers, orphaned, unbegun }
    }
}

/// An answer to each of a group's operations, and what the group leaves for the [`Queue`].
struct Applied {
    answers: Vec<Result<Answer>>,
    orphaned: Vec<Op>,
    unbegun: HashSet<Ticket>,
}

/// The answers to one submission. Dropped before [`accept`](Self::accept), it gives back whatever
/// the operations acquired.
pub(crate) struct Reply {
    heard: Vec<Heard>,
    waiting: Option<(Arc<Slot>, Arc<Committer>, Vec<Op>)>,
}

impl Reply {
    pub(crate) fn accept(mut self) {
        self.waiting = None;
    }
}

impl Future for Reply {
    type Output = Vec<Heard>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Vec<Heard>> {
        match &self.waiting {
            Some((slot, ..)) => slot.poll(context.waker()),
            None => Poll::Ready(std::mem::take(&mut self.heard)),
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // The queue keeps order, so this lands after the operations and before any later claim.
        if let Some((_, committer, undo)) =
            self.waiting.take().filter(|(.., undo)| !undo.is_empty())
        {
            committer.let_go(undo, false);
        }
    }
}
