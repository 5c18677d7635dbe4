//! Downstream keys: the idempotency keys that work sends to outside systems.
//!
//! A downstream key is a digest of the key's name, its request, and how often the key has been
//! expired by hand. Nothing random goes into it, so a ledger that was lost gives the same one
//! again. The count must outlive the record, so expiring a key leaves a [mark](super::Mark).

use sha2::{Digest, Sha256};

use super::name::NameRef;
use super::payload::Fingerprint;

/// What a record's downstream key is made from, besides its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Downstream {
    /// Nothing else. The outside system may know this key, so a format-1 record keeps it.
    Format1,
    /// Its fingerprint, and the number of times that the key was expired before.
    Generation(u32),
}

impl Downstream {
    pub(crate) fn generation(self) -> u32 {
        match self {
            Self::Format1 => 0,
            Self::Generation(generation) => generation,
        }
    }

    pub(crate) fn key(self, name: NameRef<'_>, request: &Fingerprint, step: &str) -> DownstreamKey {
        let hasher = match self {
            Self::Format1 => Sha256::new().chain_update(b"\x01D").chain_update(name.as_bytes()),
            Self::Generation(generation) => Sha256::new()
                .chain_update(b"\x02D")
                .chain_update(name.as_bytes())
                .chain_update(request.digest)
                .chain_update(generation.to_le_bytes()),
        };
        let digest = hasher.chain_update(step).finalize();
        let bits = u128::from_be_bytes(std::array::from_fn(|index| digest[index]));
        DownstreamKey { bits: bits.to_be_bytes(), is_uuid: self != Self::Format1 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DownstreamKey {
    bits: [u8; 16],
    is_uuid: bool,
}

impl DownstreamKey {
    pub(crate) fn text(self) -> String {
        let mut bits = self.bits;
        if !self.is_uuid {
            return format!("{:032x}", u128::from_be_bytes(bits));
        }
        // Version 4, since some gateways accept no other.
        bits[6] = bits[6] & 0x0F | 0x40;
        bits[8] = bits[8] & 0x3F | 0x80;
        let hex = format!("{:032x}", u128::from_be_bytes(bits));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}

/// A digest of a key is enough to guess a short one, so it stays out of logs too.
impl std::fmt::Debug for DownstreamKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
