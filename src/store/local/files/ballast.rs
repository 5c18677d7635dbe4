//! A file of zeros, whose space is given back when the disk is full.
//!
//! Its *base* is for sweeping, since redb needs room even to delete. Above that is a *reserve* for
//! unsettled keys, which never expire: enough to flush the journal and then to work them off.

use std::io;
use std::time::Duration;

use parking_lot::RwLock;

use super::names::BALLAST;
use crate::disk::{Disk, File, Patience, Sharing, byte};
use crate::error::{Error, Result};
use crate::store::local::config::Config;

/// Those who fill the ballast share a lock on this byte, and whoever lends it locks it alone.
const BUSY: u64 = 1 << 32;
/// The longest wait for a fill to end. A loan is not waited out, since it may need the waiter.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

pub struct Ballast {
    /// A ledger works without the file for as long as the disk has room.
    file: Option<Box<dyn File>>,
    base: u64,
    timeout: Duration,
    /// Held through a fill or a loan, as the lock on [`BUSY`] is between handles.
    busy: RwLock<()>,
}

impl Ballast {
    /// The file is opened now, since the process may be out of descriptors when it is needed.
    pub(super) fn open(disk: &dyn Disk, config: &Config) -> io::Result<Self> {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};

        let file = match disk.create(BALLAST) {
            // Another user has left it. It holds only zeros, so a new one is as good.
            Err(error) if error.kind() == PermissionDenied => {
                disk.remove(BALLAST).and_then(|()| disk.create(BALLAST)).ok()
            }
            Err(error)
                if matches!(error.kind(), ReadOnlyFilesystem | StorageFull | QuotaExceeded) =>
            {
                None
            }
            file => Some(file?),
        };
        Ok(Self {
            file,
            base: (4 * config.segment_size).min(1 << 20),
            timeout: config.options.busy_timeout.min(LONGEST_WAIT),
            busy: RwLock::default(),
        })
    }

    pub fn base(&self) -> u64 {
        self.base
    }

    pub fn len(&self) -> io::Result<u64> {
        self.file.as_deref().map_or(Ok(0), File::len)
    }

    /// Makes sure of the base and of `reserve` bytes more. Gives the reserve that there is, or
    /// `None` if the disk has no room or the ballast is lent.
    pub fn fill(&self, reserve: u64) -> Result<Option<u64>> {
        let Some(file) = self.file.as_deref() else { return Ok(Some(u64::MAX)) };
        let (len, wanted) = (file.len()?, self.base + reserve.next_multiple_of(self.base / 16));
        if len < wanted {
            let Some(_busy) = self.busy.try_read() else { return Ok(None) };
            if !file.try_lock(byte(BUSY), Sharing::Shared)? {
                return Ok(None);
            }
            let filled = file.len().and_then(|len| file.write_zeros(len, wanted));
            match file.unlock(byte(BUSY)).and(filled).map_err(Error::from) {
                Err(Error::Full) => return Ok(None),
                filled => filled?,
            }
        }
        Ok(Some(len.max(wanted) - self.base))
    }

    /// Frees all of its space for `work`, and then takes back what is left.
    pub fn lend_all<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.lend(0, work)
    }

    pub fn lend_reserve<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.lend(self.base, work)
    }

    /// The caller holds the append lock, under which alone the reserve grows.
    pub fn give_up_reserve(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        Ok(file.set_len(file.len()?.min(self.base))?)
    }

    fn lend<T>(&self, keep: u64, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(file) = self.file.as_deref() else { return work() };
        let _busy = self.busy.try_write_for(self.timeout).ok_or(Error::Busy)?;
        Patience::new(self.timeout).lock(file, byte(BUSY), Sharing::Exclusive)?;
        let worked = file.len().map_err(Error::from).and_then(|len| {
            file.set_len(len.min(keep))?;
            let worked = work();
            // The next fill tries again, so running out of room here is no failure.
            let _ = file.write_zeros(len.min(keep), len);
            worked
        });
        let _ = file.unlock(byte(BUSY));
        worked
    }
}
