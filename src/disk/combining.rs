//! Joining a file's small writes into large ones.
//!
//! Linux caches a large write in one piece of memory, and syncs that faster than the same bytes
//! written page by page. The journal's syncs wait behind the archive's, so callers gain.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use parking_lot::Mutex;

use super::traits::{ByteRange, File, Sharing};

/// A write to the first page is never held back, since it is how others learn of the rest.
const FIRST_PAGE: u64 = 4096;
/// A write of this size gains nothing from being joined.
const LARGE: usize = 256 << 10;
const MOST_HELD: usize = 4 << 20;

/// A file whose writes are held back until any other call, which then reports their failure.
pub(crate) struct Combining {
    file: Box<dyn File>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// By offset in the file: where each write lies in `bytes`. None overlap.
    writes: BTreeMap<u64, Range<usize>>,
    /// Writes that were accepted have been lost, so nothing may be built on them.
    has_failed: bool,
}

impl Held {
    fn overlaps(&self, at: u64, len: usize) -> bool {
        let before_end = self.writes.range(..at.saturating_add(len as u64)).next_back();
        before_end.is_some_and(|(&start, write)| start + write.len() as u64 > at)
    }

    fn release(&mut self, file: &dyn File) -> io::Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::Error::other("an earlier write to the file failed"));
        }
        let mut writes = std::mem::take(&mut self.writes).into_iter().peekable();
        let mut joined = Vec::new();
        while let Some(&(start, _)) = writes.peek() {
            joined.clear();
            let mut end = start;
            while let Some((_, write)) = writes.next_if(|&(at, _)| at == end) {
                end += write.len() as u64;
                joined.extend_from_slice(&self.bytes[write]);
                if end.is_multiple_of(LARGE as u64) {
                    break;
                }
            }
            file.write(start, &joined)?;
        }
        self.bytes.clear();
        self.has_failed = false;
        Ok(())
    }
}

impl Combining {
    pub(crate) fn new(file: Box<dyn File>) -> Self {
        Self { file, held: Mutex::default() }
    }

    fn written(&self) -> io::Result<&dyn File> {
        self.held.lock().release(&*self.file).map(|()| &*self.file)
    }
}

impl File for Combining {
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        if at < FIRST_PAGE || bytes.len() >= LARGE {
            return self.written()?.write(at, bytes);
        }
        let mut held = self.held.lock();
        if held.has_failed
            || held.overlaps(at, bytes.len())
            || held.bytes.len() + bytes.len() > MOST_HELD
        {
            held.release(&*self.file)?;
        }
        let start = held.bytes.len();
        held.bytes.reserve_exact(MOST_HELD - start);
        held.bytes.extend_from_slice(bytes);
        held.writes.insert(at, start..start + bytes.len());
        Ok(())
    }

    fn len(&self) -> io::Result<u64> {
        self.written()?.len()
    }

    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()> {
        self.written()?.read(at, out)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.written()?.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.written()?.sync()
    }

    fn try_lock(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
        self.written()?.try_lock(range, sharing)
    }

    fn is_locked(&self, range: ByteRange) -> io::Result<bool> {
        self.written()?.is_locked(range)
    }

    fn unlock(&self, range: ByteRange) -> io::Result<()> {
        let written = self.written();
        // The next transaction may be a long way off.
        self.held.lock().bytes = Vec::new();
        written.and(self.file.unlock(range))
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.written().and(self.file.unlock_all())
    }
}
#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::Disk;
    use crate::disk::simulated::Machine;

    #[test]
    fn overlapping_writes_in_any_order_land_as_if_made_one_by_one() {
        let (machine, mut rng) = (Machine::new(1), fastrand::Rng::with_seed(1));
        let file = Combining::new(machine.spawn().create("file").unwrap());
        let mut expected = vec![0; 1 << 20];
        file.set_len(1 << 20).unwrap();
        for round in 1..=200 {
            for _ in 0..rng.usize(..20) {
                let (at, page) = (rng.usize(..240) << 12, vec![rng.u8(..); 4096 << rng.u8(..4)]);
                file.write(at as u64, &page).unwrap();
                expected[at..][..page.len()].copy_from_slice(&page);
            }
            file.write(0, &[round]).unwrap();
            expected[0] = round;
            assert!(machine.state().contents("file")[..] == expected[..]);
        }
    }

    #[test]
    fn the_first_page_is_never_written_after_another_was_lost() {
        let machine = Machine::new(1);
        let file = Combining::new(machine.spawn().create("file").unwrap());
        file.write(0, b"old").unwrap();
        machine.state().free = 0;
        file.write(1 << 20, &[1; 16384]).unwrap();
        assert!(file.sync().is_err());
        machine.state().free = usize::MAX;
        assert!(file.write(0, b"new").is_err());
        assert_eq!(machine.state().contents("file")[..3], *b"old");
    }
}
