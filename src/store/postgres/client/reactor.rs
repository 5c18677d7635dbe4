//! Lets any thread wait for tokio-postgres, even one that belongs to the program's own runtime.
//!
//! A private runtime watches the sockets and the timers. The calling thread polls the futures.

use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future;
use tokio::runtime::{Builder, EnterGuard, Handle, Runtime};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep};

pub(super) struct Reactor {
    handle: Handle,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Reactor {
    pub(super) fn start() -> io::Result<Arc<Self>> {
        let mut builder = Builder::new_multi_thread();
        let runtime =
            builder.worker_threads(1).thread_name("onceledger-io").enable_all().build()?;
        Ok(Arc::new(Self { handle: runtime.handle().clone(), runtime: Some(runtime) }))
    }

    /// Sockets and timers that are made under the guard belong to this reactor.
    pub(super) fn enter(&self) -> EnterGuard<'_> {
        self.handle.enter()
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup that hangs, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Waits for one connection. Its timer is reused, since setting a new one wakes the reactor.
pub(super) struct Waiter {
    timer: Pin<Box<Sleep>>,
    _reactor: Arc<Reactor>,
}

impl Waiter {
    pub(super) fn new(reactor: &Arc<Reactor>) -> Self {
        let _entered = reactor.enter();
        Self { timer: Box::pin(tokio::time::sleep(Duration::MAX)), _reactor: reactor.clone() }
    }

    /// Blocks until `work` is done, or until nothing has woken it for `patience`.
    pub(super) fn wait<F: Future>(&mut self, patience: Duration, work: F) -> io::Result<F::Output> {
        let mut work = pin!(work);
        self.timer.as_mut().reset(Instant::now() + patience);
        // Inside a task, tokio would otherwise wait for the task to yield, which it cannot.
        future::block_on(unconstrained(future::poll_fn(|context| {
            let is_silent = self.timer.is_elapsed();
            if let Poll::Ready(output) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(output));
            }
            if !is_silent {
                self.timer.as_mut().reset(Instant::now() + patience);
            }
            let silence = self.timer.as_mut().poll(context);
            silence.map(|()| Err(io::Error::new(ErrorKind::TimedOut, "the server went silent")))
        })))
    }
}
