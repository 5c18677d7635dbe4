//! A thread that repeats a chore, and sleeps until it is next due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};

use super::process::Process;
use crate::error::{Error, Result};
use crate::telemetry;

const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) type Reporter = Arc<dyn Fn(&Error) + Send + Sync>;

/// Tells the user of an error that no call can return.
pub(crate) fn report(reporter: Option<&Reporter>, error: &Error) {
    tracing::warn!(%error, "background work on the ledger failed");
    telemetry::add("onceledger_janitor_errors_total", 1);
    if let Some(reporter) = reporter {
        let _ = catch_unwind(AssertUnwindSafe(|| reporter(error)));
    }
}

/// Wakes a janitor early. Rings that come while it works count as one.
pub(crate) struct Alarm(Sender<()>, Receiver<()>);

impl Alarm {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = channel::bounded(1);
        Self(sender, receiver)
    }

    pub(crate) fn ringer(&self) -> Arc<dyn Fn() + Send + Sync> {
        let sender = self.0.clone();
        Arc::new(move || {
            let _ = sender.try_send(());
        })
    }
}

/// Dropping it waits for the step that is under way, and starts no other.
#[derive(Debug)]
pub(crate) struct Janitor {
    running: Option<(Sender<()>, JoinHandle<()>)>,
    process: Process,
}

impl Janitor {
    /// Runs `chore` now, and again after each rest that it asks for.
    pub(crate) fn start(
        name: &str,
        alarm: Alarm,
        reporter: Option<Reporter>,
        mut chore: impl FnMut() -> Result<Duration> + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = channel::bounded::<()>(0);
        let work = move || {
            let (alarm, mut backoff) = (alarm, FIRST_BACKOFF);
            loop {
                let ran = catch_unwind(AssertUnwindSafe(&mut chore));
                let goes_on =
                    match ran.unwrap_or(Err(Error::Internal("a background chore panicked"))) {
                        Ok(rest) => {
                            backoff = FIRST_BACKOFF;
                            channel::select_biased! {
                                recv(stopped) -> _ => false,
                                recv(alarm.1) -> _ => true,
                                default(rest) => true,
                            }
                        }
                        // The alarm is ignored here, or a lasting fault would spin a core.
                        Err(error) => {
                            report(reporter.as_ref(), &error);
                            backoff = (backoff * 2).min(LONGEST_BACKOFF);
                            stopped.recv_timeout(backoff) == Err(RecvTimeoutError::Timeout)
                        }
                    };
                if !goes_on {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name(name.to_owned()).spawn(work)?;
        Ok(Self { running: Some((stop, thread)), process: Process::current() })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if self.process.has_forked() {
            // The thread is the parent's, so waiting for it would never end.
            std::mem::forget(self.running.take());
        } else if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A callback on the janitor's own thread can drop the last handle.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
