//! What makes a directory a ledger, and this ledger rather than another.

use std::io;

use siphasher::sip::SipHasher13;

use super::checksummed;
use crate::disk::File;
use crate::error::{Error, Result};
use crate::proto::NameRef;
use crate::store::Entropy;

const MAGIC: u64 = u64::from_le_bytes(*b"ONCELDGR");
const VERSION: u64 = 2;
/// While a migration is under way, a second copy of the identity is here, in a sector of its own.
const COPY: u64 = 512;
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
    /// Whether it was read from a ledger of format 1, or one whose migration is unfinished.
    pub needs_migration: bool,
}

impl Identity {
    pub fn new(id: LedgerId, hash_key: [u64; 2]) -> Self {
        Self { id, hash_key, hash_mask: u64::MAX, needs_migration: false }
    }

    pub fn generate(entropy: &Entropy) -> Self {
        Self::new([entropy.draw(), entropy.draw()], [entropy.draw(), entropy.draw()])
    }

    /// `None` if the file holds no intact identity.
    pub fn read(file: &dyn File) -> Result<Option<Self>> {
        let (first, copy) = (Self::read_at(file, 0)?, Self::read_at(file, COPY)?);
        Ok(copy.map(|copy| Self { needs_migration: true, ..copy }).or(first))
    }

    fn read_at(file: &dyn File, at: u64) -> Result<Option<Self>> {
        let Some(bytes) = checksummed::fetch::<SIZE>(file, at)? else { return Ok(None) };
        match checksummed::read(0, &bytes).map(|(words, _)| words) {
            Some([MAGIC, version @ 1..=VERSION, KNOWN_FEATURES, _ignorable, a, b, c, d]) => {
                Ok(Some(Self { needs_migration: version < VERSION, ..Self::new([a, b], [c, d]) }))
            }
            Some([MAGIC, version, features, ..]) => Err(Error::NewerFormat {
                version: version.try_into().unwrap_or(u32::MAX),
                features,
            }),
            _ => Ok(None),
        }
    }

    pub fn publish(self, file: &dyn File) -> io::Result<()> {
        self.write_at(file, 0)
    }

    /// Writes the copy, which stands in for the identity if a power cut tears that in mid-write.
    pub fn begin_migration(self, file: &dyn File) -> io::Result<()> {
        self.write_at(file, COPY)
    }

    pub fn end_migration(file: &dyn File) -> io::Result<()> {
        file.write(COPY, &[0; SIZE])?;
        file.sync()
    }

    fn write_at(self, file: &dyn File, at: u64) -> io::Result<()> {
        let ([a, b], [c, d]) = (self.id, self.hash_key);
        let mut bytes = [0; SIZE];
        checksummed::write(0, &[MAGIC, VERSION, KNOWN_FEATURES, 0, a, b, c, d], &mut bytes);
        file.write(at, &bytes)?;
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
