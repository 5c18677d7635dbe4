//! Work that is one transaction in your own database, exactly once, with no operator.
//!
//! The ledger cannot share a commit with another database. So the work's transaction also writes a
//! *receipt*, and the ledger is settled afterwards. A crash in between resolves itself: a receipt
//! means that the work is done, and none means that it is safe to run. A receipt also settles a key
//! that the ledger has lost, as after restoring a backup.
//!
//! ```
//! use std::sync::Arc;
//! use onceledger::receipt::Receipts;
//! use onceledger::{Fingerprint, Ledger, Outcome};
//! use redb::{ReadableTable, TableDefinition};
//!
//! const BALANCES: TableDefinition<&str, u64> = TableDefinition::new("balances");
//!
//! # let dir = tempfile::tempdir()?;
//! let database = Arc::new(redb::Database::create(dir.path().join("bank.redb"))?);
//! let deposits = Receipts::new(&Ledger::temporary()?.scope("deposits"), database);
//!
//! for _delivery in 0..2 {
//!     let ran = deposits.run("deposit-7", Fingerprint::of(&("ann", 450))?, |transaction, _ctx| {
//!         let mut balances = transaction.open_table(BALANCES)?;
//!         let balance = balances.get("ann")?.map_or(0, |old| old.value()) + 450;
//!         balances.insert("ann", balance)?;
//!         anyhow::Ok(Outcome::Done(balance))
//!     })?;
//!     assert_eq!(ran.value, 450);
//! }
//! # anyhow::Ok(())
//! ```
//!
//! redb works as it is, SQLite with the feature `rusqlite`, and others through [`Database`].

mod database;
mod prune;
mod record;
mod redb;
#[cfg(feature = "rusqlite")]
mod sqlite;
mod transact;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::database::{Database, DatabaseError, Ending};
use self::prune::Pruner;
#[cfg(feature = "rusqlite")]
pub use self::sqlite::Sqlite;
use crate::{Ctx, Outcome, Ran, Request, RunError, Scope};

/// Why a receipt could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Your database failed.
    #[error("the database that holds the receipts failed: {0}")]
    Database(#[from] DatabaseError),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] crate::Error),
    /// The attempt had lost its key, or passed its deadline, before its transaction began. The
    /// work did not run.
    #[error("the attempt no longer holds its key, so its work did not run")]
    NotHolder,
    /// A receipt is damaged, or a later release wrote it. The work did not run.
    #[error("a receipt cannot be read: it is damaged, or needs a newer onceledger")]
    Unreadable,
    /// The ledger has lost the key, and its receipt is that of a different request. The work did
    /// not run.
    #[error("the key was first used for a different request, as its receipt shows")]
    OtherRequest,
    /// The attempt belongs to a scope that these receipts do not cover. The work did not run.
    #[error("the attempt's scope is not the one that the receipts were made for, nor inside it")]
    OtherScope,
}

/// A scope whose work runs in transactions of the database `D`. It is cheap to clone.
///
/// All of the work's effects must be inside its transaction, and all work in the scope, and in
/// those inside it, must go through here: a key without a receipt is run again. Ledgers that share
/// a database must differ in their scopes.
pub struct Receipts<D> {
    scope: Scope,
    database: Arc<D>,
    pruner: Arc<Pruner>,
}

impl<D: Database> Receipts<D> {
    /// Receipts for the keys of `scope`. They replace its way to resolve doubts, and keep the rest
    /// of its policy.
    pub fn new(scope: &Scope, database: Arc<D>) -> Self {
        let asked = database.clone();
        // No minimum age: a transaction that is under way is waited for, and a later one refused.
        let scope =
            scope.reconcile_with(Duration::ZERO, move |ctx| transact::resolve(&*asked, &ctx));
        Self { pruner: Arc::new(Pruner::new(&scope)), scope, database }
    }

    /// The scope, with a hook that resolves doubts from the receipts. Use it to claim, take or
    /// [reconcile](Scope::reconcile), or for a [`Worker`](crate::worker::Worker), and do the work
    /// in [`transact`](Self::transact).
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The database.
    pub fn database(&self) -> &Arc<D> {
        &self.database
    }

    /// [`Scope::run`], with the work in [`transact`](Self::transact).
    ///
    /// # Errors
    ///
    /// As for [`Scope::run`]. Retrying is safe after each of them.
    pub fn run<T, E>(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl FnOnce(&D::Transaction<'_>, &Ctx) -> Result<Outcome<T, E>, E>,
    ) -> Result<Ran<T>, RunError<T, E>>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        self.scope.run(key, request, |ctx| self.transact(&ctx, |open| work(open, &ctx)))
    }

    /// The async form of [`run`](Self::run). It runs on a pool's thread, and once there, finishes
    /// even if this future is dropped.
    #[expect(clippy::missing_errors_doc)]
    pub async fn run_async<T, E>(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl FnOnce(&D::Transaction<'_>, &Ctx) -> Result<Outcome<T, E>, E> + Send + 'static,
    ) -> Result<Ran<T>, RunError<T, E>>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (this, key, request) = (self.clone(), key.as_ref().to_vec(), request.into());
        blocking::unblock(move || this.run(key, request, work)).await
    }

    /// Runs `work` in a transaction, with a receipt for the attempt `ctx`. Call it once in an
    /// attempt, and settle as it says: return it from a worker's handler, or from the work of
    /// [`Attempt::run`](crate::Attempt::run).
    ///
    /// | the work returns | the transaction | this gives |
    /// |---|---|---|
    /// | `Ok(Outcome::Done(value))` | commits | the same |
    /// | `Ok(Outcome::refused(&why))` | rolls back | the same |
    /// | `Ok(Outcome::not_done(error))` or `Err(error)` | rolls back | `not_done`, so a retry runs |
    ///
    /// If an earlier attempt left a receipt, this gives its value, and `work` does not run.
    ///
    /// ```
    /// # use onceledger::{Fingerprint, Ledger, Outcome, receipt::Receipts};
    /// # const PAID: redb::TableDefinition<&[u8], ()> = redb::TableDefinition::new("paid");
    /// # let dir = tempfile::tempdir()?;
    /// # let database = redb::Database::create(dir.path().join("shop.redb"))?.into();
    /// let hooks = Receipts::new(&Ledger::temporary()?.scope("webhooks"), database);
    /// hooks.scope().accept("evt_1", Fingerprint::NONE)?;
    ///
    /// hooks.scope().reconcile()?; // at start-up: requeues what a crash interrupted
    /// for attempt in hooks.scope().take(10)? {
    ///     attempt.run(|ctx| hooks.transact(&ctx, |transaction| {
    ///         transaction.open_table(PAID)?.insert(ctx.key(), ())?;
    ///         anyhow::Ok(Outcome::Done(()))
    ///     }))?;
    /// }
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the commit fails, or a receipt cannot be read or no longer decodes. The key should then
    /// be left in doubt, for the hook. Failures that surely did nothing are `not_done`.
    pub fn transact<T, E>(
        &self,
        ctx: &Ctx,
        work: impl FnOnce(&D::Transaction<'_>) -> Result<Outcome<T, E>, E>,
    ) -> Result<Outcome<T, E>, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        let id = record::id(ctx);
        if !self.pruner.covers(&id) {
            return Ok(Outcome::not_done(Error::OtherScope.into()));
        }
        self.pruner.keep_up(&*self.database, &id);
        transact::run(&*self.database, ctx, &id, work)
    }

    /// The async form of [`transact`](Self::transact). It runs on a pool's thread.
    #[expect(clippy::missing_errors_doc)]
    pub async fn transact_async<T, E>(
        &self,
        ctx: &Ctx,
        work: impl FnOnce(&D::Transaction<'_>) -> Result<Outcome<T, E>, E> + Send + 'static,
    ) -> Result<Outcome<T, E>, E>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: From<Error> + Send + 'static,
    {
        let (this, ctx) = (self.clone(), ctx.clone());
        blocking::unblock(move || this.transact(&ctx, work)).await
    }

    /// Removes every receipt whose key is past its retention or was expired, and gives their
    /// number. A key that is unsettled, or that the ledger has lost, keeps its receipt.
    ///
    /// Transactions prune a little as they go, so this is only for a scope that has fallen idle.
    ///
    /// # Errors
    ///
    /// The database's or the ledger's. Some receipts may be gone by then.
    pub fn prune(&self) -> Result<u64, Error> {
        self.pruner.prune_all(&*self.database)
    }

    /// The async form of [`prune`](Self::prune).
    #[expect(clippy::missing_errors_doc)]
    pub async fn prune_async(&self) -> Result<u64, Error> {
        let this = self.clone();
        blocking::unblock(move || this.prune()).await
    }
}

impl<D> Clone for Receipts<D> {
    fn clone(&self) -> Self {
        let Self { scope, database, pruner } = self;
        Self { scope: scope.clone(), database: database.clone(), pruner: pruner.clone() }
    }
}

impl<D> fmt::Debug for Receipts<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Receipts").field(&self.scope).finish_non_exhaustive()
    }
}
