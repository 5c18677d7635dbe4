//! Renewing, sweeping and counting. Each step is bounded, and skips rows that others have locked,
//! so any number of hosts can take it at once.

use std::time::Duration;

use super::PostgresStore;
use super::client::{Connection, Outcome, Query, only};
use super::lease::REMEMBERED;
use crate::error::Result;
use crate::store::{Counters, Effort, Progress, ScopeCounters, Totals};

const SWEEP_ROWS: i64 = 2_000;
const SWEEP_BYTES: i64 = 32 << 20;
const FOLD_ROWS: i64 = 20_000;

const SUMS: &str = "scope, sum(completed)::bigint, sum(refused)::bigint, \
    sum(duplicates)::bigint, sum(mismatches)::bigint";

/// Adds the rows of `changes` to the counters, which it locks in order.
fn count(changes: &str) -> String {
    format!(
        "INSERT INTO @.counters SELECT {SUMS} FROM {changes} GROUP BY scope ORDER BY scope
        ON CONFLICT (scope) DO UPDATE SET
            completed = counters.completed + excluded.completed,
            refused = counters.refused + excluded.refused,
            duplicates = counters.duplicates + excluded.duplicates,
            mismatches = counters.mismatches + excluded.mismatches"
    )
}

pub(super) fn counters(connection: &mut Connection) -> Outcome<ScopeCounters> {
    let sums = Query::new(format!(
        "SELECT {SUMS} FROM (
            TABLE @.counters
            UNION ALL SELECT tallies.* FROM @.receipts, @.tallies(scopes, counts)
        ) AS parts GROUP BY scope"
    ));
    let mut scopes = ScopeCounters::default();
    for row in connection.query(sums)? {
        let counters = Counters {
            completed: row.try_get(1)?,
            refused: row.try_get(2)?,
            duplicates: row.try_get(3)?,
            mismatches: row.try_get(4)?,
        };
        scopes.add(row.try_get(0)?, counters);
    }
    Ok(scopes)
}

pub(super) fn disk_bytes(connection: &mut Connection) -> Outcome<u64> {
    let size = Query::new(
        "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
        WHERE relnamespace = '@'::regnamespace AND relkind = 'r'",
    );
    Ok(only(connection.query(size)?)?.try_get::<_, i64>(0)?.unsigned_abs())
}

impl PostgresStore {
    pub(super) fn step(&self, effort: Effort) -> Result<Progress> {
        let is_due = self.lease.until_due().is_zero();
        if is_due {
            self.retry(|connection| self.renew(connection))?;
        }
        let (mut swept, mut has_more) = (0, false);
        if effort != Effort::Minimal {
            (swept, has_more) = self.retry(|connection| self.sweep(connection))?;
        }
        // A handle may close before it ever renews, so every sweep clears what others left too.
        if is_due || effort != Effort::Minimal {
            has_more |= self.retry(fold_receipts)?;
        }
        let rest = self.lease.until_due().max(Duration::from_millis(1));
        Ok(Progress { swept, rest: if has_more { Duration::ZERO } else { rest } })
    }

    /// Gives the number of keys deleted, and whether more are waiting.
    fn sweep(&self, connection: &mut Connection) -> Outcome<(u64, bool)> {
        let sweep = Query::new(format!(
            "WITH expired AS MATERIALIZED (
                SELECT id, coalesce(octet_length(record), 0) AS size FROM @.keys
                WHERE expires <= (SELECT coalesce($1, @.now()))
                ORDER BY expires LIMIT {SWEEP_ROWS} FOR UPDATE SKIP LOCKED
            ), gone AS (
                DELETE FROM @.keys WHERE id = ANY (ARRAY(
                    SELECT id FROM (
                        SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
                        FROM expired
                    ) AS sized WHERE before < {SWEEP_BYTES}))
                RETURNING substring(id FOR greatest(position(decode('ff', 'hex') IN id), 1) - 1) AS scope,
                    -(state = 'completed')::int AS completed, -(state = 'refused')::int AS refused,
                    0 AS duplicates, 0 AS mismatches
            ), counted AS ({})
            SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM expired)",
            count("gone"),
        ));
        let sweep = sweep.bind(self.time.imposed()).weighing(SWEEP_BYTES.unsigned_abs() / 32);
        let row = only(connection.transact(sweep)?)?;
        let (swept, found): (i64, i64) = (row.try_get(0)?, row.try_get(1)?);
        Ok((swept.unsigned_abs(), found == SWEEP_ROWS || swept < found))
    }

    pub(super) fn count_all(&self, connection: &mut Connection) -> Outcome<Totals> {
        let backlog = Query::new(
            "SELECT count(*) FROM (
                SELECT FROM @.keys WHERE expires <= (SELECT coalesce($1, @.now()))
                ORDER BY expires LIMIT 100000
            ) AS expired",
        );
        let backlog = only(connection.query(backlog.bind(self.time.imposed()))?)?;
        Ok(Totals {
            scopes: counters(connection)?,
            sweep_backlog: backlog.try_get::<_, i64>(0)?.unsigned_abs(),
            disk_bytes: disk_bytes(connection)?,
        })
    }
}

/// Moves the counts of receipts that nobody needs into the counters, and forgets handles that are
/// long gone. Gives whether more receipts are waiting.
fn fold_receipts(connection: &mut Connection) -> Outcome<bool> {
    let fold = Query::new(format!(
        "WITH forgotten AS (
            DELETE FROM @.handles WHERE owner IN (
                SELECT owner FROM @.handles
                WHERE greatest(renewed, pg_postmaster_start_time()) + lease + interval '{} s' < now()
                FOR UPDATE SKIP LOCKED)
        ), folded AS (
            DELETE FROM @.receipts WHERE ctid = ANY (ARRAY(
                SELECT receipts.ctid FROM @.receipts LEFT JOIN @.handles USING (owner)
                WHERE heard IS NULL OR serial <= heard AND numbers IS NOT NULL
                LIMIT {FOLD_ROWS} FOR UPDATE OF receipts SKIP LOCKED))
            RETURNING scopes, counts
        ), counted AS ({})
        SELECT count(*) = {FOLD_ROWS} FROM folded",
        REMEMBERED.as_secs(),
        count("folded, @.tallies(scopes, counts)"),
    ));
    Ok(only(connection.transact(fold)?)?.try_get(0)?)
}

/// Rewrites the table without its dead rows. Unlike `VACUUM FULL`, this runs in a transaction, and
/// so under its timeouts.
pub(super) fn compact(connection: &mut Connection) -> Outcome<()> {
    let size = disk_bytes(connection)?;
    connection.transact(Query::new("CLUSTER @.keys USING keys_pkey").weighing(size)).map(drop)
}
