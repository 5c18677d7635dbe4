//! How an embedded ledger is sized and paced.

use std::time::Duration;

use crate::store::{DirectoryOptions, Options};

#[derive(Clone)]
pub(crate) struct Config {
    pub options: Options,
    pub segment_size: u64,
    pub max_size: u64,
    pub cache_size: usize,
    /// How long a handle goes unused before it gives up its snapshot and spare memory.
    pub idle_after: Duration,
    /// How far a segment grows past its size, while the ring is full, before callers flush.
    pub longest_backlog: u64,
    /// About how many records one step of a sweep removes.
    pub sweep_step: u64,
    /// The weight of an archive that can be compacted in a moment, with every caller waiting.
    pub small_archive: u64,
    /// Tests narrow the hash, to make collisions common.
    pub hash_mask: u64,
}

impl Config {
    pub(crate) fn new(options: Options, directory: DirectoryOptions) -> Self {
        let DirectoryOptions { max_size, segment_size, cache_size, .. } = directory;
        Self {
            options,
            segment_size: segment_size.min(max_size / 64).clamp(4 << 10, 1 << 30),
            max_size,
            cache_size,
            idle_after: Duration::from_millis(500),
            longest_backlog: 8 << 20,
            sweep_step: 50_000,
            small_archive: 32 << 20,
            hash_mask: u64::MAX,
        }
    }

    /// The journal space that is left over when new keys are refused, so that keys can still be
    /// expired and resolved.
    pub(super) fn spare(&self) -> u64 {
        (self.segment_size / 4).min(16 << 10)
    }
}
