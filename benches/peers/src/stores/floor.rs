//! Not a store, but the best that any could do: the same bytes and syncs, from as many waiting
//! callers, with no other work. A replay is one read of as many bytes from the page cache.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use super::{Caller, Shape, Store};
use crate::shared_memory::{self, sleep_while, wake_all};
use crate::slow_disk::IS_SLOW;

/// A fingerprint, a state and a time, as in the peers' rows.
const OVERHEAD: usize = 41;
const LOG: u64 = 32 << 20;
/// What replays read from. It is far larger than the processor's caches.
const TABLE: u64 = 256 << 20;

/// What the callers share, in any processes.
struct Group {
    callers: AtomicU32,
    arrived: AtomicU32,
    synced: AtomicU32,
    is_led: AtomicU32,
    bytes: AtomicU64,
    offset: AtomicU64,
}

#[derive(Clone)]
pub struct Floor {
    file: Arc<File>,
    group: &'static Group,
    /// A sync starts when one in this many of the callers is waiting.
    share: u32,
}

pub fn open(path: &Path, share: u32) -> Floor {
    let open = |name| {
        OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path.join(name))
    };
    let file = open("data").unwrap();
    if file.metadata().unwrap().len() == 0 {
        // As in the ledger's journal, large writes make for faster syncs later.
        let piece = vec![1; 1 << 20];
        (0..(LOG + TABLE) >> 20).for_each(|n| file.write_all_at(&piece, n << 20).unwrap());
        file.sync_all().unwrap();
    }
    // SAFETY: a `Group` is made of atomic integers.
    let group = unsafe { shared_memory::map(&open("group").unwrap()) };
    Floor { file: file.into(), group, share }
}

impl Store for Floor {
    fn connect(&self, shape: &Shape) -> Box<dyn Caller> {
        self.group.callers.fetch_add(1, SeqCst);
        let (claim, result) = ((shape.key)(0).len() + OVERHEAD, shape.result.len());
        Box::new(FloorCaller { floor: self.clone(), claim, result, buffer: Vec::new() })
    }
}

struct FloorCaller {
    floor: Floor,
    claim: usize,
    result: usize,
    buffer: Vec<u8>,
}

impl FloorCaller {
    fn lead(&mut self) {
        let Floor { file, group, .. } = &self.floor;
        let (arrived, bytes) = (group.arrived.load(SeqCst), group.bytes.swap(0, SeqCst));
        let offset = Some(group.offset.load(SeqCst)).filter(|at| at + bytes <= LOG).unwrap_or(0);
        self.buffer.resize(self.buffer.len().max(bytes as usize), 1);
        file.write_all_at(&self.buffer[..bytes as usize], offset).unwrap();
        file.sync_data().unwrap();
        group.offset.store(offset + bytes, SeqCst);
        group.synced.store(arrived, SeqCst);
        group.is_led.store(0, SeqCst);
        if IS_SLOW.load(SeqCst) {
            wake_all(&group.synced);
        }
    }
}

impl Caller for FloorCaller {
    fn commit(&mut self, done: &[u64], new: &[u64]) {
        let (group, is_slow) = (self.floor.group, IS_SLOW.load(SeqCst));
        let bytes = (done.len() + new.len()) * self.claim + done.len() * self.result;
        group.bytes.fetch_add(bytes as u64, SeqCst);
        let (mine, started) = (group.arrived.fetch_add(1, SeqCst) + 1, Instant::now());
        // Callers stop one by one at the end of a turn, so nobody waits long for the rest.
        let patience = Duration::from_millis(if is_slow { 20 } else { 2 });
        while let synced = group.synced.load(SeqCst)
            && synced < mine
        {
            let waiting = group.arrived.load(SeqCst) - synced;
            let is_due = waiting * self.floor.share >= group.callers.load(SeqCst)
                || started.elapsed() > patience;
            if is_due && group.is_led.swap(1, SeqCst) == 0 {
                self.lead();
            } else if is_slow {
                sleep_while(&group.synced, synced, patience);
            } else {
                std::thread::yield_now();
            }
        }
    }

    fn replay(&mut self, key: u64) {
        self.buffer.resize(self.claim + self.result, 0);
        let size = self.buffer.len() as u64;
        self.floor.file.read_exact_at(&mut self.buffer, LOG + key % (TABLE / size) * size).unwrap();
    }
}

impl Drop for FloorCaller {
    fn drop(&mut self) {
        self.floor.group.callers.fetch_sub(1, SeqCst);
    }
}
