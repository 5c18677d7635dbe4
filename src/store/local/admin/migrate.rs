//! Turns a ledger of format 1 into one of format 2, and shuts release 0.1 out of it.
//!
//! Each step can be repeated, and the next opener repeats them all until the last one is done.

use crate::error::{Error, Result};
use crate::store::local::archive::Archive;
use crate::store::local::config::Config;
use crate::store::local::files::head::lock_append;
use crate::store::local::files::{Files, Identity};

/// How many bytes of records one commit moves when it has only the ballast's room.
const STEP_ON_FULL_DISK: usize = 128 << 10;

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
    if disk.is_read_only() {
        // The archive migrates a copy in memory instead.
        return Ok(());
    }
    // An archive that is damaged, or is another ledger's, is left as it is.
    archive.retry_republished(|| archive.has_leftovers())?;

    identity.begin_migration(head.file())?;
    // A handle that was opening a moment ago has had the time of a sync to register.
    refuse_owners()?;
    identity.publish(head.file())?;
    // One that is slower still has read the old identity, so the archive must turn it away.
    let step = usize::try_from(config.segment_size / 4).unwrap_or(usize::MAX);
    let on_step = || drop(head.publish_activity(config.options.entropy.draw()));
    match archive.migrate(step, on_step) {
        Err(Error::Full) => ballast.lend_all(|| archive.migrate(STEP_ON_FULL_DISK, on_step)),
        migrated => migrated,
    }?;
    Ok(Identity::end_migration(head.file())?)
}
