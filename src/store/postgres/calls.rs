//! The two calls that commits make: `lock` and `put`.

use std::collections::BTreeMap;

use super::client::{Connection, Outcome, Query};
use super::draft::Rows;
use super::row::{Change, Id, Row, bind_columns, bind_row, weight};
use super::time::Time;
use crate::error::Error;
use crate::proto::{Millis, Op, Selection};
use crate::store::ScopeCounters;

/// Some of the doubts that a take finds may turn out to have no attempts left.
const SPARE_DOUBTS: i64 = 32;

/// What both give.
pub(super) struct Reply {
    pub rows: Rows,
    pub now: Millis,
    /// `None` if a guess was wrong, and nothing was written.
    pub numbers: Option<Vec<i64>>,
}

impl Reply {
    pub(super) fn read(mut rows: Vec<tokio_postgres::Row>, time: &Time) -> Outcome<Self> {
        let last = rows.pop().ok_or(Error::Internal("the server's reply is empty"))?;
        let now = time.hear(last.try_get(6)?);
        let rows = rows.into_iter().map(|row| Row::read(&row)).collect::<Outcome<_>>()?;
        Ok(Self { rows, now, numbers: last.try_get(7)? })
    }
}

pub(super) fn count(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// Locks and reads the rows that `ops` could touch, and draws a number for each step on them.
pub(super) fn lock<'a>(owner: i64, time: &Time, ids: &'a [Id], ops: &'a [Op]) -> Query<'a> {
    let (mut held_queues, mut held_tickets) = (Vec::new(), Vec::new());
    let mut limits = BTreeMap::<&[u8], (i64, i64)>::new();
    for op in ops {
        match op.selection() {
            None => {}
            Some(Selection::HeldBy(ticket)) => {
                held_queues.push(op.name.view().scope());
                held_tickets.push(ticket.serial.cast_signed());
            }
            Some(Selection::Due { limit, doubts }) => {
                let (all, started) = limits.entry(op.name.view().scope()).or_default();
                *all += i64::from(count(limit));
                *started += if doubts { i64::from(count(limit)) + SPARE_DOUBTS } else { 0 };
            }
        }
    }
    Query::new("SELECT * FROM @.lock($1, $2, $3, $4, $5, $6, $7, $8, $9)")
        .bind(owner)
        .bind(time.imposed())
        .bind(count(ops.iter().filter(|op| op.selection().is_none()).count()))
        .bind(ids.iter().map(Vec::as_slice).collect::<Vec<_>>())
        .bind(held_queues)
        .bind(held_tickets)
        .bind(limits.keys().copied().collect::<Vec<_>>())
        .bind(limits.values().map(|&(all, _)| all).collect::<Vec<_>>())
        .bind(limits.values().map(|&(_, started)| started).collect::<Vec<_>>())
        .weighing(
            ids.len() as u64 * 256
                + limits
                    .values()
                    .map(|&(all, _)| all.min(1 << 16).cast_unsigned() * 256)
                    .sum::<u64>(),
        )
}

/// The arguments of `put`.
#[derive(Default)]
pub(super) struct Put<'a> {
    pub version: i64,
    /// The owner and the serial number of the receipt to leave, and the changes that it counts.
    pub receipt: Option<(i64, i64, &'a ScopeCounters)>,
    pub guessed_time: Option<i64>,
    /// Ids, and the versions that they were taken to have.
    pub guesses: Vec<(&'a [u8], i64)>,
    pub draws: usize,
    pub changes: &'a [Change<'a>],
}

impl<'a> Put<'a> {
    pub(super) fn query(self, ledger_id: i64, connection: &Connection) -> Query<'a> {
        let counters = self.receipt.iter().flat_map(|&(.., counters)| &counters.0);
        let counts = counters
            .clone()
            .flat_map(|(_, sum)| [sum.completed, sum.refused, sum.duplicates, sum.mismatches]);
        let scopes = counters.map(|(scope, _)| scope.as_slice());
        let start = |sql| {
            Query::new(sql)
                .bind(ledger_id)
                .bind(connection.lock_timeout())
                .bind(self.guessed_time)
                .bind(self.receipt.map(|(owner, ..)| owner))
                .bind(self.receipt.map(|(_, serial, _)| serial))
                .bind(scopes.collect::<Vec<_>>())
                .bind(counts.collect::<Vec<_>>())
                .bind(self.version)
                .weighing(weight(self.changes))
                .hot()
        };
        if let Some((sql, change)) = self.single() {
            return bind_row(start(sql), change);
        }
        let (guessed, versions): (Vec<_>, Vec<_>) = self.guesses.iter().copied().unzip();
        bind_columns(start(PUT), self.changes).bind(guessed).bind(versions).bind(count(self.draws))
    }

    /// A statement that does the same for half the server's time, if there is just one key.
    fn single(&self) -> Option<(&'static str, Change<'a>)> {
        let (&[(id, row)], Some(_)) = (self.changes, self.receipt) else {
            return None;
        };
        if row.is_absent() || self.guesses.iter().any(|&(guessed, _)| guessed != id) {
            return None;
        }
        match (row.version, self.draws) {
            (0, 1) => Some((INSERT_ONE, (id, row))),
            (0, _) | (_, 1..) => None,
            (_, 0) => Some((UPDATE_ONE, (id, row))),
        }
    }
}

const PUT: &str = "SELECT * FROM @.put($1, $2, $3, $4, $5, $6, $7, $8, \
    $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)";

/// Takes `put`'s first 19 parameters, with a value in place of each column's array.
macro_rules! put_one {
    ($write:literal) => {
        concat!(
            "WITH written (numbers) AS (",
            $write,
            "), receipt AS (
                INSERT INTO @.receipts SELECT $4, $5, numbers, $6, $7 FROM written RETURNING numbers
            )
            SELECT NULL, NULL, NULL, NULL, NULL, NULL, @.now(), numbers FROM receipt
            UNION ALL SELECT * FROM @.read($1, ARRAY[$9]) WHERE NOT EXISTS (TABLE receipt)"
        )
    };
}

const INSERT_ONE: &str = put_one!(
    "INSERT INTO @.keys
    SELECT $8, $10, CASE WHEN $11 < 0 THEN number ELSE $11 END, number,
        $13, $14, $15, $16, $17, $18, $9, $19
    FROM (SELECT nextval('@.numbers')) AS drawn (number) WHERE @.may_write($1, $2, $3)
    ON CONFLICT DO NOTHING
    RETURNING CASE pg_sequence_last_value('@.numbers') WHEN place THEN ARRAY[place]
        ELSE @.redraw(1, ARRAY[id], ARRAY[$11]) END"
);

const UPDATE_ONE: &str = put_one!(
    "UPDATE @.keys SET (version, token, place, expires, holder, ticket, due, state, queue, record)
        = ($8, $11, $12, $13, $14, $15, $16, $17, $18, $19)
    WHERE id = $9 AND version = $10 AND @.may_write($1, $2, $3)
    RETURNING '{}'::bigint[]"
);
