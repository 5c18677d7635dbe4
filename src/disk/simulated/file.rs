//! One opening of a simulated file.

use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use super::machine::{Lock, Process, State, failure};

use crate::disk::traits::{ByteRange, File, Sharing, inclusive};

/// A damaged length must not exhaust the real machine.
const LARGEST_FILE: usize = 64 << 20;

pub(super) struct SimFile {
    process: Process,
    inode: usize,
    opening: u64,
    /// Failed syncs from before it was opened are never reported to it.
    failures_heard: AtomicU64,
}

fn index(at: u64) -> io::Result<usize> {
    usize::try_from(at)
        .ok()
        .filter(|&at| at <= LARGEST_FILE)
        .ok_or(io::ErrorKind::UnexpectedEof.into())
}

impl SimFile {
    pub(super) fn new(process: Process, inode: usize, opening: u64, failures: u64) -> Self {
        Self { process, inode, opening, failures_heard: failures.into() }
    }

    fn conflicts(&self, state: &State, range: &RangeInclusive<u64>, sharing: Sharing) -> bool {
        state.locks.iter().any(|lock| {
            (lock.inode == self.inode && lock.opening != self.opening)
                && (lock.range.start() <= range.end() && range.start() <= lock.range.end())
                && (sharing == Sharing::Exclusive || lock.sharing == Sharing::Exclusive)
        })
    }
}

impl File for SimFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.process.enter_io()?.inodes[self.inode].cache.len() as u64)
    }

    fn read(&self, at: u64, out: &mut [u8]) -> io::Result<()> {
        let (state, at) = (self.process.enter_io()?, index(at)?);
        let bytes = state.inodes[self.inode].cache.get(at..at + out.len());
        out.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, at: u64, mut bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.process.enter()?;
        let fails = state.one_in(state.io_failure_odds);
        if fails && state.rng.bool() {
            bytes = &bytes[..state.rng.usize(..=bytes.len())];
        }
        if !state.inodes[self.inode].write(index(at)?, bytes, &mut state.free, &mut state.rng) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if fails { Err(failure()) } else { Ok(()) }
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let state = &mut *self.process.enter_io()?;
        let inode = &mut state.inodes[self.inode];
        let before = inode.space();
        inode.set_len(index(len)?);
        state.free += before - inode.space();
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.process.enter()?;
        let fails = state.one_in(state.sync_failure_odds);
        let inode = &mut state.inodes[self.inode];
        if fails {
            inode.fail_sync(&mut state.rng);
            if state.rng.u8(..4) == 0 {
                inode.evict();
            }
        } else {
            inode.sync();
        }
        let heard = self.failures_heard.swap(inode.failed_syncs, Ordering::Relaxed);
        if heard == inode.failed_syncs { Ok(()) } else { Err(failure()) }
    }

    fn try_lock(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
        let (mut state, range) = (self.process.enter()?, inclusive(range));
        let is_free = !self.conflicts(&state, &range, sharing);
        if is_free {
            let (inode, opening, process) = (self.inode, self.opening, self.process.id);
            state.locks.push(Lock { inode, opening, process, range, sharing });
        }
        Ok(is_free)
    }

    fn unlock(&self, range: ByteRange) -> io::Result<()> {
        let range = inclusive(range);
        self.process
            .machine
            .state()
            .locks
            .retain(|lock| lock.opening != self.opening || lock.range != range);
        Ok(())
    }

    fn is_locked(&self, range: ByteRange) -> io::Result<bool> {
        Ok(self.conflicts(&*self.process.enter()?, &inclusive(range), Sharing::Exclusive))
    }

    fn unlock_all(&self) -> io::Result<()> {
        self.process.machine.state().locks.retain(|lock| lock.opening != self.opening);
        Ok(())
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        let _ = self.unlock_all();
    }
}
