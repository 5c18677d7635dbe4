//! The workload that the benchmarks share: UUID keys and 128-byte results.

// Each benchmark uses its own part of this.
#![allow(dead_code)]

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use onceledger::{Claim, Fingerprint, Scope};

pub const RESULT: &str = match std::str::from_utf8(&[b'r'; 128]) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

/// The `n`th key: a UUID as text, which looks random and is the same in every run.
pub fn key(n: u64) -> [u8; 36] {
    let mut bits = fastrand::Rng::with_seed(n).u128(..);
    std::array::from_fn(|at| {
        if [8, 13, 18, 23].contains(&at) {
            return b'-';
        }
        bits = bits.rotate_left(4);
        b"0123456789abcdef"[(bits & 15) as usize]
    })
}

/// Hands out the numbers of keys that were never used.
#[derive(Default)]
pub struct Fresh(AtomicU64);

impl Fresh {
    pub fn take(&self, count: u64) -> std::ops::Range<u64> {
        let start = self.0.fetch_add(count, Ordering::Relaxed);
        start..start + count
    }
}

/// A durable claim, then a durable complete.
pub fn cycle(scope: &Scope, n: u64) {
    let key = key(n);
    let Ok(Claim::Granted(attempt)) = scope.claim(key, Fingerprint::of_bytes(key)) else {
        panic!("a new key was not granted");
    };
    attempt.complete(RESULT).unwrap();
}

pub fn batch_cycle(scope: &Scope, keys: std::ops::Range<u64>) {
    let mut batch = scope.ledger().batch();
    for claim in scope.claim_many(keys.map(key).map(|key| (key, Fingerprint::of_bytes(key)))) {
        let Ok(Claim::Granted(attempt)) = claim else {
            panic!("a new key was not granted");
        };
        batch.complete(attempt, RESULT);
    }
    batch.commit().into_iter().for_each(Result::unwrap);
}

/// The time that `threads` threads take to call `work` `times` times each.
pub fn on_threads(threads: u64, times: u64, work: impl Fn() + Sync) -> Duration {
    let barrier = Barrier::new(usize::try_from(threads).unwrap() + 1);
    let started = std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                barrier.wait();
                (0..times).for_each(|_| work());
            });
        }
        let started = Instant::now();
        barrier.wait();
        started
    });
    started.elapsed()
}

/// The least that a durable write can cost: a small write into space that the file already has,
/// and a sync.
pub struct Floor(File, u64);

impl Floor {
    const WRITE: [u8; 256] = [1; 256];
    const WRITES: u64 = 16 << 10;

    pub fn new(directory: &Path) -> Self {
        let mut file = File::create(directory.join("floor")).unwrap();
        (0..Self::WRITES).for_each(|_| file.write_all(&[0; 256]).unwrap());
        file.sync_all().unwrap();
        Self(file, 0)
    }

    /// Two syncs, as in one claim and one complete.
    pub fn cycle(&mut self) {
        for _ in 0..2 {
            if self.1.is_multiple_of(Self::WRITES) {
                self.0.rewind().unwrap();
            }
            self.1 += 1;
            self.0.write_all(&Self::WRITE).unwrap();
            self.0.sync_data().unwrap();
        }
    }
}

/// A directory on the disk that holds the build. The system's temporary one may be in memory.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap()
}

/// A line of `/proc/self/status` in bytes, where there is one.
pub fn memory(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().ok()? * 1024)
}
