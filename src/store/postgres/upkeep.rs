//! Sweeping and counting. Each step is bounded, and skips rows that others have locked,
//! so any number of hosts can take it at once.

use super::client::{Connection, Fault, Query, only};
use super::link::{Link, REMEMBERED};
use super::schema::{self, column};
use crate::store::{Counters, ScopeCounters, Totals};

const SWEEP_ROWS: i64 = 2_000;
const SWEEP_BYTES: i64 = 32 << 20;
const FOLD_ROWS: i64 = 20_000;

/// It takes the earlier of the handle's time and the server's, so that neither clock can be wrong
/// enough to expire a key.
const EXPIRED: &str = "expires <= (SELECT least($1, @.wall() + $2))";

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

pub(super) fn counters(connection: &mut Connection) -> Result<ScopeCounters, Fault> {
    let sums = Query::new(format!(
        "SELECT {SUMS} FROM (
            TABLE @.counters
            UNION ALL SELECT tallies.* FROM @.commits, @.tallies(scopes, counts)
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

/// Deletes expired keys and forgotten doubts. Gives their number, and whether more are waiting.
pub(super) fn sweep(connection: &mut Connection, link: &Link) -> Result<(u64, bool), Fault> {
    let sweep = Query::new(format!(
        "WITH expired AS MATERIALIZED (
            SELECT id, coalesce(octet_length(record), 0) AS size FROM @.keys
            WHERE {EXPIRED} ORDER BY expires LIMIT {SWEEP_ROWS} FOR UPDATE SKIP LOCKED
        ), gone AS (
            DELETE FROM @.keys WHERE id = ANY (ARRAY(
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before
                    FROM expired
                ) AS sized WHERE before < {SWEEP_BYTES}))
            RETURNING id, state,
                @.top_scope(id) AS scope,
                -(state = 'completed')::int AS completed, -(state = 'refused')::int AS refused,
                0 AS duplicates, 0 AS mismatches
        ), counted AS ({})
        SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM expired),
            (SELECT @.refile(array_agg(id), '{{}}', '{{}}', '{{}}') FROM gone WHERE state = 'in doubt'
                HAVING count(*) > 0) IS NULL",
        count("gone"),
    ));
    let sweep = sweep.bind(column(link.time.now())).bind(link.time.skew());
    let row = only(connection.transact(sweep.weighing(SWEEP_BYTES.unsigned_abs() / 32))?)?;
    let (swept, found): (i64, i64) = (row.try_get(0)?, row.try_get(1)?);
    Ok((swept.unsigned_abs(), found == SWEEP_ROWS || swept < found))
}

pub(super) fn totals(connection: &mut Connection, link: &Link) -> Result<Totals, Fault> {
    let backlog = Query::new(format!(
        "SELECT count(*) FROM (
            SELECT FROM @.keys WHERE {EXPIRED} ORDER BY expires LIMIT 100000
        ) AS expired"
    ));
    let backlog = connection.query(backlog.bind(column(link.time.now())).bind(link.time.skew()))?;
    Ok(Totals {
        scopes: counters(connection)?,
        sweep_backlog: only(backlog)?.try_get::<_, i64>(0)?.unsigned_abs(),
        disk_bytes: schema::disk_bytes(connection)?,
    })
}

/// Moves the counts of commits that nobody will look up into the counters, sums up the cohorts, and
/// forgets handles that are long gone. Gives whether more commits are waiting.
pub(super) fn fold_commits(connection: &mut Connection, link: &Link) -> Result<bool, Fault> {
    let fold = Query::new(format!(
        "WITH forgotten AS (
            DELETE FROM @.leases WHERE owner IN (
                SELECT owner FROM @.leases WHERE renewed < $1 - {remembered} AND owner IN (
                    SELECT owner FROM @.lease_ends WHERE ends < least($1, now) - {remembered})
                FOR UPDATE SKIP LOCKED)
        ), folded AS (
            DELETE FROM @.commits WHERE ctid = ANY (ARRAY(
                SELECT commits.ctid FROM @.commits LEFT JOIN @.leases USING (owner)
                WHERE heard IS NULL OR serial <= heard AND numbers IS NOT NULL
                LIMIT {FOLD_ROWS} FOR UPDATE OF commits SKIP LOCKED))
            RETURNING scopes, counts
        ), counted AS ({}), parts AS (
            DELETE FROM @.cohorts WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM @.cohorts WHERE (scope, state) IN (
                    SELECT scope, state FROM @.cohorts GROUP BY scope, state HAVING count(*) > 1)
                LIMIT 5 * {FOLD_ROWS} FOR UPDATE SKIP LOCKED))
            RETURNING *
        ), summed AS (
            INSERT INTO @.cohorts
            SELECT scope, state, sum(keys) FROM parts GROUP BY scope, state HAVING sum(keys) <> 0
        )
        SELECT count(*) = {FOLD_ROWS} FROM folded",
        count("folded, @.tallies(scopes, counts)"),
        remembered = REMEMBERED.as_millis(),
    ));
    Ok(only(connection.transact(fold.bind(link.time.estimate()))?)?.try_get(0)?)
}
