//! Options, and opening.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::ledger::{Ledger, Shared};
use crate::clock::{Clock, ManualClock};
use crate::driver::{Alarm, Driver, Mode, Reporter, Settings};
use crate::error::{Error, Result};
use crate::proto::{Policy, millis};
use crate::store::{DirectoryOptions, Effort, Options, Store, local};

const MAX_PAYLOAD: usize = 256 << 20;
const MAX_ACTOR: usize = 128;

/// Options for opening a [`Ledger`]. They belong to the handle, and are not stored.
///
/// ```
/// use std::time::Duration;
/// use onceledger::Ledger;
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("payments.ledger");
/// let ledger = Ledger::builder()
///     .retention(Duration::from_hours(30 * 24))
///     .max_size(10 << 30)
///     .on_error(|error| eprintln!("ledger upkeep: {error}"))
///     .open(path)?;
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    policy: Policy,
    clock: Option<ManualClock>,
    janitor: bool,
    reporter: Option<Reporter>,
    actor: String,
    max_payload: usize,
    busy_timeout: Duration,
    pub(super) directory: DirectoryOptions,
    #[cfg(feature = "postgres")]
    pub(super) lease: Option<Duration>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            clock: None,
            janitor: true,
            reporter: None,
            actor: String::new(),
            max_payload: 16 << 20,
            busy_timeout: Options::BUSY_TIMEOUT,
            directory: DirectoryOptions::default(),
            #[cfg(feature = "postgres")]
            lease: None,
        }
    }
}

impl Builder {
    /// How long settled keys are kept, unless a [scope says otherwise](crate::Scope::retention).
    /// The default is 7 days; [`FOREVER`](crate::FOREVER) keeps them for good.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.policy.retention = millis(retention);
        self
    }

    /// Takes the time from `clock`, not from the system.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Some(clock);
        self
    }

    /// Whether to sweep and flush in the background, as is the default. Without the janitor,
    /// call [`Ledger::sweep`]; the journal is then flushed unasked only when it is full.
    pub fn janitor(mut self, on: bool) -> Self {
        self.janitor = on;
        self
    }

    /// Hears of errors in background work, which is then tried again. They are also logged as
    /// `tracing` warnings. The callback runs on the thread that met the error.
    pub fn on_error(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.reporter = Some(Arc::new(report));
        self
    }

    /// Who is making changes through this handle, for keys' histories. At most 128 bytes.
    pub fn actor(mut self, actor: impl Into<String>) -> Self {
        self.actor = actor.into();
        self
    }

    /// Caps the disk space of the ledger's directory, in bytes. There is no cap by default.
    ///
    /// New keys are refused with [`Error::Full`] from seven eighths of it, which leaves room for
    /// the results of work in progress. Nothing is ever evicted. A backup that is stopped half way
    /// keeps space from being used again, and so can fill the ledger until it ends.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.directory.max_size = bytes;
        self
    }

    /// The largest result, stored request, or sum of recovery points: 16 MiB by default, and at
    /// most 256 MiB.
    pub fn max_payload(mut self, bytes: usize) -> Self {
        self.max_payload = bytes;
        self
    }

    /// How much the journal gathers before each flush: 8 MiB by default, at least 4 KiB, and at
    /// most a 64th of [`max_size`](Self::max_size). Up to four segments are kept in memory.
    pub fn segment_size(mut self, bytes: u64) -> Self {
        self.directory.segment_size = bytes;
        self
    }

    /// The memory for recently read pages of flushed records: 16 MiB by default.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.directory.cache_size = bytes;
        self
    }

    /// How long to wait for another process before giving [`Error::Busy`]: 5 seconds by default.
    /// A compaction is waited out for as long as it makes progress.
    pub fn busy_timeout(mut self, timeout: Duration) -> Self {
        self.busy_timeout = timeout;
        self
    }

    /// The Unix permissions of a new ledger's files: `0o600` by default. Its directory gets the
    /// same, and can be entered by whoever can read.
    pub fn file_mode(mut self, mode: u32) -> Self {
        self.directory.file_mode = mode;
        self
    }

    /// Vouches that the ledger is on a local disk that no other machine uses, although it looks
    /// like a network or FUSE filesystem, as local disks do under gVisor. If its locks or syncs
    /// are not real, keys can be granted twice.
    pub fn trust_filesystem(mut self, is_local: bool) -> Self {
        self.directory.trusts_filesystem = is_local;
        self
    }

    /// Opens the ledger in the directory `path`, and makes it first if there is none.
    ///
    /// # Errors
    ///
    /// [`Error::NotALedger`], [`Error::NewerFormat`], [`Error::OlderRelease`] and
    /// [`Error::NetworkFilesystem`] leave what is there untouched. Also
    /// [`Error::Damaged`], [`Error::Busy`] and [`Error::Io`].
    pub fn open(self, path: impl AsRef<Path>) -> Result<Ledger> {
        self.open_local(path.as_ref(), true, None)
    }

    /// Opens the ledger in the directory `path`, and never makes one.
    ///
    /// A ledger that cannot be written to, as on a read-only mount, is opened for reading. Calls
    /// that would change it then give [`Error::ReadOnly`].
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], and those of [`open`](Self::open).
    pub fn open_existing(self, path: impl AsRef<Path>) -> Result<Ledger> {
        self.open_local(path.as_ref(), false, None)
    }

    /// Opens a new ledger in a temporary directory, which goes when the last handle does.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn temporary(self) -> Result<Ledger> {
        let directory = tempfile::Builder::new().prefix("onceledger-").tempdir()?;
        let path = directory.path().to_owned();
        self.open_local(&path, true, Some(directory))
    }

    /// The async form of [`open`](Self::open).
    #[expect(clippy::missing_errors_doc)]
    pub async fn open_async(self, path: impl AsRef<Path>) -> Result<Ledger> {
        let path = path.as_ref().to_owned();
        Mode::Async.offload(move || self.open(path)).await
    }

    /// The async form of [`open_existing`](Self::open_existing).
    #[expect(clippy::missing_errors_doc)]
    pub async fn open_existing_async(self, path: impl AsRef<Path>) -> Result<Ledger> {
        let path = path.as_ref().to_owned();
        Mode::Async.offload(move || self.open_existing(path)).await
    }

    fn open_local(
        self,
        path: &Path,
        create: bool,
        temporary: Option<tempfile::TempDir>,
    ) -> Result<Ledger> {
        let _span = tracing::debug_span!("onceledger.open", path = %path.display()).entered();
        #[cfg(feature = "postgres")]
        if self.lease.is_some() {
            return Err(Error::Unsupported("`lease` is only for PostgreSQL; leave it out"));
        }
        let alarm = Alarm::new();
        let options = Options { wake: alarm.ringer(), ..self.store_options()? };
        let store = local::open(path, options, self.directory, create)?;
        self.start(store, alarm, temporary)
    }

    pub(crate) fn start(
        self,
        store: Arc<dyn Store>,
        alarm: Alarm,
        temporary: Option<tempfile::TempDir>,
    ) -> Result<Ledger> {
        let settings = Settings {
            effort: if self.janitor { Effort::Routine } else { Effort::Minimal },
            busy_timeout: self.busy_timeout,
            alarm,
            reporter: self.reporter.clone(),
        };
        Ok(Ledger(Arc::new(Shared {
            driver: Driver::start(store, settings)?,
            policy: Arc::new(self.policy.clone()),
            max_payload: self.max_payload,
            copying: (self.store_options()?, self.directory),
            temporary,
        })))
    }

    pub(crate) fn store_options(&self) -> Result<Options> {
        Error::check_size("payload limit in bytes", self.max_payload, MAX_PAYLOAD)?;
        Error::check_size("actor in bytes", self.actor.len(), MAX_ACTOR)?;
        let clock = self.clock.clone().map_or_else(Clock::system, Clock::Manual);
        let mut seed = [0; 16];
        getrandom::fill(&mut seed).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Options {
            pid: std::process::id(),
            actor: self.actor.clone(),
            busy_timeout: self.busy_timeout,
            ..Options::new(clock, seed)
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
