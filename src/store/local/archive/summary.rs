//! What is kept apart of each unsettled record, so that opening need not read the record.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::proto::{Lane, Malformed, Millis, NEVER, Record, decode, decode_prefix, encode};

/// What settling a held key can add to its record, apart from the result.
const SETTLING: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    pub hash: u64,
    /// The journal space to keep back, so that its holder can finish on a full disk.
    pub reserve: u32,
    /// The hash of its scope, and its place in that scope's queue.
    pub queue: Option<(u64, Lane)>,
    /// The hash of its scope and its lane, and its order in that lane.
    pub lane: Option<(u64, u64)>,
    /// The size of the record, or zero if format 1 stored it.
    pub size: u32,
    /// When it is forgotten, if it is a doubt that is to be.
    pub expires: Millis,
}

impl Summary {
    /// `None` for a settled record.
    pub fn of(record: &Record<'_>, hash: u64, size: usize, seed: u64) -> Option<Self> {
        let reserve = record.holders() * (size + SETTLING);
        (!record.is_settled()).then(|| Self {
            hash,
            reserve: reserve.try_into().unwrap_or(u32::MAX),
            queue: record.lane().map(|lane| (scope_hash(record.name.scope(), seed), lane)),
            lane: record.in_lane.map(|lane| {
                let scope = scope_hash(record.name.scope(), seed);
                (xxh3_64_with_seed(lane.name.as_bytes(), scope), lane.order)
            }),
            size: size.try_into().unwrap_or(u32::MAX),
            expires: record.expires(),
        })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let expires = Some(self.expires).filter(|&expires| expires != NEVER);
        encode((self.hash, self.reserve, self.queue, self.lane, self.size, expires), &mut bytes);
        bytes
    }

    pub(super) fn from_bytes(mut bytes: &[u8]) -> Result<Self, Malformed> {
        let (hash, reserve, queue) = decode_prefix(&mut bytes)?;
        // In format 1, a summary ends here.
        let (lane, size, expires): (_, _, Option<_>) =
            if bytes.is_empty() { (None, 0, None) } else { decode(bytes)? };
        Ok(Self { hash, reserve, queue, lane, size, expires: expires.unwrap_or(NEVER) })
    }
}

pub fn scope_hash(scope: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(scope, seed)
}
