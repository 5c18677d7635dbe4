//! The boundary with redb: bounded lock waits going in, contained panics and errors coming out.

use std::ops::{Bound, Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use redb::{BackendError, ConcurrencyMode, Database, StorageBackend};

use super::diversion::Diversion;
use super::header::Header;
use crate::disk::{ByteRange, File, Patience, Sharing};
use crate::error::{Error, Result};
use crate::store::local::files::names::ARCHIVE;

/// redb locks this byte for each write transaction, and to open or close a file for writing.
const WRITER_LOCK: Bound<u64> = Bound::Included(1 << 62);

pub(super) fn builder(cache_size: usize) -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(cache_size);
    builder
}

/// Checks the tables in which redb keeps account of its pages. It trusts them in every commit, and
/// damage there can make it panic twice over, which nothing can contain.
pub(super) fn check_system_tables(file: &Arc<dyn File>) -> Result<()> {
    loop {
        let header = Header::read(&**file).map_err(redb::Error::Io).ours()?;
        let view = header.with_system_tables().over(file.clone())?;
        let (backend, health) = Backend::new(Box::new(view), Duration::ZERO);
        let checked = contain(&health, || {
            let mut builder = builder(0);
            builder.set_check_integrity_on_open(true).open_read_only_with_backend(backend).ours()
        });
        // Another process may have committed meanwhile, and reused the pages.
        if checked.is_ok() || Header::read(&**file)? == header {
            return checked.map(drop);
        }
    }
}

/// Whether a redb handle has met an error, after which it must be opened again.
#[derive(Clone, Default)]
pub(super) struct Health(Arc<AtomicBool>);

impl Health {
    pub(super) fn has_failed(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    fn fail(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub(super) fn contain<T>(health: &Health, call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| {
        health.fail();
        Err(Error::damaged(ARCHIVE, "redb cannot read one of its pages"))
    })
}

/// A redb value whose `Drop` may panic. While another panic unwinds, that would abort the process.
pub(super) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(super) fn into_inner(mut self) -> T {
        self.0.take().unwrap_or_else(|| unreachable!("the value is taken only once"))
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap_or_else(|| unreachable!("the value is taken only once"))
    }
}

impl<T> DerefMut for Contained<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap_or_else(|| unreachable!("the value is taken only once"))
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.0.take())));
    }
}

fn translate(error: redb::Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    match error {
        redb::Error::Io(error)
            if !matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof) =>
        {
            error.into()
        }
        redb::Error::DatabaseAlreadyOpen
        | redb::Error::WouldBlock
        | redb::Error::TransactionInProgress => Error::Busy,
        redb::Error::PreviousIo
        | redb::Error::DatabaseClosed
        | redb::Error::RepairAborted
        | redb::Error::Unsupported
        | redb::Error::LockProtocolMismatch => io::Error::other(error.to_string()).into(),
        other => Error::damaged(ARCHIVE, other.to_string()),
    }
}

/// redb's errors convert inside this module only, so that redb stays out of the public API.
pub(super) trait OrLedgerError<T> {
    fn ours(self) -> Result<T>;
}

impl<T, E: Into<redb::Error>> OrLedgerError<T> for Result<T, E> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| translate(error.into()))
    }
}

pub(super) struct Backend {
    file: Arc<dyn File>,
    timeout: Duration,
    health: Health,
    header_is_durable: AtomicBool,
    /// One failed read would stop redb for good, so salvage takes what it cannot read for zeros.
    pub is_salvaging: bool,
    pub diversion: Option<Arc<Diversion>>,
    /// Called after each call to the disk.
    pub on_activity: Option<Arc<dyn Fn() + Send + Sync>>,
}

type Io<T = ()> = Result<T, BackendError>;

impl Backend {
    pub(super) fn new(file: Box<dyn File>, timeout: Duration) -> (Self, Health) {
        let health = Health::default();
        (
            Self {
                file: file.into(),
                timeout,
                health: health.clone(),
                header_is_durable: false.into(),
                is_salvaging: false,
                diversion: None,
                on_activity: None,
            },
            health,
        )
    }

    /// A sync that covers redb's header even if an earlier one failed and left it marked clean.
    /// Otherwise a writer could take over a failed commit, and show it before it is durable.
    fn sync(&self) -> io::Result<()> {
        const PADDING: u64 = 511;
        let mut byte = [0];
        self.file.read(PADDING, &mut byte)?;
        self.file.write(PADDING, &byte)?;
        self.file.sync()?;
        self.header_is_durable.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// redb shows readers a commit with a last, unsynced write to its header, and then reuses the
    /// pages of the commit before. If a failed sync lost that write, readers would be sent back to
    /// those pages. So the header is made durable before any page is written.
    fn settle_header(&self) -> io::Result<()> {
        if self.header_is_durable.load(Ordering::Relaxed) { Ok(()) } else { self.sync() }
    }

    /// After a write to the header, or a lock under which another process may have made one.
    fn doubt_header(&self) {
        self.header_is_durable.store(false, Ordering::Relaxed);
    }

    /// Gives up the writer's lock, if that is what was just taken and it is not safe to commit.
    fn admit_writer(&self, range: ByteRange) -> io::Result<()> {
        let admit = || {
            let is_new = self.file.len()? == 0;
            if is_new { Ok(()) } else { check_system_tables(&self.file) }
        };
        if range.0 == WRITER_LOCK
            && let Err(error) = admit()
        {
            self.file.unlock(range)?;
            return Err(match error {
                Error::Io(error) => io::Error::new(error.kind(), error),
                _ => io::Error::new(io::ErrorKind::InvalidData, "redb's own tables are damaged"),
            });
        }
        Ok(())
    }

    fn watch<T>(&self, result: io::Result<T>) -> Io<T> {
        if let Some(on_activity) = &self.on_activity {
            on_activity();
        }
        Ok(result.inspect_err(|_| self.health.fail())?)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(ARCHIVE)
    }
}

impl StorageBackend for Backend {
    fn len(&self) -> Io<u64> {
        self.watch(self.file.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Io {
        if self.diversion.as_ref().is_some_and(|diversion| diversion.read(offset, out)) {
            return Ok(());
        }
        match self.file.read(offset, out) {
            Err(_) if self.is_salvaging => {
                out.fill(0);
                Ok(())
            }
            read => self.watch(read),
        }
    }

    fn set_len(&self, len: u64) -> Io {
        self.watch(self.file.set_len(len))
    }

    fn sync_data(&self) -> Io {
        self.watch(self.sync())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Io {
        if offset == 0 {
            self.doubt_header();
        } else {
            self.watch(self.settle_header())?;
        }
        if self.diversion.as_ref().is_some_and(|diversion| diversion.write(offset, data)) {
            return Ok(());
        }
        self.watch(self.file.write(offset, data))
    }

    fn close(&self) -> Io {
        self.watch(self.file.unlock_all())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io<bool> {
        self.doubt_header();
        let is_locked = self.watch(self.file.try_lock((start, end), Sharing::Exclusive))?;
        if is_locked {
            self.watch(self.admit_writer((start, end)))?;
        }
        Ok(is_locked)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io<bool> {
        self.watch(self.file.try_lock((start, end), Sharing::Shared))
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io {
        self.doubt_header();
        let locked =
            Patience::new(self.timeout).lock(&*self.file, (start, end), Sharing::Exclusive);
        self.watch(locked.and_then(|()| self.admit_writer((start, end))))
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io {
        self.watch(Patience::new(self.timeout).lock(&*self.file, (start, end), Sharing::Shared))
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io {
        self.watch(self.file.unlock((start, end)))
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Io<bool> {
        self.watch(self.file.is_locked((start, end)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Disk;
    use crate::disk::simulated::{Crash, Machine};

    #[test]
    fn a_header_that_failed_to_sync_is_durable_after_the_next_sync_or_page() {
        for seed in 0..20 {
            let machine = Machine::new(seed);
            let disk = machine.spawn();
            let (backend, _) = Backend::new(disk.create(ARCHIVE).unwrap(), Duration::ZERO);
            backend.set_len(8192).unwrap();
            disk.sync().and(backend.sync()).unwrap();

            backend.write(0, b"header").unwrap();
            machine.state().sync_failure_odds = 1;
            assert!(backend.sync_data().is_err());
            machine.state().sync_failure_odds = 0;
            let seen = machine.state().contents(ARCHIVE)[..6].to_vec();

            if seed % 2 == 0 { backend.sync_data() } else { backend.write(4096, b"page") }.unwrap();
            machine.state().crash(Crash::PowerLoss, 0);
            assert_eq!(machine.state().contents(ARCHIVE)[..6], seen);
        }
    }
}
