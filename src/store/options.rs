//! What a store is told when it is opened.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use siphasher::sip::SipHasher24;

use crate::clock::Clock;

/// The options that every store takes.
#[derive(Clone)]
pub(crate) struct Options {
    pub clock: Clock,
    pub entropy: Entropy,
    /// The process and the actor are written into the history of each key that changes.
    pub pid: u32,
    pub actor: String,
    pub busy_timeout: Duration,
    /// Called when upkeep is due sooner than the last [`Progress`](super::Progress) said.
    pub wake: Arc<dyn Fn() + Send + Sync>,
}

impl Options {
    pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

    pub(crate) fn new(clock: Clock, seed: [u8; 16]) -> Self {
        Self {
            clock,
            entropy: Entropy(SipHasher24::new_with_key(&seed), Arc::default()),
            pid: 0,
            actor: String::new(),
            busy_timeout: Self::BUSY_TIMEOUT,
            wake: Arc::new(|| {}),
        }
    }
}

/// Unpredictable numbers, drawn from one seed.
#[derive(Clone)]
pub(crate) struct Entropy(SipHasher24, Arc<AtomicU64>);

impl Entropy {
    pub(crate) fn draw(&self) -> u64 {
        self.0.hash(&self.1.fetch_add(1, Ordering::Relaxed).to_le_bytes())
    }
}

/// The options that only a ledger in a directory has, as the user gave them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DirectoryOptions {
    pub max_size: u64,
    pub segment_size: u64,
    pub cache_size: usize,
    pub file_mode: u32,
    pub trusts_filesystem: bool,
}

impl Default for DirectoryOptions {
    fn default() -> Self {
        Self {
            max_size: u64::MAX,
            segment_size: 8 << 20,
            cache_size: 16 << 20,
            file_mode: 0o600,
            trusts_filesystem: false,
        }
    }
}
