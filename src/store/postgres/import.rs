//! Makes a ledger from an export, in one transaction, so that it is there whole or not at all.

use super::Options;
use super::calls::Put;
use super::client::{Address, Outcome, Query};
use super::pool::Pool;
use super::row::{Row, id_of};
use super::schema::{self, Found};
use super::time::column;
use crate::error::{Error, Result};
use crate::proto::Record;
use crate::store::{Counters, Export};

/// Gives the number of keys. The export is taken last, so that its time is fresh.
pub(crate) fn import<'a>(
    address: Address,
    options: &Options,
    export: impl FnOnce() -> Result<Export<'a>>,
) -> Result<u64> {
    Ok(fill(&Pool::new(address, options.busy_timeout), options, export)?)
}

fn fill<'a>(
    pool: &Pool,
    options: &Options,
    export: impl FnOnce() -> Result<Export<'a>>,
) -> Outcome<u64> {
    let mut connection = pool.dial()?;
    let Found::Nothing { has_schema } = schema::find(&mut connection, &pool.address)? else {
        return Err(Error::NotEmpty(schema::label(&pool.address)).into());
    };
    // The source may be slow, and nobody can be waiting for keys that they cannot see.
    connection.allow_pause(u64::MAX)?;
    let Export { now, next_token, mut counters, records } = export()?;
    schema::create(&mut connection, has_schema, options.ledger_id, Some(column(now)))?;
    let first = Query::new("SELECT setval('@.numbers', $1, false)");
    connection.query(first.bind(column(next_token.max(1))))?;

    // Keys are counted as they are stored.
    counters.0.values_mut().for_each(|sum| (sum.completed, sum.refused) = (0, 0));
    let mut keys = 0;
    for page in records {
        let mut rows = Vec::new();
        for body in &page? {
            let record = Record::decode(body).map_err(Error::from)?;
            if record.expires() > now {
                counters.add(record.name.top_scope(), Counters::of(record.state(), 1));
                keys += u64::from(!record.name.is_mark());
                // Queues keep the order that their items come in.
                let place = !column(rows.len() as u64);
                rows.push((id_of(record.name), Row::of(record, place, false)));
            }
        }
        let changes: Vec<_> = rows.iter().map(|(id, row)| (id.as_slice(), row)).collect();
        let put = Put { version: 1, draws: rows.len(), changes: &changes, ..Put::default() };
        connection.query(put.query(options.ledger_id, &connection))?;
    }
    let last = Put { receipt: Some((options.owner, 0, &counters)), ..Put::default() };
    connection.commit(Some(last.query(options.ledger_id, &connection)))?;
    Ok(keys)
}
