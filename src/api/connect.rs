//! Opening a ledger in PostgreSQL, and copying one there.

use std::sync::Arc;
use std::time::Duration;

use super::{Builder, Ledger};
use crate::driver::{Alarm, Mode, block_on};
use crate::error::{Error, Result};
use crate::store::postgres::{self, PostgresOptions, PostgresStore};
use crate::store::{DirectoryOptions, Options};

const LEASE: Duration = Duration::from_secs(15);

impl Builder {
    /// In PostgreSQL, how long this handle's claims outlast its last word with the server. After
    /// that, other handles find them in doubt. The handle renews its lease by itself.
    ///
    /// The default is 15 seconds, and the range is from 100 milliseconds to a day. A ledger in a
    /// directory needs no lease, and refuses this option.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease.clamp(Duration::from_millis(100), Duration::from_hours(24)));
        self
    }

    /// Opens the ledger in a PostgreSQL database, and makes it first if there is none.
    ///
    /// The URL is as for libpq, and `?schema=` names the ledger's schema: `onceledger` by default.
    /// Unless `sslmode` says otherwise, a server on another host must have a valid certificate.
    /// `PGPASSWORD` stands in for a password that the URL lacks.
    ///
    /// A dead holder's keys are in doubt once its [`lease`](Self::lease) ends, and not at once.
    /// [`cache_size`](Self::cache_size) bounds the memory for the records of held keys, and
    /// [`file_mode`](Self::file_mode) applies to backups. The other options about files are refused.
    /// `docs/postgres.md` has all that differs from a ledger in a directory.
    ///
    /// # Errors
    ///
    /// [`InvalidUrl`](Error::InvalidUrl), and [`Io`](Error::Io) if the server
    /// cannot be reached or turns the user down. [`NotALedger`](Error::NotALedger),
    /// [`NewerFormat`](Error::NewerFormat), [`OlderRelease`](Error::OlderRelease) and
    /// [`Unsupported`](Error::Unsupported) leave the schema untouched. No error quotes
    /// the URL.
    pub fn connect(self, url: impl AsRef<str>) -> Result<Ledger> {
        self.open_postgres(url.as_ref(), true)
    }

    /// Opens the ledger in a PostgreSQL database, and never makes one.
    ///
    /// # Errors
    ///
    /// [`NotFound`](Error::NotFound), and those of [`connect`](Self::connect).
    pub fn connect_existing(self, url: impl AsRef<str>) -> Result<Ledger> {
        self.open_postgres(url.as_ref(), false)
    }

    /// The async form of [`connect`](Self::connect).
    #[expect(clippy::missing_errors_doc)]
    pub async fn connect_async(self, url: impl AsRef<str>) -> Result<Ledger> {
        let url = url.as_ref().to_owned();
        Mode::Async.offload(move || self.connect(url)).await
    }

    /// The async form of [`connect_existing`](Self::connect_existing).
    #[expect(clippy::missing_errors_doc)]
    pub async fn connect_existing_async(self, url: impl AsRef<str>) -> Result<Ledger> {
        let url = url.as_ref().to_owned();
        Mode::Async.offload(move || self.connect_existing(url)).await
    }

    fn open_postgres(self, url: &str, create: bool) -> Result<Ledger> {
        let _span = tracing::debug_span!("onceledger.connect").entered();
        let DirectoryOptions { cache_size, file_mode, .. } = self.directory;
        if self.directory != (DirectoryOptions { cache_size, file_mode, ..Default::default() }) {
            return Err(Error::Unsupported(
                "`max_size`, `segment_size` and the options about disks are only for a ledger in a \
                 directory; leave them out",
            ));
        }
        let alarm = Alarm::new();
        let options = Options { wake: alarm.ringer(), ..self.store_options()? };
        let own = PostgresOptions { lease: self.lease.unwrap_or(LEASE), cache_size };
        self.start(Arc::new(PostgresStore::connect(url, options, &own, create)?), alarm, None)
    }
}

impl Ledger {
    /// Opens the ledger in a PostgreSQL database, and makes it first if there is none. Handles on
    /// any number of hosts can share it.
    ///
    /// ```no_run
    /// use onceledger::{Fingerprint, Ledger, Outcome};
    ///
    /// let ledger = Ledger::connect("postgres://shop@db.example.com/shop")?;
    /// ledger.scope("charges").run("order-7", Fingerprint::NONE, |_| anyhow::Ok(Outcome::Done(450)))?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Builder::connect`].
    pub fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url)
    }

    /// The async form of [`connect`](Self::connect).
    #[expect(clippy::missing_errors_doc)]
    pub async fn connect_async(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect_async(url).await
    }

    /// Opens the ledger in a PostgreSQL database, and never makes one.
    ///
    /// # Errors
    ///
    /// As for [`Builder::connect_existing`].
    pub fn connect_existing(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect_existing(url)
    }

    /// The async form of [`connect_existing`](Self::connect_existing).
    #[expect(clippy::missing_errors_doc)]
    pub async fn connect_existing_async(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect_existing_async(url).await
    }

    /// Like [`backup`](Self::backup), but into a new schema of a PostgreSQL database. The copy is
    /// there whole or not at all. To move a ledger, stop all who use it first.
    ///
    /// # Errors
    ///
    /// [`NotEmpty`](Error::NotEmpty) if a ledger is there already, and those of
    /// [`Builder::connect`].
    pub fn copy_to_postgres(&self, url: impl AsRef<str>) -> Result<u64> {
        block_on(self.copy_to_postgres_in(Mode::Blocking, url.as_ref().to_owned()))
    }

    /// The async form of [`copy_to_postgres`](Self::copy_to_postgres).
    #[expect(clippy::missing_errors_doc)]
    pub async fn copy_to_postgres_async(&self, url: impl AsRef<str>) -> Result<u64> {
        self.copy_to_postgres_in(Mode::Async, url.as_ref().to_owned()).await
    }

    async fn copy_to_postgres_in(&self, mode: Mode, url: String) -> Result<u64> {
        let options = self.0.copying.0.clone();
        self.with_store(mode, move |store| postgres::import(&url, &options, || store.export()))
            .await
    }
}
