//! What makes a directory a ledger, and this ledger rather than another.

use std::io;

use siphasher::sip::SipHasher13;

use super::{Entropy, seal};
use crate::disk::File;
use crate::error::{Error, Result};

pub(super) const FILE: &str = "onceledger.id";
const MAGIC: u64 = u64::from_le_bytes(*b"ONCELDGR");
const VERSION: u64 = 1;
/// The required features that this release knows. There are none yet.
const KNOWN_FEATURES: u64 = 0;
const SIZE: usize = seal::size(8);

pub(super) type LedgerId = [u64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub id: LedgerId,
    /// Secret, so that whoever picks keys cannot pick their places in the index.
    pub hash_key: [u64; 2],
}

impl Identity {
    pub(super) fn generate(entropy: &Entropy) -> Self {
        Self { id: [entropy.draw(), entropy.draw()], hash_key: [entropy.draw(), entropy.draw()] }
    }

    /// `None` if the file holds no intact identity.
    pub(super) fn read(file: &dyn File) -> Result<Option<Self>> {
        let mut bytes = [0; SIZE];
        match file.read(0, &mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            other => other?,
        }
        match seal::read(0, &bytes).map(|(words, _)| words) {
            Some([MAGIC, VERSION, KNOWN_FEATURES, _ignorable, a, b, c, d]) => {
                Ok(Some(Self { id: [a, b], hash_key: [c, d] }))
            }
            Some([MAGIC, version, features, ..]) => Err(Error::NewerFormat {
                version: version.try_into().unwrap_or(u32::MAX),
                features,
            }),
            _ => Ok(None),
        }
    }

    pub(super) fn publish(self, file: &dyn File) -> io::Result<()> {
        let ([a, b], [c, d]) = (self.id, self.hash_key);
        let mut bytes = [0; SIZE];
        seal::write(0, &[MAGIC, VERSION, KNOWN_FEATURES, 0, a, b, c, d], &mut bytes);
        file.write(0, &bytes)?;
        file.sync()
    }

    /// Binds every checksum to this ledger.
    pub(super) fn seed(self) -> u64 {
        self.id[0] ^ self.id[1]
    }

    pub(super) fn hash(self, bytes: &[u8]) -> u64 {
        SipHasher13::new_with_keys(self.hash_key[0], self.hash_key[1]).hash(bytes)
    }
}
