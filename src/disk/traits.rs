//! What the engine asks of a directory and of its files.

use std::io;
use std::ops::{Bound, Range};
use std::path::Path;
use std::time::Duration;

use super::bell::Bell;

/// Where a file that was opened earlier is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    InPlace,
    /// It is still in its directory, but the path no longer leads to that directory.
    Moved,
    /// It was deleted, or replaced by another.
    Gone,
}

/// One ledger's directory. It stays the same directory, wherever its path comes to lead.
pub(crate) trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Fails with `NotFound` if the name now belongs to another file than the last time.
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Opens a file, which is made empty if there is none.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the directory and its entries durable.
    fn sync(&self) -> io::Result<()>;
    fn whereabouts(&self, name: &str) -> io::Result<Whereabouts>;
    fn is_read_only(&self) -> bool {
        false
    }
    /// Gives back the space of these parts of a file, which then read as zeros. False if the
    /// filesystem cannot do that.
    fn punch_holes(&self, _name: &str, _holes: &[Range<u64>]) -> io::Result<bool> {
        Ok(false)
    }
    /// A bell on the `word`th four bytes of a file, where the system has such a thing.
    fn bell(&self, _name: &str, _word: u64) -> Option<Box<dyn Bell>> {
        None
    }
    /// The space that the ledger's files take.
    fn usage(&self) -> io::Result<u64>;
    /// Runs at one pace in every process that shares the directory, from any start.
    fn stopwatch(&self) -> Duration;
    fn sleep(&self, span: Duration);
}

pub(crate) type ByteRange = (Bound<u64>, Bound<u64>);

pub(crate) fn byte(at: u64) -> ByteRange {
    (Bound::Included(at), Bound::Included(at))
}

#[cfg(any(windows, test, fuzzing))]
pub(super) fn inclusive((start, end): ByteRange) -> std::ops::RangeInclusive<u64> {
    let start = match start {
        Bound::Included(start) => start,
        Bound::Excluded(start) => start + 1,
        Bound::Unbounded => 0,
    };
    match end {
        Bound::Included(end) => start..=end,
        Bound::Excluded(end) => start..=end - 1,
        Bound::Unbounded => start..=u64::MAX,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    Exclusive,
    Shared,
}

/// One opening of a file. Its locks conflict with those of every other opening, in any process,
/// and end when it is dropped or its process dies.
pub(crate) trait File: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    /// Fails with `UnexpectedEof` if the file is too short to fill `out`.
    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()>;
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// After a failure, written bytes may read back and yet never reach the disk. Each opening
    /// that existed at the time hears of it, once.
    fn sync(&self) -> io::Result<()>;
    fn try_lock(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool>;
    fn unlock(&self, range: ByteRange) -> io::Result<()>;
    /// Whether another opening holds a lock in the range.
    fn is_locked(&self, range: ByteRange) -> io::Result<bool>;
    fn unlock_all(&self) -> io::Result<()>;

    /// Writes real zeros, so that the space is the file's, and later syncs touch no metadata.
    fn write_zeros(&self, mut from: u64, to: u64) -> io::Result<()> {
        // Linux caches each write in one piece of memory, and syncs large pieces much faster.
        let zeros = vec![0; to.saturating_sub(from).min(1 << 20) as usize];
        while from < to {
            let len = usize::try_from(to - from).map_or(zeros.len(), |len| len.min(zeros.len()));
            self.write(from, &zeros[..len])?;
            from += len as u64;
        }
        Ok(())
    }
}
