//! Both sides of a comparison, in pieces that each fit in memory.
//!
//! A key goes to the same shard from the file as from the ledger, so each shard can be compared by
//! itself. A shard that grows large moves to a temporary file that has no name.

use std::io::{self, BufReader, BufWriter, Seek};

use bincode::{Decode, Encode, config};
use onceledger::State;
use tempfile::SpooledTempFile;
use twox_hash::XxHash3_64;

use crate::exit::{CliError, Exit, Result};
use crate::input::Place;

/// Each can be an open file, and macOS allows 256 of those by default.
pub const SHARDS: u64 = 128;
const IN_MEMORY: usize = 32 << 10;

/// A row of the file.
#[derive(Encode, Decode)]
pub struct There {
    pub key: String,
    pub place: Place,
    /// Its value for each comparison.
    pub values: Vec<String>,
}

/// A key of the ledger.
#[derive(Encode, Decode)]
pub struct Here {
    pub id: String,
    pub key: Vec<u8>,
    pub path: Vec<String>,
    pub state: State,
    /// Whether it was claimed within the period, so that the file should have it.
    pub is_expected: bool,
    /// Its JSON for each comparison; `None` if it has nothing to compare.
    pub values: Option<Vec<Option<String>>>,
}

#[derive(Encode, Decode)]
pub enum Side {
    There(There),
    Here(Here),
}

pub struct Shard {
    writer: BufWriter<SpooledTempFile>,
    len: u64,
}

pub struct Shards(Vec<Shard>);

impl Shards {
    pub fn new() -> Self {
        let shard = |_| Shard { writer: BufWriter::new(SpooledTempFile::new(IN_MEMORY)), len: 0 };
        Self((0..SHARDS).map(shard).collect())
    }

    pub fn add(&mut self, id: &str, side: &Side) -> Result<()> {
        let shard = &mut self.0[(XxHash3_64::oneshot(id.as_bytes()) % SHARDS) as usize];
        shard.len += 1;
        bincode::encode_into_std_write(side, &mut shard.writer, config::standard())
            .map_err(failed)?;
        Ok(())
    }

    pub fn into_shards(self) -> impl Iterator<Item = Shard> {
        self.0.into_iter()
    }
}

impl Shard {
    /// In the order of adding.
    pub fn read(self) -> Result<impl Iterator<Item = Result<Side>>> {
        let mut file = self.writer.into_inner().map_err(|error| failed(io::Error::from(error)))?;
        file.rewind().map_err(failed)?;
        let mut reader = BufReader::with_capacity(64 << 10, file);
        let next =
            move |_| bincode::decode_from_std_read(&mut reader, config::standard()).map_err(failed);
        Ok((0..self.len).map(next))
    }
}

fn failed(error: impl std::fmt::Display) -> CliError {
    let directory = std::env::temp_dir();
    Exit::IO.because(format_args!("a temporary file in {} failed: {error}", directory.display()))
}
