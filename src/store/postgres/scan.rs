//! Reads rows a page at a time, in the order of their ids, with nothing held between pages.

use super::client::{Connection, Fault, Query};
use super::link::{Link, Moment};
use super::schema::{Id, Row, state_name};
use crate::error::Result;
use crate::proto::{Entry, State, observe};
use crate::store::Filter;

pub(super) const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

/// The first of the rows that `picked` lists as `id` and `rank`, up to a page's worth of bytes.
/// They begin as an `answer` does, and end with `columns`.
pub(super) fn page(picked: &str, columns: &str) -> Query<'static> {
    Query::new(format!(
        "SELECT id, version, token, place, record, lives, is_behind, @.wall(){columns}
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
    filter: Filter,
    after: Id,
}

impl Cursor {
    pub(super) fn new(filter: Filter) -> Self {
        Self { after: filter.scope.as_bytes().to_vec(), filter }
    }

    /// The stored states to look in; `None` for all.
    fn states(&self) -> Option<Vec<&'static str>> {
        let wants = |state| self.filter.wants(state);
        // A key that is stored as in progress is in doubt if its holder is dead or late.
        let may_match =
            |&state: &State| wants(state) || state == State::InProgress && wants(State::InDoubt);
        let unsettled = [State::Accepted, State::InProgress, State::InDoubt, State::Paused];
        (!wants(State::Completed) && !wants(State::Refused))
            .then(|| unsettled.into_iter().filter(may_match).map(state_name).collect())
    }

    /// The page after the last one that was [passed](Self::pass), which is empty at the end.
    pub(super) fn read(
        &self,
        connection: &mut Connection,
        columns: &str,
    ) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let (states, before) = (self.states(), [self.filter.scope.as_bytes(), &[0xFF]].concat());
        let range = format!("id > $1 AND id < $2 ORDER BY id LIMIT {PAGE_ROWS}");
        let picked = match states {
            None => format!("SELECT id, id AS rank FROM @.keys WHERE {range}"),
            Some(_) => format!(
                "SELECT id, id AS rank FROM unnest($3) AS wanted, LATERAL (
                    SELECT id FROM @.keys
                    WHERE state NOT IN ('completed', 'refused', 'mark') AND state = wanted AND {range}
                ) AS found ORDER BY id LIMIT {PAGE_ROWS}"
            ),
        };
        connection
            .read(page(&picked, columns).bind(self.after.as_slice()).bind(before).bind(states))
    }

    pub(super) fn pass(&mut self, id: Id) {
        self.after = id;
    }

    /// The next page as callers would find it now, which may be in states that were not asked for.
    pub(super) fn next_entries(
        &mut self,
        connection: &mut Connection,
        link: &Link,
    ) -> Result<Option<Vec<Entry>>, Fault> {
        let asked = Moment::now();
        let rows = self.read(connection, "")?;
        let Some(last) = rows.last() else {
            return Ok(None);
        };
        let (now, mut entries) = (link.time.hear(last.try_get(7)?, asked)?, Vec::new());
        for row in &rows {
            let (id, row) = Row::read(row)?;
            let mut seen = row.record(&id)?;
            let facts = link.facts(seen.as_ref(), &row, now);
            observe(&mut seen, &facts);
            entries.extend(seen.map(|seen| seen.entry(facts.viewpoint())));
        }
        self.pass(last.try_get(0)?);
        Ok(Some(entries))
    }
}
