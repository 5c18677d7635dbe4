//! Reads the whole ledger as of one moment, to copy it or to check it.

use std::collections::VecDeque;

use super::client::{Connection, Outcome, Query, only};
use super::row::{Filing, Id, Row};
use super::scan::{Cursor, PAGE_ROWS, page};
use super::{PostgresStore, upkeep};
use crate::error::{Error, Result};
use crate::store::{Counters, Export, Filter, ScopeCounters, Verification};

struct Snapshot {
    connection: Connection,
    counters: ScopeCounters,
    next_token: i64,
    /// The items of queues that are yet to be copied, in their order, which a copy keeps.
    queued: VecDeque<Id>,
    cursor: Cursor,
}

impl Snapshot {
    fn take(store: &PostgresStore) -> Outcome<Self> {
        let mut connection = store.pool.dial()?;
        store.check_history(&mut connection)?;
        connection.begin_snapshot()?;
        // A sequence stands outside snapshots, so this is past every token in this one.
        let present = Query::new("SELECT last_value + 1, @.now() FROM @.numbers");
        let present = only(connection.query(present)?)?;
        store.time.hear(present.try_get(1)?);
        Ok(Self {
            counters: upkeep::counters(&mut connection)?,
            next_token: present.try_get(0)?,
            queued: VecDeque::new(),
            cursor: Cursor::new(&Filter::default()),
            connection,
        })
    }

    fn list_queued(&mut self) -> Outcome<()> {
        let queued = Query::new("SELECT id FROM @.keys WHERE queue IS NOT NULL ORDER BY place")
            .weighing(upkeep::disk_bytes(&mut self.connection)? / 16);
        for row in self.connection.query(queued)? {
            self.queued.push_back(row.try_get(0)?);
        }
        Ok(())
    }

    fn next_records(&mut self) -> Outcome<Option<Vec<Vec<u8>>>> {
        let are_queued = !self.queued.is_empty();
        let rows = if are_queued {
            let ids: Vec<_> = self.queued.iter().take(PAGE_ROWS).map(Vec::as_slice).collect();
            let listed = page("SELECT * FROM unnest($1) WITH ORDINALITY AS listed (id, rank)");
            let rows = self.connection.query(listed.bind(ids))?;
            if rows.is_empty() {
                return Err(Error::damaged("keys", "its indexes disagree").into());
            }
            self.queued.drain(..rows.len());
            rows
        } else {
            self.cursor.next(&mut self.connection)?
        };

        let mut records = Vec::new();
        for stored in &rows {
            let (id, row) = Row::read(stored)?;
            let is_queued = filing(stored)?.queue.is_some();
            if let Some(record) = row.record(&id)?.filter(|_| is_queued == are_queued) {
                record.encode(records.push_mut(Vec::new()));
            }
        }
        Ok((!rows.is_empty()).then_some(records))
    }

    fn check(mut self, report: &mut Verification) -> Outcome<()> {
        let mut uncounted = self.counters;
        loop {
            let rows = self.cursor.next(&mut self.connection)?;
            if rows.is_empty() {
                break;
            }
            for stored in &rows {
                let (id, row) = Row::read(stored)?;
                let Some(record) = report.note(row.record(&id))?.flatten() else {
                    continue;
                };
                uncounted.add(record.name.top_scope(), Counters::of(record.state(), -1));
                if Filing::of(&record) == filing(stored)?
                    && (0..self.next_token).contains(&row.token)
                {
                    report.records += 1;
                } else {
                    let damage = Error::damaged("keys", "a row disagrees with its record");
                    report.note::<()>(Err(damage))?;
                }
            }
        }
        if uncounted.0.values().any(|left| (left.completed, left.refused) != (0, 0)) {
            return Err(Error::damaged("keys", "settled keys are missing or uncounted").into());
        }
        Ok(())
    }
}

fn filing(row: &tokio_postgres::Row) -> Outcome<Filing<'_>> {
    Ok(Filing {
        expires: row.try_get("expires")?,
        holder: row.try_get("holder")?,
        ticket: row.try_get("ticket")?,
        due: row.try_get("due")?,
        state: row.try_get("state")?,
        queue: row.try_get("queue")?,
    })
}

impl PostgresStore {
    pub(super) fn freeze(&self) -> Result<Export<'_>> {
        let mut snapshot = Snapshot::take(self)?;
        snapshot.list_queued()?;
        Ok(Export {
            now: self.time.now(),
            next_token: snapshot.next_token.unsigned_abs(),
            counters: std::mem::take(&mut snapshot.counters),
            records: Box::new(std::iter::from_fn(move || {
                snapshot.next_records().map_err(Error::from).transpose()
            })),
        })
    }

    pub(super) fn check_all(&self) -> Result<Verification> {
        let mut report = Verification::default();
        let checked = Snapshot::take(self).and_then(|snapshot| snapshot.check(&mut report));
        report.note(checked.map_err(Error::from))?;
        Ok(report)
    }
}
