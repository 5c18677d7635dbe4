//! Receipts in async transactions on PostgreSQL.

#[cfg(feature = "http")]
mod respond;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{PgConnection, PgPool};

use self::table::{Open, SET_UP, failed};
use super::error::Error;
use super::prune::Pruner;
use super::table::{Ending, Failure};
use super::transact::{self, Codec, Work};
use crate::{Ctx, Outcome, Ran, Request, Resolution, RunError, Scope};

/// A scope whose work runs in sqlx transactions on PostgreSQL. Needs the feature `sqlx`.
///
/// It is the async form of [`Receipts`](super::Receipts), and keeps the same promises whichever
/// store holds the ledger. It is cheap to clone.
///
/// ```no_run
/// use onceledger::{Fingerprint, Ledger, Outcome, receipt::PgReceipts};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let pool = sqlx::PgPool::connect("postgres://shop@localhost/shop").await?;
/// let ledger = Ledger::open_async("shop.ledger").await?;
/// let deposits = PgReceipts::new(&ledger.scope("deposits"), pool).await?;
///
/// let ran = deposits.run("deposit-7", Fingerprint::of(&450)?, async |db, _ctx| {
///     let add = "UPDATE accounts SET cents = cents + 450 WHERE name = 'ann' RETURNING cents";
///     let balance: i64 = sqlx::query_scalar(add).fetch_one(db).await?;
///     anyhow::Ok(Outcome::Done(balance))
/// });
/// println!("the balance is {}", ran.await?.value);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PgReceipts {
    scope: Scope,
    pool: PgPool,
    pruner: Arc<Pruner>,
}

impl PgReceipts {
    /// Receipts for the keys of `scope`, in the table `onceledger_receipts`, which this makes if
    /// there is none. They replace the scope's way to resolve doubts.
    ///
    /// # Errors
    ///
    /// The database's.
    pub async fn new(scope: &Scope, pool: PgPool) -> Result<Self, Error> {
        sqlx::query(SET_UP).execute(&pool).await.map_err(failed)?;
        let asked = pool.clone();
        // No minimum age: a transaction that is under way is waited for, and a later one refused.
        let scope = scope.reconcile_with_async(Duration::ZERO, move |ctx| {
            let pool = asked.clone();
            async move { resolve(&pool, &ctx).await }
        });
        let scope = scope.trusting_receipts();
        Ok(Self { pruner: Arc::new(Pruner::new(&scope)), scope, pool })
    }

    /// The scope, with [`resolve`](Self::resolve) as its hook. Give it to a worker or the HTTP layer,
    /// or [serve](Scope::serve_async) its inbox, and do the work in [`transact`](Self::transact).
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// [`Scope::run_async`], with the work in [`transact`](Self::transact).
    ///
    /// # Errors
    ///
    /// As for [`Scope::run`]. Retrying is safe after each of them.
    pub async fn run<T, E>(
        &self,
        key: impl AsRef<[u8]>,
        request: impl Into<Request>,
        work: impl AsyncFnOnce(&mut PgConnection, Ctx) -> Result<Outcome<T, E>, E>,
    ) -> Result<Ran<T>, RunError<T, E>>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        let work = |ctx: Ctx| async move {
            let lent = ctx.clone();
            self.transact(&ctx, async move |db| work(db, lent).await).await
        };
        self.scope.run_async(key, request, work).await
    }

    /// Runs `work` in a transaction with a receipt for `ctx`, as
    /// [`Receipts::transact`](super::Receipts::transact) does.
    ///
    /// # Errors
    ///
    /// If the commit fails, or a receipt cannot be read. The key should then be left in doubt.
    pub async fn transact<T, E>(
        &self,
        ctx: &Ctx,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<Outcome<T, E>, E>,
    ) -> Result<Outcome<T, E>, E>
    where
        T: Serialize + DeserializeOwned,
        E: From<Error>,
    {
        Codec::SERDE.outcome(ctx, self.attempt(ctx, work, Codec::SERDE).await)
    }

    async fn attempt<T, E>(
        &self,
        ctx: &Ctx,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<Outcome<T, E>, E>,
        codec: Codec<T>,
    ) -> Result<Work<T, E>, Failure> {
        let admitted = self.pruner.admit(&self.pool, ctx).await;
        admitted.map_err(|error| Failure { error, may_have_committed: false })?;
        let mut table = Open::begin(&self.pool).await?;
        let body = match transact::look(&mut table, ctx).await {
            Ok(None) => {
                let outcome = work(&mut table.0).await;
                transact::finish(&mut table, ctx, outcome, codec.encode).await
            }
            Ok(Some(result)) => Ok((Work::DoneBefore(result), Ending::Commit)),
            Err(error) => Err(error),
        };
        table.end(body).await
    }

    /// Resolves a doubt from its receipt: complete if there is one, and otherwise safe to retry.
    ///
    /// Work that calls a gateway before its transaction needs a hook of its own. If that finds the
    /// charge, it finishes the writes through [`transact`](Self::transact). Either way it ends by
    /// returning this, which keeps the doubt if those writes did not commit.
    ///
    /// # Errors
    ///
    /// The database's or the ledger's.
    pub async fn resolve(&self, ctx: &Ctx) -> Result<Resolution, Error> {
        resolve(&self.pool, ctx).await
    }

    /// Removes dead receipts, as [`Receipts::prune`](super::Receipts::prune) does.
    ///
    /// # Errors
    ///
    /// The database's or the ledger's.
    pub async fn prune(&self) -> Result<u64, Error> {
        self.pruner.prune_all(&self.pool).await
    }
}

async fn resolve(pool: &PgPool, ctx: &Ctx) -> Result<Resolution, Error> {
    let mut table = Open::begin(pool).await?;
    let body = transact::resolve(&mut table, ctx).await;
    Ok(table.end(body).await?)
}

impl fmt::Debug for PgReceipts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PgReceipts").field(&self.scope).finish_non_exhaustive()
    }
}
