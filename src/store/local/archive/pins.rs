//! Which generations of the archive are being read, in any process.
//!
//! redb keeps the pages of a commit for as long as it is read, but does not say whether one is. So
//! a handle locks a byte of the first journal file for each generation that it has a snapshot of.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{File, Sharing, byte};
use crate::error::Result;

const FIRST: u64 = 1 << 40;

pub(super) struct Pins {
    file: Box<dyn File>,
    /// How many snapshots this handle has of each generation.
    counts: Mutex<BTreeMap<u64, usize>>,
}

pub(super) struct Pin(Arc<Pins>, u64);

impl Pins {
    pub fn new(file: Box<dyn File>) -> Arc<Self> {
        Arc::new(Self { file, counts: Mutex::default() })
    }

    pub fn pin(self: &Arc<Self>, generation: u64) -> Result<Pin> {
        let mut counts = self.counts.lock();
        if !counts.contains_key(&generation) {
            self.file.try_lock(byte(FIRST + generation), Sharing::Shared)?;
        }
        *counts.entry(generation).or_default() += 1;
        Ok(Pin(self.clone(), generation))
    }

    pub fn has_older_than(&self, generation: u64) -> Result<bool> {
        let is_ours = self.counts.lock().range(..generation).next().is_some();
        let older = (Bound::Included(FIRST), Bound::Excluded(FIRST + generation));
        Ok(is_ours || self.file.is_locked(older)?)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let (Pins { file, counts }, generation) = (&*self.0, self.1);
        let mut counts = counts.lock();
        let count = counts.entry(generation).or_insert(1);
        *count -= 1;
        if *count == 0 {
            counts.remove(&generation);
            let _ = file.unlock(byte(FIRST + generation));
        }
    }
}
