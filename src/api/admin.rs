//! Looking after a whole ledger: sweeping, compacting, verifying, backing up and salvaging.

use std::path::Path;

use super::{Builder, Ledger};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::store::{Effort, Salvage, Verification, local};
use crate::telemetry;

impl Ledger {
    /// Does now what the janitor does in time: flushes the journal, and deletes keys that are
    /// past retention. Gives the number deleted. Such keys are absent whether swept or not.
    ///
    /// # Errors
    ///
    /// Those of the storage: [`Io`](crate::Error::Io), [`Full`](crate::Error::Full),
    /// [`Busy`](crate::Error::Busy) and [`Damaged`](crate::Error::Damaged).
    pub fn sweep(&self) -> Result<u64> {
        block_on(self.sweep_in(Mode::Blocking))
    }

    /// The async form of [`sweep`](Self::sweep).
    #[expect(clippy::missing_errors_doc)]
    pub async fn sweep_async(&self) -> Result<u64> {
        self.sweep_in(Mode::Async).await
    }

    async fn sweep_in(&self, mode: Mode) -> Result<u64> {
        self.with_store(mode, |store| {
            let _span = tracing::debug_span!("onceledger.sweep").entered();
            let mut swept = 0;
            loop {
                let progress = store.maintain(Effort::Thorough)?;
                swept += progress.swept;
                telemetry::add("onceledger_swept_total", progress.swept);
                if !progress.rest.is_zero() {
                    return Ok(swept);
                }
            }
        })
        .await
    }

    /// Gives the space of swept keys back to the filesystem, and leaves nothing of them in any
    /// file. The ledger reuses that space anyway.
    ///
    /// On Linux, a directory with over 32 MiB of records gives the space back as holes in its
    /// file, while calls go on. Otherwise every process's calls wait meanwhile.
    ///
    /// # Errors
    ///
    /// As for [`sweep`](Self::sweep).
    pub fn compact(&self) -> Result<()> {
        block_on(self.with_store(Mode::Blocking, |store| store.compact()))
    }

    /// The async form of [`compact`](Self::compact).
    #[expect(clippy::missing_errors_doc)]
    pub async fn compact_async(&self) -> Result<()> {
        self.with_store(Mode::Async, |store| store.compact()).await
    }

    /// Reads the whole ledger afresh, checks it, and names what is damaged. Others can go on
    /// using it meanwhile.
    ///
    /// ```
    /// let ledger = onceledger::Ledger::temporary()?;
    /// assert!(ledger.verify()?.is_sound());
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Io`](crate::Error::Io) and [`Busy`](crate::Error::Busy), if it could not be checked.
    pub fn verify(&self) -> Result<Verification> {
        block_on(self.with_store(Mode::Blocking, |store| store.verify()))
    }

    /// The async form of [`verify`](Self::verify).
    #[expect(clippy::missing_errors_doc)]
    pub async fn verify_async(&self) -> Result<Verification> {
        self.with_store(Mode::Async, |store| store.verify()).await
    }

    /// Writes the ledger as of one moment into a new directory, while others go on writing.
    /// Gives the number of keys. The copy is a ledger, which does not open unless it is whole.
    ///
    /// Keys in progress are in doubt in the copy. Keys claimed later are not in it, so a restored
    /// backup will grant them again.
    ///
    /// # Errors
    ///
    /// [`NotEmpty`](crate::Error::NotEmpty), and as for [`sweep`](Self::sweep).
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<u64> {
        block_on(self.backup_in(Mode::Blocking, to.as_ref()))
    }

    /// The async form of [`backup`](Self::backup).
    #[expect(clippy::missing_errors_doc)]
    pub async fn backup_async(&self, to: impl AsRef<Path>) -> Result<u64> {
        self.backup_in(Mode::Async, to.as_ref()).await
    }

    async fn backup_in(&self, mode: Mode, to: &Path) -> Result<u64> {
        let (to, (options, directory)) = (to.to_owned(), self.0.copying.clone());
        self.with_store(mode, move |store| local::import(&to, options, directory, store.export()?))
            .await
    }

    /// Copies what is intact in a damaged ledger, which nobody has open, into a new directory.
    /// The damaged one is only read.
    ///
    /// If anything was lost, the lost keys look new in the copy, and keys that were waiting to
    /// run are in doubt. Reconcile the copy with the outside system before using it.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::Error::NotFound) if nothing of a ledger is left,
    /// [`InUse`](crate::Error::InUse),
    /// [`NotEmpty`](crate::Error::NotEmpty), and [`Io`](crate::Error::Io).
    pub fn salvage(damaged: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvage> {
        Self::builder().salvage(damaged, to)
    }

    /// The async form of [`salvage`](Self::salvage).
    #[expect(clippy::missing_errors_doc)]
    pub async fn salvage_async(damaged: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvage> {
        let (damaged, to) = (damaged.as_ref().to_owned(), to.as_ref().to_owned());
        Mode::Async.offload(move || Self::salvage(damaged, to)).await
    }
}

impl Builder {
    /// Like [`Ledger::salvage`], with these options for the directories.
    #[expect(clippy::missing_errors_doc)]
    pub fn salvage(self, damaged: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvage> {
        local::salvage(damaged.as_ref(), to.as_ref(), self.store_options()?, self.directory)
    }
}
