//! A ledger's directory, and the small files in it: the identity, the head and the ballast.

pub mod ballast;
pub mod checksummed;
pub mod head;
mod identity;
pub mod names;
mod position;

use std::io;
use std::sync::Arc;

pub use self::head::{Head, Published};
pub use self::identity::{Identity, LedgerId};
pub use self::position::{Position, Tail};
use super::config::Config;
use crate::disk::{Disk, File};
use crate::error::{Error, Result};

/// A directory that is known to hold this ledger.
pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub identity: Identity,
    pub head: Head,
}

impl Files {
    pub fn new(
        disk: Arc<dyn Disk>,
        identity_file: Box<dyn File>,
        mut identity: Identity,
        config: &Config,
    ) -> Self {
        identity.hash_mask = config.hash_mask;
        Self { disk, identity, head: Head::new(identity_file, identity.seed()) }
    }
}

pub fn open_if_present(disk: &dyn Disk, name: &str) -> io::Result<Option<Box<dyn File>>> {
    match disk.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn open_required(disk: &dyn Disk, name: &str) -> Result<Box<dyn File>> {
    open_if_present(disk, name)?.ok_or_else(|| Error::damaged(name, "the file is missing"))
}
