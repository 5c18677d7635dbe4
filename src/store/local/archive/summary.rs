//! What is kept apart of each unsettled record, so that opening need not read the record.

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::proto::{Lane, Record};

/// What settling a held key can add to its record, apart from the result.
const SETTLING: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Summary {
    pub hash: u64,
    /// The journal space to keep back, so that its holder can finish on a full disk.
    pub reserve: u32,
    /// The hash of its scope, and its place in that scope's queue.
    pub queue: Option<(u64, Lane)>,
}

impl Summary {
    /// `None` for a settled record.
    pub fn of(record: &Record<'_>, hash: u64, size: usize, seed: u64) -> Option<Self> {
        let reserve = record.holders() * (size + SETTLING);
        (!record.is_settled()).then(|| Self {
            hash,
            reserve: reserve.try_into().unwrap_or(u32::MAX),
            queue: record.lane().map(|lane| (scope_hash(record.name.scope(), seed), lane)),
        })
    }
}

pub fn scope_hash(scope: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(scope, seed)
}
