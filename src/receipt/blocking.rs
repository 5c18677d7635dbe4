//! Receipts in a database whose transactions block.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::{Blocking, Database, attempt};
use super::error::Error;
use super::prune::Pruner;
use super::table::{Ending, Failure};
use super::transact::{self, Codec, Work};
use crate::driver::block_on;
use crate::{Ctx, Outcome, Ran, Request, RunError, Scope};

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
        let scope = scope.reconcile_with(Duration::ZERO, move |ctx| {
            attempt(&*asked, |table| block_on(transact::resolve(table, &ctx))).map_err(Error::from)
        });
        let scope = scope.trusting_receipts();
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
    /// If an earlier attempt left a receipt, this gives its value, and `work` does not run. A
    /// reconcile hook can call it too, to finish the writes of work that it finds to have happened.
    /// There, and in a scope with a hook of your own, an error stays an error: the work may have
    /// done more than its transaction.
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
        if let Err(error) = block_on(self.pruner.admit(&Blocking(&*self.database), ctx)) {
            return Codec::SERDE.outcome(ctx, Err(Failure { error, may_have_committed: false }));
        }
        Codec::SERDE.outcome(
            ctx,
            attempt(&*self.database, |table| {
                if let Some(result) = block_on(transact::look(table, ctx))? {
                    return Ok((Work::DoneBefore(result), Ending::Commit));
                }
                let outcome = work(table.0);
                block_on(transact::finish(table, ctx, outcome, Codec::SERDE.encode))
            }),
        )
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
        block_on(self.pruner.prune_all(&Blocking(&*self.database)))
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
