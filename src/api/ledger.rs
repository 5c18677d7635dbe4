//! The handle that everything else comes from.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::driver::{Driver, Mode, block_on};
use crate::error::Result;
use crate::proto::Policy;
use crate::store::{DirectoryOptions, Options, Store};

/// An open ledger.
///
/// Clones share one handle, which closes when the last clone, [`Scope`](crate::Scope) and
/// [`Attempt`](crate::Attempt) is dropped. Any number of handles, in any processes on one host,
/// can have the same directory open.
///
/// ```
/// use onceledger::{Fingerprint, Ledger, Outcome};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("payments.ledger");
/// let ledger = Ledger::open(&path)?;
/// ledger.scope("charges").run("order-7", Fingerprint::NONE, |_| anyhow::Ok(Outcome::Done(450)))?;
/// drop(ledger);
///
/// let entry = Ledger::open_existing(&path)?.scope("charges").get("order-7")?.unwrap();
/// assert_eq!(entry.result().unwrap().decode::<u32>()?, 450);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Ledger(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub driver: Driver,
    pub policy: Arc<Policy>,
    pub max_payload: usize,
    /// What a copy of the ledger is made with.
    pub copying: (Options, DirectoryOptions),
    /// After the driver, so that the files are closed before they are removed.
    pub temporary: Option<tempfile::TempDir>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A forked child must leave the directory to its parent.
        if let Some(directory) = &mut self.temporary {
            directory.disable_cleanup(self.driver.check_process().is_err());
        }
    }
}

impl Ledger {
    /// The largest result or stored request that this handle saves, in bytes.
    pub fn max_payload(&self) -> usize {
        self.0.max_payload
    }

    /// Prepares for shutdown: refuses new claims through this handle with
    /// [`Error::Draining`](crate::Error::Draining), and waits up to `timeout` for its holders to
    /// settle. Replays go on. Gives the number of holders that are left.
    ///
    /// ```
    /// use std::time::Duration;
    /// use onceledger::{Error, Fingerprint, Ledger};
    ///
    /// let ledger = Ledger::temporary()?;
    /// assert_eq!(ledger.drain(Duration::from_secs(30)), 0);
    /// assert!(matches!(ledger.scope("jobs").claim("7", Fingerprint::NONE), Err(Error::Draining)));
    /// # anyhow::Ok(())
    /// ```
    pub fn drain(&self, timeout: Duration) -> usize {
        block_on(self.drain_in(Mode::Blocking, timeout))
    }

    /// The async form of [`drain`](Self::drain).
    pub async fn drain_async(&self, timeout: Duration) -> usize {
        self.drain_in(Mode::Async, timeout).await
    }

    /// Whether [`drain`](Self::drain) has been called on this handle.
    pub fn is_draining(&self) -> bool {
        self.driver().is_draining()
    }

    async fn drain_in(&self, mode: Mode, timeout: Duration) -> usize {
        let driver = self.driver();
        driver.start_draining();
        let left = driver.holds.wait_for_none(mode, timeout).await;
        if left == 0 {
            // A settle whose future was dropped may still be in the queue.
            driver.barrier(mode).await;
        }
        left
    }

    pub(super) fn driver(&self) -> &Driver {
        &self.0.driver
    }

    /// Calls the store directly, once it has applied all that this handle submitted before.
    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        mode: Mode,
        call: impl FnOnce(Arc<dyn Store>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.driver().check_process()?;
        self.driver().barrier(mode).await;
        let store = self.driver().store.clone();
        mode.offload(move || call(store)).await
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}
