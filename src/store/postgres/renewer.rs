//! The thread that renews a handle's lease. It does nothing else, and runs none of the user's code.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use super::link::Link;
use crate::error::{Error, Result};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

pub(super) struct Renewer {
    running: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
    failure: Arc<Mutex<Option<Error>>>,
}

impl Renewer {
    /// It calls `wake` when there is a failure to [take](Self::take_failure).
    pub(super) fn start(link: Arc<Link>, wake: Arc<dyn Fn() + Send + Sync>) -> Result<Self> {
        let ((stop, stopped), failure) = (channel::bounded(0), Arc::<Mutex<_>>::default());
        let latest = failure.clone();
        let thread = thread::Builder::new().name("onceledger-lease".into()).spawn(move || {
            let mut pause = link.renewal_period();
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                pause = link.renewal_period();
                if let Err(error) = link.renew(Duration::ZERO) {
                    pause = pause.min(PAUSE_AFTER_FAILURE);
                    *latest.lock() = Some(error);
                    wake();
                }
            }
        })?;
        Ok(Self { running: Mutex::new(Some((stop, thread))), failure })
    }

    pub(super) fn take_failure(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Waits for a renewal that is under way. Dropping the renewer stops it without waiting.
    pub(super) fn stop(&self) {
        if let Some((stop, thread)) = self.running.lock().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
