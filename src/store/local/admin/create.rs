//! Finds a ledger in a directory, or makes one, whatever an earlier crash left there.
//!
//! The identity file is made first, so that it can be locked, and filled in last. A directory
//! without an identity is only ever made anew if its journal shows that it never held a key.

use std::io;
use std::sync::Arc;

use super::migrate::migrate;
use crate::disk::{Disk, File};
use crate::error::{Error, Result};
use crate::store::local::archive::Archive;
use crate::store::local::config::Config;
use crate::store::local::files::{Files, Identity, head, missing, names, open_if_present};
use crate::store::local::journal::{self, Journal};

/// What filesystems, file managers and version control leave in a directory that is empty.
const LITTER: [&str; 5] = ["lost+found", ".DS_Store", "desktop.ini", ".gitkeep", ".gitignore"];

fn contents(disk: &dyn Disk) -> io::Result<Vec<String>> {
    let mut names = disk.list()?;
    names.retain(|name| !LITTER.contains(&name.as_str()));
    Ok(names)
}

pub fn open_files(disk: Arc<dyn Disk>, config: &Config, create: bool) -> Result<Files> {
    // Listed first: if a racing creator's files show up here, its identity file opens below.
    let listed = contents(&*disk)?;
    let not_found = || Error::NotFound(disk.path().to_owned());
    let file = match open_if_present(&*disk, names::IDENTITY)? {
        Some(file) => file,
        None if listed.iter().any(|name| names::is_ours(name)) => {
            return Err(missing(names::IDENTITY));
        }
        None if !listed.is_empty() => return Err(Error::NotALedger(disk.path().to_owned())),
        None if create => disk.create(names::IDENTITY)?,
        None => return Err(not_found()),
    };

    let lock = head::lock_append(&*file, config.options.busy_timeout)?;
    let (found, unused) = (Identity::read(&*file)?, is_unused(&*disk)?);
    let identity = match found {
        Some(identity) => identity,
        None if !unused => return Err(Error::damaged(names::IDENTITY, "it fails its checksum")),
        None if create => lay_out(&disk, config, &*file)?,
        None => return Err(not_found()),
    };
    if unused && !identity.needs_migration {
        // Also when it was found: whoever wrote it may have died before syncing it.
        identity.publish(&*file)?;
    }
    drop(lock);
    let files = Files::new(disk, file, identity, config)?;
    if identity.needs_migration {
        migrate(&files, config)?;
    }
    Ok(files)
}

/// Makes a ledger that will not open until the caller publishes its identity.
pub(super) fn unpublished(disk: Arc<dyn Disk>, config: &Config) -> Result<Files> {
    let not_empty = || Error::NotEmpty(disk.path().to_owned());
    if !contents(&*disk)?.is_empty() {
        return Err(not_empty());
    }
    let file = disk.create(names::IDENTITY)?;
    let lock = head::lock_append(&*file, config.options.busy_timeout)?;
    if file.len()? > 0 {
        return Err(not_empty());
    }
    let identity = lay_out(&disk, config, &*file)?;
    drop(lock);
    Ok(Files::new(disk, file, identity, config)?)
}

/// Whether creation never got as far as a first frame. The archive is made after the journal is
/// durable, so beside an archive, the journal must be there to show it.
fn is_unused(disk: &dyn Disk) -> Result<bool> {
    let has_archive = open_if_present(disk, names::ARCHIVE)?.is_some();
    Ok(match Journal::usage(disk)? {
        journal::Usage::Used => false,
        journal::Usage::Blank => true,
        journal::Usage::Incomplete => !has_archive,
    })
}

fn lay_out(disk: &Arc<dyn Disk>, config: &Config, identity_file: &dyn File) -> Result<Identity> {
    if open_if_present(&**disk, names::ARCHIVE)?.is_some() {
        disk.remove(names::ARCHIVE)?;
    }
    disk.sync()?;
    let identity = Identity::generate(&config.options.entropy);
    identity_file.write_zeros(0, head::PAGE + head::SIZE as u64)?;
    Journal::create(&**disk, identity, config.segment_size)?;
    disk.sync()?;
    Archive::new(disk.clone(), identity, config).create()?;
    disk.sync()?;
    Ok(identity)
}
