//! The simulation's choices: from a fuzzer's bytes while they last, and from a seed otherwise.

use std::collections::VecDeque;

use fastrand::Rng;
use parking_lot::Mutex;

pub(super) struct Dice {
    script: Mutex<VecDeque<u8>>,
    rng: Mutex<Rng>,
}

impl Dice {
    pub(super) fn seeded(seed: u64) -> Self {
        Self { script: Mutex::default(), rng: Mutex::new(Rng::with_seed(seed)) }
    }

    pub(super) fn scripted(bytes: &[u8]) -> Self {
        let (seed, script) = bytes.split_first().unwrap_or((&0, &[]));
        Self {
            script: Mutex::new(script.iter().copied().collect()),
            ..Self::seeded((*seed).into())
        }
    }

    /// A number below `bound`, which is at most 256.
    pub(super) fn below(&self, bound: usize) -> usize {
        match self.script.lock().pop_front() {
            Some(byte) => usize::from(byte) % bound,
            None => self.rng.lock().usize(..bound),
        }
    }

    pub(super) fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(super) fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// For choices that are too many or too wide to take from the script.
    pub(super) fn noise(&self) -> u64 {
        self.rng.lock().u64(..)
    }

    pub(super) fn noise_below(&self, bound: usize) -> usize {
        self.rng.lock().usize(..bound)
    }
}
