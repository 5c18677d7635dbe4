//! Where a caller waits for its answers, or for its turn to lead.

use std::task::{Poll, Waker};

use super::sync::{Mutex, thread};
use crate::error::Result;
use crate::proto::{Answer, Op};

/// An operation, handed back with its answer.
pub(crate) type Heard = (Op, Result<Answer>);

enum State {
    Waiting(Option<Waker>),
    Lead,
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

    pub(super) fn promote(&self) {
        self.set(State::Lead);
    }

    pub(super) fn answer(&self, heard: Vec<Heard>) {
        self.set(State::Answered(heard));
    }

    fn set(&self, state: State) {
        let before = std::mem::replace(&mut *self.state.lock(), state);
        match (&self.thread, before) {
            (Some(thread), _) => thread.unpark(),
            (None, State::Waiting(Some(waker))) => waker.wake(),
            (None, _) => {}
        }
    }

    /// Blocks until it has the answers, or `None` if it is to lead.
    pub(super) fn wait(&self) -> Option<Vec<Heard>> {
        loop {
            let state = std::mem::replace(&mut *self.state.lock(), State::Waiting(None));
            match state {
                State::Answered(heard) => return Some(heard),
                State::Lead => return None,
                State::Waiting(_) => thread::park(),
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
