//! One simulated file: what reads see, what the disk holds, and the sectors where they differ.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

const SECTOR: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Inode {
    pub cache: Vec<u8>,
    disk: Vec<u8>,
    /// The shortest that the file has been since its length was last durable.
    shortest: usize,
    dirty: BTreeSet<usize>,
    /// Sectors that a failed sync marked clean without writing them.
    stale: BTreeSet<usize>,
    /// Sectors that take space. Growing a file takes none until it is written.
    allocated: Vec<bool>,
    pub failed_syncs: u64,
}

fn bytes_of(sector: usize, len: usize) -> Range<usize> {
    (sector * SECTOR).min(len)..((sector + 1) * SECTOR).min(len)
}

impl Inode {
    pub(super) fn space(&self) -> usize {
        self.allocated.iter().filter(|&&taken| taken).count() * SECTOR
    }

    pub(super) fn set_len(&mut self, len: usize) {
        self.shortest = self.shortest.min(len);
        self.cache.resize(len, 0);
        self.allocated.resize(len.div_ceil(SECTOR), false);
    }

    /// Writes sector by sector while there is `free` space. False if it ran out.
    pub(super) fn write(
        &mut self,
        at: usize,
        bytes: &[u8],
        free: &mut usize,
        rng: &mut Rng,
    ) -> bool {
        let end = at + bytes.len();
        for sector in at / SECTOR..end.div_ceil(SECTOR) {
            if self.allocated.get(sector) != Some(&true) {
                let Some(left) = free.checked_sub(SECTOR) else { return false };
                *free = left;
            }
            let part = at.max(sector * SECTOR)..end.min((sector + 1) * SECTOR);
            if self.cache.len() < part.end {
                self.set_len(part.end);
            }
            self.allocated[sector] = true;
            self.stale.remove(&sector);
            if !self.dirty.insert(sector) && rng.u8(..4) == 0 {
                // The kernel may have written the earlier contents back in the meantime.
                self.persist(sector);
            }
            self.cache[part.clone()].copy_from_slice(&bytes[part.start - at..part.end - at]);
        }
        true
    }

    fn persist(&mut self, sector: usize) {
        let bytes = bytes_of(sector, self.cache.len().min(self.disk.len()));
        self.disk[bytes.clone()].copy_from_slice(&self.cache[bytes]);
    }

    fn persist_len(&mut self) {
        self.disk.truncate(self.shortest);
        self.disk.resize(self.cache.len(), 0);
        self.shortest = self.cache.len();
    }

    pub(super) fn sync(&mut self) {
        self.persist_len();
        while let Some(sector) = self.dirty.pop_first() {
            self.persist(sector);
        }
    }

    /// As on Linux: the pages that were not written still read back, and no later sync writes them.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        self.failed_syncs += 1;
        while let Some(sector) = self.dirty.pop_first() {
            if rng.bool() {
                self.persist(sector);
            }
            self.stale.insert(sector);
        }
    }

    /// Drops clean pages from the cache, which reveals what failed syncs lost.
    pub(super) fn evict(&mut self) {
        while let Some(sector) = self.stale.pop_first() {
            for at in bytes_of(sector, self.cache.len()) {
                self.cache[at] =
                    self.disk.get(at).copied().filter(|_| at < self.shortest).unwrap_or(0);
            }
        }
    }

    /// Each unsynced sector is lost, kept or torn, whatever the order of the writes.
    pub(super) fn lose_power(&mut self, rng: &mut Rng) {
        if rng.bool() {
            self.persist_len();
        }
        let kept_in_eight = rng.u8(..=8);
        for sector in std::mem::take(&mut self.dirty) {
            let mut bytes = bytes_of(sector, self.cache.len().min(self.disk.len()));
            if rng.u8(..8) == 0 {
                let tear = rng.usize(bytes.start..=bytes.end);
                bytes = if rng.bool() { bytes.start..tear } else { tear..bytes.end };
            } else if rng.u8(..8) >= kept_in_eight {
                continue;
            }
            self.disk[bytes.clone()].copy_from_slice(&self.cache[bytes]);
        }
        self.stale.clear();
        self.cache.clone_from(&self.disk);
        self.shortest = self.disk.len();
        self.allocated.resize(self.shortest.div_ceil(SECTOR), true);
    }

    /// Changes a byte behind the ledger's back.
    pub(super) fn flip(&mut self, at: usize, bits: u8) {
        for copy in [&mut self.cache, &mut self.disk] {
            if let Some(byte) = copy.get_mut(at) {
                *byte ^= bits;
            }
        }
    }
}
