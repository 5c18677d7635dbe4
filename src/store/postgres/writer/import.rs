//! Makes a ledger from an export, in one transaction, so that it is there whole or not at all.

use super::calls::Write;
use crate::error::{Error, Result};
use crate::proto::Record;
use crate::store::postgres::client::{Pool, Query};
use crate::store::postgres::schema::{self, Found, Refile, Row, column, id_of};
use crate::store::{Counters, Export, Options};

/// Gives the number of keys. The export is taken last, so that its time is fresh.
pub(crate) fn import<'a>(
    url: &str,
    options: &Options,
    export: impl FnOnce() -> Result<Export<'a>>,
) -> Result<u64> {
    let pool = Pool::new(url, options.busy_timeout)?;
    let mut connection = pool.dial()?;
    let found = schema::find(&mut connection, pool.schema())?;
    if found == Found::Ledger {
        return Err(Error::NotEmpty(schema::label(pool.schema())));
    }
    // The source may be slow, and nobody can be waiting for keys that they cannot see.
    connection.allow_pause(u64::MAX)?;
    let Export { now, next_token, mut counters, records, .. } = export()?;
    let [owner, ledger_id] = [(); 2].map(|()| options.entropy.draw().cast_signed());
    schema::create(&mut connection, found, ledger_id, Some(column(now)))?;
    let first = Query::new("SELECT setval('@.numbers', $1, false)");
    connection.query(first.bind(column(next_token.max(1))))?;

    // Keys are counted as they are stored.
    counters.0.values_mut().for_each(|sum| (sum.completed, sum.refused) = (0, 0));
    let mut keys = 0;
    for page in records {
        let mut rows = Vec::new();
        for body in &page? {
            let record = Record::decode(body)?;
            if record.expires() > now {
                if !record.name.is_mark() {
                    counters.add(record.name.top_scope(), Counters::of(record.state(), 1));
                    keys += 1;
                }
                // Queues keep the order that their items come in.
                let place = !column(rows.len() as u64);
                let refile = record
                    .in_lane
                    .map_or(Refile::of(&record), |lane| Refile::Copied(column(lane.order)));
                let (id, mut row) = (id_of(record.name), Row::of(record, place));
                row.refile = refile;
                rows.push((id, row));
            }
        }
        let changes: Vec<_> = rows.iter().map(|(id, row)| (id.as_slice(), row)).collect();
        let write = Write {
            version: 1,
            draws: rows.len(),
            changes: &changes,
            refiled: &changes,
            ..Write::default()
        };
        connection.query(write.query(ledger_id, &connection))?;
    }
    let last = Write { commit: Some((owner, 0, &counters)), ..Write::default() };
    connection.commit(Some(last.query(ledger_id, &connection)))?;
    Ok(keys)
}
