//! What makes a directory a ledger, and this ledger rather than another.

use std::io;

use siphasher::sip::SipHasher13;

use super::checksummed;
use crate::disk::File;
use crate::error::{Error, Result};
use crate::proto::NameRef;
use crate::store::Entropy;

const MAGIC: u64 = u64::from_le_bytes(*b"ONCELDGR");
const VERSION: u64 = 1;
/// The required features that this release knows. There are none yet.
const KNOWN_FEATURES: u64 = 0;
const SIZE: usize = checksummed::size(8);

pub type LedgerId = [u64; 2];

#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub id: LedgerId,
    /// Secret, so that whoever picks keys cannot pick their places in the index.
    hash_key: [u64; 2],
    /// Not stored. Tests narrow the hashes of names with it.
    pub hash_mask: u64,
}

impl Identity {
    pub fn new(id: LedgerId, hash_key: [u64; 2]) -> Self {
        Self { id, hash_key, hash_mask: u64::MAX }
    }

    pub fn generate(entropy: &Entropy) -> Self {
        Self::new([entropy.draw(), entropy.draw()], [entropy.draw(), entropy.draw()])
    }

    /// `None` if the file holds no intact identity.
    pub fn read(file: &dyn File) -> Result<Option<Self>> {
        let Some(bytes) = checksummed::fetch::<SIZE>(file, 0)? else { return Ok(None) };
        match checksummed::read(0, &bytes).map(|(words, _)| words) {
            Some([MAGIC, VERSION, KNOWN_FEATURES, _ignorable, a, b, c, d]) => {
                Ok(Some(Self::new([a, b], [c, d])))
            }
            Some([MAGIC, version, features, ..]) => Err(Error::NewerFormat {
                version: version.try_into().unwrap_or(u32::MAX),
                features,
            }),
            _ => Ok(None),
        }
    }

    pub fn publish(self, file: &dyn File) -> io::Result<()> {
        let ([a, b], [c, d]) = (self.id, self.hash_key);
        let mut bytes = [0; SIZE];
        checksummed::write(0, &[MAGIC, VERSION, KNOWN_FEATURES, 0, a, b, c, d], &mut bytes);
        file.write(0, &bytes)?;
        file.sync()
    }

    /// Binds every checksum to this ledger.
    pub fn seed(self) -> u64 {
        self.id[0] ^ self.id[1]
    }

    pub fn hash(self, bytes: &[u8]) -> u64 {
        SipHasher13::new_with_keys(self.hash_key[0], self.hash_key[1]).hash(bytes)
    }

    pub fn hash_of(self, name: NameRef<'_>) -> u64 {
        self.hash(name.as_bytes()) & self.hash_mask
    }
}
