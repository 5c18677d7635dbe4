//! Reads rows a page at a time, in the order of their ids, with nothing held between pages.

use std::sync::Arc;

use super::PostgresStore;
use super::client::{Connection, Outcome, Query};
use super::row::{Id, Row, state_name};
use crate::error::Result;
use crate::proto::{Entry, State, observe};
use crate::store::{Filter, Pages};

pub(super) const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

/// The first of the rows that `picked` lists as `id` and `rank`, up to a page's worth of bytes.
/// They begin as a `reply` does, and end with the columns of a `Filing`.
pub(super) fn page(picked: &str) -> Query<'static> {
    Query::new(format!(
        "SELECT id, version, token, place, record, lives, @.now(),
            expires, holder, ticket, due, state, queue
        FROM (
            SELECT stored.*, rank, sum(octet_length(record)) OVER (
                ORDER BY rank ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
            FROM ({picked}) AS picked,
                LATERAL (SELECT * FROM @.rows WHERE id = picked.id LIMIT 1) AS stored
        ) AS sized WHERE coalesce(before, 0) < {PAGE_BYTES} ORDER BY rank"
    ))
}

/// A walk through the ids of a scope.
pub(super) struct Cursor {
    after: Id,
    before: Id,
    /// The stored states to look in; `None` for all.
    states: Option<Vec<&'static str>>,
}

impl Cursor {
    pub(super) fn new(filter: &Filter) -> Self {
        let scope = filter.scope.as_bytes();
        // A key that is stored as in progress is in doubt if its holder is dead or late.
        let may_match = |&state: &State| {
            filter.wants(state) || state == State::InProgress && filter.wants(State::InDoubt)
        };
        let unsettled = [State::Accepted, State::InProgress, State::InDoubt, State::Paused];
        let wants_settled = filter.wants(State::Completed) || filter.wants(State::Refused);
        Self {
            after: scope.to_vec(),
            before: [scope, &[0xFF]].concat(),
            states: (!wants_settled)
                .then(|| unsettled.into_iter().filter(may_match).map(state_name).collect()),
        }
    }

    /// Empty at the end.
    pub(super) fn next(
        &mut self,
        connection: &mut Connection,
    ) -> Outcome<Vec<tokio_postgres::Row>> {
        let range = format!("id > $1 AND id < $2 ORDER BY id LIMIT {PAGE_ROWS}");
        let query = page(&match self.states {
            None => format!("SELECT id, id AS rank FROM @.keys WHERE {range}"),
            Some(_) => format!(
                "SELECT id, id AS rank FROM unnest($3) AS wanted, LATERAL (
                    SELECT id FROM @.keys WHERE expires IS NULL AND state = wanted AND {range}
                ) AS found ORDER BY id LIMIT {PAGE_ROWS}"
            ),
        });
        let query = query.bind(self.after.as_slice()).bind(self.before.as_slice());
        let rows = connection.query(query.bind(self.states.clone()))?;
        if let Some(last) = rows.last() {
            self.after = last.try_get(0)?;
        }
        Ok(rows)
    }
}

impl PostgresStore {
    pub(super) fn entries(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        let mut cursor = Cursor::new(&filter);
        Box::new(std::iter::from_fn(move || self.next_entries(&mut cursor, &filter).transpose()))
    }

    fn next_entries(&self, cursor: &mut Cursor, filter: &Filter) -> Result<Option<Vec<Entry>>> {
        let mut now = 0;
        let rows = self.retry(|connection| {
            let rows = cursor.next(connection)?;
            if let Some(last) = rows.last() {
                now = self.time.hear(last.try_get(6)?);
            }
            rows.iter().map(Row::read).collect::<Outcome<Vec<_>>>()
        })?;
        let mut entries = Vec::new();
        for (id, row) in &rows {
            let mut seen = row.record(id)?;
            let facts = self.facts(seen.as_ref(), row, now);
            observe(&mut seen, &facts);
            entries.extend(
                seen.filter(|seen| filter.wants(seen.state()))
                    .map(|seen| seen.entry(facts.viewpoint())),
            );
        }
        Ok((!rows.is_empty()).then_some(entries))
    }
}
