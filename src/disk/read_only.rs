//! A directory that is only looked at.
//!
//! Reading a ledger normally tidies it too, by publishing the head and writing unsynced frames
//! again. Here those writes are dropped. The log refuses every write that would matter.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::traits::{ByteRange, Disk, File, Sharing, Whereabouts};

pub(crate) struct ReadOnly<T>(pub T);

impl<D: Disk> Disk for ReadOnly<D> {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(ReadOnly(self.0.open(name)?)))
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn File>> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn whereabouts(&self, name: &str) -> io::Result<Whereabouts> {
        self.0.whereabouts(name)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn usage(&self) -> io::Result<u64> {
        self.0.usage()
    }

    fn stopwatch(&self) -> Duration {
        self.0.stopwatch()
    }

    fn sleep(&self, span: Duration) {
        self.0.sleep(span);
    }
}

impl File for ReadOnly<Box<dyn File>> {
    fn len(&self) -> io::Result<u64> {
        self.0.len()
    }

    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read(at, out)
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    /// Others may be writing to the file by another path, and answers must rest on durable state.
    fn sync(&self) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        match self.0.sync() {
            Err(error)
                if matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem) =>
            {
                Ok(())
            }
            synced => synced,
        }
    }

    /// An exclusive lock needs the right to write. A shared one keeps writers out just as well.
    fn try_lock(&self, range: ByteRange, _: Sharing) -> io::Result<bool> {
        self.0.try_lock(range, Sharing::Shared)
    }

    fn unlock(&self, range: ByteRange) -> io::Result<()> {
        self.0.unlock(range)
    }

    fn is_locked(&self, range: ByteRange) -> io::Result<bool> {
        self.0.is_locked(range)
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.0.unlock_all()
    }
}
