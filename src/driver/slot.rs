//! Where a caller waits for its answers, or for its turn to lead.

use std::task::{Poll, Waker};
use std::time::Duration;

use super::spinner::Spinner;
use super::sync::{Instant, Mutex, thread};
use crate::error::Result;
use crate::proto::{Answer, Op};

/// An operation, handed back with its answer.
pub(crate) type Heard = (Op, Result<Answer>);

/// What a blocked caller can be asked to do for its group.
#[derive(Clone, Copy)]
pub(super) enum Duty {
    Lead,
    /// Lead after this long, if nobody else has begun to.
    KeepTime(Duration),
}

enum State {
    Waiting(Option<Waker>),
    Appointed(Duty),
    Answered(Vec<Heard>),
}

pub(super) struct Slot {
    state: Mutex<State>,
    /// The caller's thread, if it blocks. Only such a caller can lead.
    thread: Option<thread::Thread>,
}

impl Slot {
    pub(super) fn new(blocking: bool) -> Self {
        Self { state: Mutex::new(State::Waiting(None)), thread: blocking.then(thread::current) }
    }

    pub(super) fn can_lead(&self) -> bool {
        self.thread.is_some()
    }

    /// A timekeeper's group can be led and answered by others before it is appointed.
    pub(super) fn appoint(&self, duty: Duty) {
        let mut state = self.state.lock();
        if let (State::Waiting(_), Some(thread)) = (&*state, &self.thread) {
            *state = State::Appointed(duty);
            drop(state);
            thread.unpark();
        }
    }

    pub(super) fn answer(&self, heard: Vec<Heard>) {
        let before = std::mem::replace(&mut *self.state.lock(), State::Answered(heard));
        match (&self.thread, before) {
            (Some(thread), _) => thread.unpark(),
            (None, State::Waiting(Some(waker))) => waker.wake(),
            (None, _) => {}
        }
    }

    /// Blocks until it has the answers, or a duty. After `timeout`, it gives `Err(None)`.
    pub(super) fn wait(
        &self,
        spinner: &Spinner,
        timeout: Option<Duration>,
    ) -> Result<Vec<Heard>, Option<Duty>> {
        let mut started = None;
        loop {
            let state = std::mem::replace(&mut *self.state.lock(), State::Waiting(None));
            match state {
                State::Answered(heard) => return Ok(heard),
                State::Appointed(duty) => return Err(Some(duty)),
                State::Waiting(_) => {}
            }
            let started = *started.get_or_insert_with(Instant::now);
            match timeout.map(|timeout| timeout.saturating_sub(started.elapsed())) {
                Some(Duration::ZERO) => return Err(None),
                _ if spinner.spin(started) => {}
                Some(left) => thread::park_timeout(left),
                None => thread::park(),
            }
        }
    }

    pub(super) fn poll(&self, waker: &Waker) -> Poll<Vec<Heard>> {
        let mut state = self.state.lock();
        match &mut *state {
            State::Answered(heard) => return Poll::Ready(std::mem::take(heard)),
            State::Waiting(Some(known)) if known.will_wake(waker) => {}
            _ => *state = State::Waiting(Some(waker.clone())),
        }
        Poll::Pending
    }
}
