//! The table of receipts in PostgreSQL, through sqlx.

use sqlx::{PgPool, PgTransaction};
use twox_hash::XxHash3_64;

use crate::driver::Mode;
use crate::receipt::error::{DatabaseError, Error};
use crate::receipt::prune::{Absent, PAGE, Prunable, remove_spent};
use crate::receipt::table::{Body, Ending, Failure, Table, ending_of};

/// Two sessions that make a table at once can collide, so they take turns. The table is looked for
/// first, since even `IF NOT EXISTS` needs a right that the service's role may lack.
pub(super) const SET_UP: &str = "DO $$ BEGIN
    IF to_regclass('onceledger_receipts') IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('onceledger_receipts'));
        CREATE TABLE IF NOT EXISTS onceledger_receipts (id bytea PRIMARY KEY, receipt bytea NOT NULL);
    END IF;
END $$";

/// With a commit that is not synced, a power cut could undo work that the ledger calls completed.
const LOCK: &str = "SELECT pg_advisory_xact_lock($1),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
    END";

pub(super) struct Open(pub PgTransaction<'static>);

impl Open {
    pub(super) async fn begin(pool: &PgPool) -> Result<Self, Failure> {
        let unbegun = |error| Failure { error: failed(error), may_have_committed: false };
        pool.begin().await.map(Self).map_err(unbegun)
    }

    pub(super) async fn end<R>(self, body: Body<R>) -> Result<R, Failure> {
        let ended = match ending_of(&body) {
            Ending::Commit => self.0.commit().await,
            Ending::RollBack => self.0.rollback().await,
        };
        Failure::check(Some(body), ended.map_err(Into::into))
    }
}

pub(super) fn failed(error: sqlx::Error) -> Error {
    Error::Database(error.into())
}

impl Table for Open {
    const MODE: Mode = Mode::Async;

    async fn lock(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>, DatabaseError> {
        sqlx::query(LOCK).bind(XxHash3_64::oneshot(id).cast_signed()).execute(&mut *self.0).await?;
        // A statement of its own, so that it sees what the lock's last holder committed.
        let read = sqlx::query_scalar("SELECT receipt FROM onceledger_receipts WHERE id = $1");
        Ok(read.bind(id).fetch_optional(&mut *self.0).await?)
    }

    async fn insert(&mut self, id: &[u8], receipt: &[u8]) -> Result<(), DatabaseError> {
        let insert = sqlx::query("INSERT INTO onceledger_receipts VALUES ($1, $2)");
        insert.bind(id).bind(receipt).execute(&mut *self.0).await?;
        Ok(())
    }

    async fn remove(&mut self, id: &[u8]) -> Result<(), DatabaseError> {
        let delete = sqlx::query("DELETE FROM onceledger_receipts WHERE id = $1");
        delete.bind(id).execute(&mut *self.0).await?;
        Ok(())
    }
}

impl Prunable for PgPool {
    const MODE: Mode = Mode::Async;

    async fn ids(&self, after: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let page = "SELECT id FROM onceledger_receipts WHERE id > $1 ORDER BY id LIMIT $2";
        sqlx::query_scalar(page)
            .bind(after)
            .bind(i64::from(PAGE))
            .fetch_all(self)
            .await
            .map_err(failed)
    }

    async fn remove_spent(&self, absent: &[Absent]) -> Result<u64, Error> {
        let mut table = Open::begin(self).await?;
        let body = remove_spent(&mut table, absent).await;
        Ok(table.end(body).await?)
    }
}
