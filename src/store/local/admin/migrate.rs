//! Turns a ledger of format 1 into one of format 2, and shuts release 0.1 out of it.
//!
//! Records need no rewriting. Each step can be repeated, and the next opener repeats them all
//! until the last one is done.

use crate::error::{Error, Result};
use crate::store::local::archive::Archive;
use crate::store::local::config::Config;
use crate::store::local::files::head::lock_append;
use crate::store::local::files::{Files, Identity};

/// The caller has not yet registered as an owner.
pub fn migrate(files: &Files, config: &Config) -> Result<()> {
    let Files { disk, identity, head, ballast } = files;
    let _append = lock_append(head.file(), config.options.busy_timeout)?;
    if Identity::read(head.file())?.is_some_and(|identity| !identity.needs_migration) {
        return Ok(());
    }
    let archive = Archive::new(disk.clone(), *identity, config);
    // No handle of this release opens before the archive is migrated, so any owner is of 0.1.
    let refuse_owners = || {
        if head.has_owners()? && !archive.is_migrated()? {
            return Err(Error::OlderRelease(disk.path().to_owned()));
        }
        Ok(())
    };
    refuse_owners()?;
    // An archive that is damaged, or is another ledger's, is left as it is.
    archive.retry_republished(|| archive.snapshot(None))?;

    identity.begin_migration(head.file())?;
    // A handle that was opening a moment ago has had the time of a sync to register.
    refuse_owners()?;
    identity.publish(head.file())?;
    // One that is slower still has read the old identity, so the archive must turn it away.
    match archive.migrate() {
        Err(Error::Full) => ballast.lend_all(|| archive.migrate()),
        migrated => migrated,
    }?;
    Ok(Identity::end_migration(head.file())?)
}
