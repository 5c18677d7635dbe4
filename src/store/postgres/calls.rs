//! Calls to the schema's two functions, `lock` and `put`.

use std::collections::BTreeMap;

use super::client::{Connection, Outcome, Query};
use super::draft::Rows;
use super::row::{Change, Id, Row, bind_columns};
use super::time::Time;
use crate::error::Error;
use crate::proto::{Millis, Op, Selection};
use crate::store::ScopeCounters;

/// What both functions give.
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
                *started += if doubts { i64::from(count(limit)) } else { 0 };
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
        let (guessed, versions): (Vec<_>, Vec<_>) = self.guesses.into_iter().unzip();
        let query = Query::new(
            "SELECT * FROM @.put($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, \
                $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)",
        )
        .bind(ledger_id)
        .bind(connection.lock_timeout())
        .bind(self.receipt.map(|(owner, ..)| owner))
        .bind(self.receipt.map(|(_, serial, _)| serial))
        .bind(self.version)
        .bind(self.guessed_time)
        .bind(guessed)
        .bind(versions)
        .bind(count(self.draws))
        .bind(counters.map(|(scope, _)| scope.as_slice()).collect::<Vec<_>>())
        .bind(counts.collect::<Vec<_>>());
        bind_columns(query, self.changes).hot()
    }
}
