//! Reads the whole ledger as of one moment, to copy it or to check it.

use std::collections::VecDeque;

use super::client::{Connection, Fault, Query, only};
use super::link::Link;
use super::scan::{Cursor, PAGE_ROWS, page};
use super::schema::{self, Filing, Id, Row, lane_of, resting_since};
use super::upkeep;
use crate::error::{Error, Result};
use crate::proto::Millis;
use crate::store::{Counters, Export, Filter, ScopeCounters, Verification};

/// All that is stored about a key besides its record.
const COLUMNS: &str = ", expires, holder, ticket, due, state, queue,
    (SELECT since FROM @.resting WHERE id = sized.id AND state = sized.state),
    (SELECT lane FROM @.lanes WHERE id = sized.id), (SELECT turn FROM @.lanes WHERE id = sized.id),
    (SELECT true FROM @.offers WHERE NOT is_inner AND id = sized.id AND place = sized.place
        AND slot = coalesce((SELECT lane FROM @.lanes WHERE id = sized.id), sized.id)
        LIMIT 1) IS NOT NULL AS is_offered";

pub(super) struct Snapshot {
    connection: Connection,
    counters: ScopeCounters,
    next_token: i64,
    /// The items of queues that are yet to be copied, in their order, which a copy keeps.
    queued: VecDeque<Id>,
    cursor: Cursor,
}

impl Snapshot {
    pub(super) fn take(link: &Link) -> Result<Self, Fault> {
        let mut connection = link.dial()?;
        connection.begin_snapshot()?;
        // A sequence stands outside snapshots, so this is past every token in this one.
        let next = only(connection.query(Query::new("SELECT last_value + 1 FROM @.numbers"))?)?;
        Ok(Self {
            counters: upkeep::counters(&mut connection)?,
            next_token: next.try_get(0)?,
            queued: VecDeque::new(),
            cursor: Cursor::new(Filter::default()),
            connection,
        })
    }

    pub(super) fn export(mut self, now: Millis) -> Result<Export<'static>, Fault> {
        let queued = Query::new("SELECT id FROM @.keys
            WHERE state NOT IN ('completed', 'refused', 'mark') AND queue IS NOT NULL ORDER BY place")
            .weighing(schema::disk_bytes(&mut self.connection)?);
        for row in self.connection.query(queued)? {
            self.queued.push_back(row.try_get(0)?);
        }
        Ok(Export {
            now,
            gap: 0,
            next_token: self.next_token.unsigned_abs(),
            counters: std::mem::take(&mut self.counters),
            records: Box::new(std::iter::from_fn(move || {
                self.next_records().map_err(Error::from).transpose()
            })),
        })
    }

    fn next_page(&mut self) -> Result<Vec<tokio_postgres::Row>, Fault> {
        let rows = self.cursor.read(&mut self.connection, COLUMNS)?;
        if let Some(last) = rows.last() {
            self.cursor.pass(last.try_get(0)?);
        }
        Ok(rows)
    }

    fn next_records(&mut self) -> Result<Option<Vec<Vec<u8>>>, Fault> {
        let are_queued = !self.queued.is_empty();
        let rows = if are_queued {
            let ids: Vec<_> = self.queued.iter().take(PAGE_ROWS).map(Vec::as_slice).collect();
            let listed =
                page("SELECT * FROM unnest($1) WITH ORDINALITY AS listed (id, rank)", COLUMNS);
            let rows = self.connection.query(listed.bind(ids))?;
            if rows.is_empty() {
                return Err(Error::damaged("keys", "its indexes disagree").into());
            }
            self.queued.drain(..rows.len());
            rows
        } else {
            self.next_page()?
        };

        let mut records = Vec::new();
        for stored in &rows {
            let (id, row) = Row::read(stored)?;
            let is_queued = filing(stored)?.queue.is_some();
            if let Some(mut record) = row.record(&id)?.filter(|_| is_queued == are_queued) {
                if let Some(lane) = &mut record.in_lane {
                    lane.order =
                        stored.try_get::<_, Option<i64>>("turn")?.unwrap_or(0).unsigned_abs();
                }
                record.encode(records.push_mut(Vec::new()));
            }
        }
        Ok((!rows.is_empty()).then_some(records))
    }

    pub(super) fn verify(mut self, report: &mut Verification) -> Result<(), Fault> {
        let mut uncounted = std::mem::take(&mut self.counters);
        loop {
            let rows = self.next_page()?;
            if rows.is_empty() {
                break;
            }
            for stored in &rows {
                let (id, row) = Row::read(stored)?;
                let Some(record) = report.note(row.record(&id))?.flatten() else {
                    continue;
                };
                if !record.name.is_mark() {
                    uncounted.add(record.name.top_scope(), Counters::of(record.state(), -1));
                }
                let is_offered =
                    record.queue_place().is_some() && record.hold().is_none() && !row.is_behind;
                if Filing::of(&record) == filing(stored)?
                    && resting_since(&record) == stored.try_get("since")?
                    && (lane_of(&record), is_offered)
                        == (stored.try_get("lane")?, stored.try_get("is_offered")?)
                    && (0..self.next_token).contains(&row.token)
                {
                    report.records += u64::from(!record.name.is_mark());
                } else {
                    let damage = Error::damaged("keys", "a row disagrees with its record");
                    report.note::<()>(Err(damage))?;
                }
            }
        }
        let miscounted = Query::new(
            "SELECT FROM (TABLE @.cohorts UNION ALL SELECT scope, state, -1 FROM @.resting) AS parts
            GROUP BY scope, state HAVING sum(keys) <> 0
            UNION ALL SELECT FROM @.resting WHERE NOT EXISTS (SELECT FROM @.keys WHERE id = resting.id)",
        );
        let size = schema::disk_bytes(&mut self.connection)?;
        if !self.connection.query(miscounted.weighing(size))?.is_empty() {
            report.note::<()>(Err(Error::damaged(
                "keys",
                "unsettled keys are missing or uncounted",
            )))?;
        }
        if uncounted.0.values().any(|left| (left.completed, left.refused) != (0, 0)) {
            return Err(Error::damaged("keys", "settled keys are missing or uncounted").into());
        }
        Ok(())
    }
}

fn filing(row: &tokio_postgres::Row) -> Result<Filing<'_>, Fault> {
    Ok(Filing {
        expires: row.try_get("expires")?,
        holder: row.try_get("holder")?,
        ticket: row.try_get("ticket")?,
        due: row.try_get("due")?,
        state: row.try_get("state")?,
        queue: row.try_get("queue")?,
    })
}
