//! The two calls that commits make: `lock_rows` and `write_rows`.

use std::collections::BTreeMap;

use crate::error::Error;
use crate::proto::{Op, Selection};
use crate::store::ScopeCounters;
use crate::store::postgres::client::{Connection, Fault, Query};
use crate::store::postgres::link::Link;
use crate::store::postgres::schema::{
    Change, Id, Refile, Row, Rows, bind_columns, bind_row, column, id_of, lane_of, resting_since,
    weight,
};

/// What both give.
pub(super) struct Reply {
    pub rows: Rows,
    /// The server's clock.
    pub wall: i64,
    /// `None` if a guess was wrong, and nothing was written.
    pub numbers: Option<Vec<i64>>,
}

impl Reply {
    pub(super) fn read(mut rows: Vec<tokio_postgres::Row>) -> Result<Self, Fault> {
        let last = rows.pop().ok_or(Error::Internal("the server's reply is empty"))?;
        let rows = rows.iter().map(Row::read).collect::<Result<_, _>>()?;
        Ok(Self { rows, wall: last.try_get(7)?, numbers: last.try_get(8)? })
    }
}

pub(super) fn count(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// Locks and reads the rows that `ops` could touch, and draws a number for each step on them.
///
/// Some of the doubts that a take finds may have no attempts left, so it locks a few more than it
/// needs, and many more if the last take `met_spent` ones.
pub(super) fn lock<'a>(link: &Link, ids: &'a [Id], ops: &'a [Op], met_spent: bool) -> Query<'a> {
    let (mut marks, mut held_queues, mut held_tickets) = (Vec::new(), Vec::new(), Vec::new());
    // The offers to look among, as a scope, whether they are inner, and whether they are doubts.
    let mut parts = BTreeMap::<(&[u8], bool, bool), i64>::new();
    let mut taken = 0;
    for op in ops {
        match op.selection() {
            None if op.may_add_key() => marks.push(id_of(op.name.view().mark_name().view())),
            None => {}
            Some(Selection::HeldBy(ticket)) => {
                held_queues.push(op.name.view().scope());
                held_tickets.push(ticket.serial.cast_signed());
            }
            Some(Selection::Due { limit, doubts, nested }) => {
                taken += i64::from(count(limit));
                for is_inner in [false].into_iter().chain(nested.then_some(true)) {
                    for is_doubt in [false].into_iter().chain(doubts.then_some(true)) {
                        let part = (op.name.view().scope(), is_inner, is_doubt);
                        *parts.entry(part).or_default() += i64::from(count(limit));
                    }
                }
            }
        }
    }
    let spare_doubts = if met_spent { 256 } else { 3 };
    // Takes from different scopes can compete for the same items, if one of them is nested.
    let overlap = parts.keys().any(|&(_, is_inner, _)| is_inner);
    let limit = |(&(.., is_doubt), &most): (&(&[u8], bool, bool), &i64)| {
        (if overlap { taken } else { most }) + if is_doubt { spare_doubts } else { 0 }
    };
    Query::new("SELECT * FROM @.lock_rows($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)")
        .bind(link.ledger_id)
        .bind(link.owner)
        .bind(column(link.time.now()))
        .bind(link.time.skew())
        .bind(count(ops.iter().filter(|op| op.selection().is_none()).count()))
        .bind(ids.iter().map(Vec::as_slice).collect::<Vec<_>>())
        .bind(marks)
        .bind(held_queues)
        .bind(held_tickets)
        .bind(parts.keys().map(|&(scope, ..)| scope).collect::<Vec<_>>())
        .bind(parts.keys().map(|&(_, is_inner, _)| is_inner).collect::<Vec<_>>())
        .bind(parts.keys().map(|&(.., is_doubt)| is_doubt).collect::<Vec<_>>())
        .bind(parts.iter().map(limit).collect::<Vec<_>>())
        .weighing((ids.len() as u64 + taken.min(1 << 16).cast_unsigned()) * 256)
}

/// What a write rests on, which the server checks first.
#[derive(Default)]
pub(super) struct Guesses<'a> {
    /// What the server's clock shows.
    pub wall: Option<i64>,
    /// Ids with their versions, or with `None` if they have no row.
    pub rows: Vec<(&'a [u8], Option<i64>)>,
    /// The ids of marks that do not exist.
    pub unmarked: &'a [Id],
}

/// The arguments of `write_rows`.
#[derive(Default)]
pub(super) struct Write<'a> {
    pub version: i64,
    /// The row to leave in `commits`: its owner, its serial number, and its changes to the counters.
    pub commit: Option<(i64, i64, &'a ScopeCounters)>,
    pub guesses: Guesses<'a>,
    pub draws: usize,
    pub changes: &'a [Change<'a>],
    /// The changes of the whole transaction, in its last statement.
    pub refiled: &'a [Change<'a>],
}

impl<'a> Write<'a> {
    pub(super) fn query(self, ledger_id: i64, connection: &Connection) -> Query<'a> {
        let counters = self.commit.iter().flat_map(|&(.., counters)| &counters.0);
        let counts = counters
            .clone()
            .flat_map(|(_, sum)| [sum.completed, sum.refused, sum.duplicates, sum.mismatches]);
        let scopes = counters.map(|(scope, _)| scope.as_slice());
        let start = |sql| {
            Query::new(sql)
                .bind(ledger_id)
                .bind(connection.lock_timeout())
                .bind(self.guesses.wall)
                .bind(self.commit.map(|(owner, ..)| owner))
                .bind(self.commit.map(|(_, serial, _)| serial))
                .bind(scopes.collect::<Vec<_>>())
                .bind(counts.collect::<Vec<_>>())
                .bind(self.version)
                .weighing(weight(self.changes))
                .hot()
        };
        let unmarked: Vec<_> = self.guesses.unmarked.iter().map(Vec::as_slice).collect();
        if let Some((sql, change)) = self.single() {
            return bind_row(start(sql), change).bind(unmarked);
        }
        let (mut absent, mut known, mut versions) = (Vec::new(), Vec::new(), Vec::new());
        for &(id, version) in &self.guesses.rows {
            if version.is_some() { &mut known } else { &mut absent }.push(id);
            versions.extend(version);
        }
        let query = bind_columns(start(WRITE), self.changes).bind(unmarked).bind(absent);
        let query = query.bind(known).bind(versions).bind(count(self.draws));

        let mut refiled: Vec<_> =
            self.refiled.iter().filter(|(_, row)| row.refile != Refile::No).collect();
        refiled.sort_by_key(|(_, row)| row.refile);
        let turn = |&&(_, row): &&Change<'_>| match row.refile {
            Refile::No | Refile::Yes => None,
            Refile::Joins(_) => Some(-1),
            Refile::Copied(turn) => Some(turn),
        };
        query
            .bind(refiled.iter().map(|&&(id, _)| id).collect::<Vec<_>>())
            .bind(refiled.iter().map(|(_, row)| resting_since(&row.brief()?)).collect::<Vec<_>>())
            .bind(refiled.iter().map(|(_, row)| lane_of(&row.brief()?)).collect::<Vec<_>>())
            .bind(refiled.iter().map(turn).collect::<Vec<_>>())
    }

    /// A statement that does the same for half the server's time, if there is just one key.
    fn single(&self) -> Option<(&'static str, Change<'a>)> {
        let (&[(id, row)], Some(_)) = (self.changes, self.commit) else {
            return None;
        };
        let is_plain = self.refiled.iter().all(|(_, row)| row.refile == Refile::No);
        if !is_plain
            || row.is_absent()
            || self.guesses.rows.iter().any(|&(guessed, _)| guessed != id)
        {
            return None;
        }
        match (row.version, self.draws) {
            (0, 1) => Some((INSERT_ONE, (id, row))),
            (0, _) | (_, 1..) => None,
            (_, 0) => Some((UPDATE_ONE, (id, row))),
        }
    }
}

const WRITE: &str = "SELECT * FROM @.write_rows($1, $2, $3, $4, $5, $6, $7, $8, \
    $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28)";

/// Takes the first 20 parameters of `write_rows`, with a value in place of each column's array.
macro_rules! write_one {
    ($write:literal) => {
        concat!(
            "WITH written (numbers) AS (",
            $write,
            "), committed AS (
                INSERT INTO @.commits SELECT $4, $5, numbers, $6, $7 FROM written RETURNING numbers
            )
            SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, @.wall(), numbers FROM committed
            UNION ALL SELECT * FROM @.read_rows($1, $9 || $20) WHERE NOT EXISTS (TABLE committed)"
        )
    };
}

const INSERT_ONE: &str = write_one!(
    "INSERT INTO @.keys
    SELECT $8, $10, CASE WHEN $11 < 0 THEN number ELSE $11 END, number,
        $13, $14, $15, $16, $17, $18, $9, $19
    FROM (SELECT nextval('@.numbers')) AS drawn (number)
    WHERE @.may_commit($1, $2, $3)
        AND NOT (@.has_marks() AND EXISTS (SELECT FROM @.keys WHERE id = $20[1]))
    ON CONFLICT DO NOTHING
    RETURNING CASE WHEN @.must_confirm(place) THEN @.confirm(ARRAY[place], ARRAY[id], ARRAY[$11], $20)
        ELSE ARRAY[place] END"
);

const UPDATE_ONE: &str = write_one!(
    "UPDATE @.keys SET (version, token, place, expires, holder, ticket, due, state, queue, record)
        = ($8, $11, $12, $13, $14, $15, $16, $17, $18, $19)
    WHERE id = $9 AND version = $10 AND @.may_commit($1, $2, $3)
    RETURNING '{}'::bigint[]"
);
