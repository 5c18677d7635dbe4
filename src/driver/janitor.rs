//! A thread that repeats a chore, and sleeps until it is next due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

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
#[derive(Clone, Debug, Default)]
pub(crate) struct Alarm(Arc<(Mutex<Calls>, Condvar)>);

#[derive(Debug, Default)]
struct Calls {
    is_rung: bool,
    is_stopped: bool,
}

impl Alarm {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn ringer(&self) -> Arc<dyn Fn() + Send + Sync> {
        let alarm = self.clone();
        Arc::new(move || alarm.call(|calls| calls.is_rung = true))
    }

    fn call(&self, set: fn(&mut Calls)) {
        set(&mut self.0.0.lock());
        self.0.1.notify_one();
    }

    /// Sleeps for `span`, or until a ring if it `heeds` those. False if the janitor is to stop.
    fn rest(&self, span: Duration, heeds: bool) -> bool {
        let mut calls = self.0.0.lock();
        self.0.1.wait_while_for(&mut calls, |it| !(it.is_stopped || heeds && it.is_rung), span);
        calls.is_rung = false;
        !calls.is_stopped
    }
}

/// Dropping it waits for the step that is under way, and starts no other.
#[derive(Debug)]
pub(crate) struct Janitor {
    running: Option<(Alarm, JoinHandle<()>)>,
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
        let stop = alarm.clone();
        let work = move || {
            let mut backoff = FIRST_BACKOFF;
            loop {
                let ran = catch_unwind(AssertUnwindSafe(&mut chore));
                let goes_on =
                    match ran.unwrap_or(Err(Error::Internal("a background chore panicked"))) {
                        Ok(rest) => {
                            backoff = FIRST_BACKOFF;
                            alarm.rest(rest, true)
                        }
                        // The alarm is ignored here, or a lasting fault would spin a core.
                        Err(error) => {
                            report(reporter.as_ref(), &error);
                            backoff = (backoff * 2).min(LONGEST_BACKOFF);
                            alarm.rest(backoff, false)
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
            stop.call(|calls| calls.is_stopped = true);
            // A callback on the janitor's own thread can drop the last handle.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}
