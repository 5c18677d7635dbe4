//! A ledger's directory, and the small files in it: the identity, the head and the ballast.

mod ballast;
pub mod checksummed;
pub mod head;
mod identity;
pub mod names;
mod position;

use std::io;
use std::sync::Arc;

pub use self::ballast::Ballast;
pub use self::head::{Head, Published};
pub use self::identity::{Identity, LedgerId};
pub use self::position::{Position, Tail};
use super::config::Config;
use crate::disk::{Disk, File, Whereabouts};
use crate::error::{Error, Result};

/// A directory that is known to hold this ledger.
pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub identity: Identity,
    pub head: Head,
    pub ballast: Ballast,
}

impl Files {
    pub fn new(
        disk: Arc<dyn Disk>,
        identity_file: Box<dyn File>,
        mut identity: Identity,
        config: &Config,
    ) -> io::Result<Self> {
        identity.hash_mask = config.hash_mask;
        let ballast = Ballast::open(&*disk, config)?;
        let head = Head::new(identity_file, identity.seed()).with_bell(&*disk);
        Ok(Self { disk, identity, head, ballast })
    }

    /// The identity file stands for the ledger, since every handle's locks are in it.
    pub fn whereabouts(&self) -> io::Result<Whereabouts> {
        self.disk.whereabouts(names::IDENTITY)
    }

    pub fn moved(&self) -> Error {
        Error::Moved(self.disk.path().to_owned())
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.disk.is_read_only() {
            return Err(Error::ReadOnly(self.disk.path().to_owned()));
        }
        Ok(())
    }

    /// Fails unless every file that this handle has open is still in the directory.
    pub fn check_present(&self) -> Result<()> {
        if self.whereabouts()? == Whereabouts::Gone {
            return Err(self.moved());
        }
        for name in names::JOURNAL.into_iter().chain([names::ARCHIVE]) {
            if self.disk.whereabouts(name)? == Whereabouts::Gone {
                return Err(missing(name));
            }
        }
        Ok(())
    }
}

pub fn open_if_present(disk: &dyn Disk, name: &str) -> io::Result<Option<Box<dyn File>>> {
    match disk.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn open_required(disk: &dyn Disk, name: &str) -> Result<Box<dyn File>> {
    open_if_present(disk, name)?.ok_or_else(|| missing(name))
}

pub fn missing(name: &str) -> Error {
    Error::damaged(name, "the file is missing")
}
