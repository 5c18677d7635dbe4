//! The outside system's keys, packed so that millions fit in memory.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;

use hashbrown::HashTable;
use onceledger::State;

use crate::exit::{Exit, Result};
use crate::lines::{self, Line, Lines};

const MAX_KEY: usize = 1024;

/// A key in the file, and what the ledger has been found to hold for it.
pub struct Listed {
    start: usize,
    len: u16,
    pub first_line: u32,
    pub times: u32,
    /// How many scopes completed it within the period.
    pub completions: u32,
    pub state: Option<State>,
    pub is_accounted_for: bool,
}

impl Listed {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..usize::from(self.len)]
    }
}

#[derive(Default)]
pub struct ListedKeys {
    bytes: Vec<u8>,
    listed: Vec<Listed>,
    /// Places in `listed`, each with half of its key's hash, so that growing reads no keys.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

/// The table takes a slot from a hash's low bits, and a tag from its high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl ListedKeys {
    pub fn read(source: impl Read) -> Result<Self> {
        let mut outside = Self::default();
        for line in Lines::new(source, MAX_KEY) {
            let Line { number, text } = line?;
            let added = text.and_then(|key| {
                let too_many = |_| format!("the limit is {} lines", u32::MAX);
                outside.add(key.as_bytes(), number).map_err(too_many)
            });
            added.map_err(|why| Exit::USAGE.because(format_args!("line {number}: {why}")))?;
        }
        Ok(outside)
    }

    fn add(&mut self, key: &[u8], line: u64) -> std::result::Result<(), std::num::TryFromIntError> {
        let (first_line, hash) = (u32::try_from(line)?, self.hash(key));
        if let Some(listed) = self.find_hashed(key, hash) {
            listed.times += 1;
            return Ok(());
        }
        let place = u32::try_from(self.listed.len())?;
        self.index.insert_unique(widen(hash), (place, hash), |&(_, hash)| widen(hash));
        self.listed.push(Listed {
            start: self.bytes.len(),
            len: u16::try_from(key.len())?,
            first_line,
            times: 1,
            completions: 0,
            state: None,
            is_accounted_for: false,
        });
        self.bytes.extend_from_slice(key);
        Ok(())
    }

    /// Lines lose the space around them, so a key of the ledger is looked up without its own.
    pub fn find(&mut self, key: &[u8]) -> Option<&mut Listed> {
        let key = lines::trim(str::from_utf8(key).ok()?).as_bytes();
        self.find_hashed(key, self.hash(key))
    }

    /// In the order of the file.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Listed)> {
        self.listed.iter().map(|listed| (listed.key(&self.bytes), listed))
    }

    fn hash(&self, key: &[u8]) -> u32 {
        (self.hasher.hash_one(key) >> 32) as u32
    }

    fn find_hashed(&mut self, key: &[u8], hash: u32) -> Option<&mut Listed> {
        let is_it = |&(place, other): &(u32, u32)| {
            other == hash && self.listed[place as usize].key(&self.bytes) == key
        };
        let &(place, _) = self.index.find(widen(hash), is_it)?;
        self.listed.get_mut(place as usize)
    }
}
