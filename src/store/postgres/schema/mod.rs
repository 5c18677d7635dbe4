//! What is stored: finds the ledger in its schema, makes it, or migrates it from format 1.
//!
//! All three happen in one transaction, so a crash leaves the schema as it was.

mod row;

use std::path::PathBuf;

use twox_hash::XxHash3_64;

pub(super) use self::row::{
    Change, Filing, Id, Refile, Row, Rows, bind_columns, bind_row, column, id_of, lane_of,
    resting_since, state_name, weight,
};
use super::client::{Connection, Fault, Query, only};
use crate::error::Error;
use crate::proto::Record;

const FORMAT: i32 = 2;
/// All that a new schema and a migrated one both get.
const ADDITIONS: &str = concat!(
    include_str!("additions.sql"),
    include_str!("filing.sql"),
    include_str!("routines.sql")
);

/// How errors name the ledger. The URL would give away too much.
pub(super) fn label(name: &str) -> PathBuf {
    format!("PostgreSQL schema \"{name}\"").into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    NoSchema,
    EmptySchema,
    Ledger,
}

/// Opens a transaction, in which nobody else can be making or migrating this ledger, and looks.
pub(super) fn find(connection: &mut Connection, name: &str) -> Result<Found, Fault> {
    let lock = XxHash3_64::oneshot(format!("onceledger {name}").as_bytes()).cast_signed();
    connection.begin(Query::new("SELECT pg_advisory_xact_lock($1)").bind(lock))?;
    let contents = Query::new(
        "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = space.oid)
        FROM pg_namespace AS space WHERE nspname = $1",
    );
    let Some(row) = connection.query(contents.bind(name))?.pop() else {
        return Ok(Found::NoSchema);
    };
    match row.try_get::<_, Vec<&str>>(0)? {
        relations if relations.is_empty() => Ok(Found::EmptySchema),
        relations if relations.contains(&"ledger") && relations.contains(&"keys_pkey") => {
            Ok(Found::Ledger)
        }
        _ => Err(Error::NotALedger(label(name)).into()),
    }
}

/// The ledger's format and id, unless a later release wrote it.
fn identify(connection: &mut Connection) -> Result<(i32, i64), Fault> {
    let row = only(connection.query(Query::new("SELECT format, id FROM @.ledger"))?)?;
    match row.try_get::<_, i32>(0)? {
        format @ 1..=FORMAT => Ok((format, row.try_get(1)?)),
        other => Err(Error::NewerFormat { version: other.cast_unsigned(), features: 0 }.into()),
    }
}

/// Checks that the schema still holds the ledger that a handle opened.
pub(super) fn expect(connection: &mut Connection, id: i64) -> Result<(), Fault> {
    if identify(connection)? != (FORMAT, id) {
        return Err(Error::damaged("ledger", "another ledger has taken its place").into());
    }
    Ok(())
}

/// Gives the id of the ledger that [`find`] found, and migrates it if need be.
pub(super) fn open(connection: &mut Connection, name: &str) -> Result<i64, Fault> {
    let (format, id) = identify(connection)?;
    if format < FORMAT {
        migrate(connection, name)?;
    }
    Ok(id)
}

/// Lays out a ledger in the transaction that [`find`] opened. Its time starts from `now`, if that
/// is given, so that no copied key's retention is cut short by a difference between two clocks.
pub(super) fn create(
    connection: &mut Connection,
    found: Found,
    id: i64,
    now: Option<i64>,
) -> Result<(), Fault> {
    // Even `IF NOT EXISTS` needs a right that the owner of a schema may lack.
    let schema = if found == Found::NoSchema { "CREATE SCHEMA @;" } else { "" };
    let script = format!(
        "{schema}
        CREATE FUNCTION @.id() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT {id} $$;
        {}{ADDITIONS}
        INSERT INTO @.ledger VALUES ({FORMAT}, @.id())",
        include_str!("base.sql"),
    );
    connection.script(&script, 0)?;
    // The moments that copying takes are no difference between clocks.
    let set_time = "UPDATE @.ledger SET skew = ($1 - @.wall()) / 1000 * 1000, closed = $1";
    now.map_or(Ok(()), |now| connection.query(Query::new(set_time).bind(now)).map(drop))
}

fn migrate(connection: &mut Connection, name: &str) -> Result<(), Fault> {
    let refuse_if_in_use = |connection: &mut Connection| {
        let live = connection.query(Query::new("SELECT FROM @.live_handles LIMIT 1"))?;
        if live.is_empty() { Ok(()) } else { Err(Fault::from(Error::OlderRelease(label(name)))) }
    };
    // The first look spares a running service the locks. The second is the one that counts.
    refuse_if_in_use(connection)?;
    // What is added must belong to the ledger's owner, even if an administrator opens it first.
    let prepare = "SELECT set_config('role', pg_get_userbyid(relowner), true)
        FROM pg_class WHERE oid = '@.keys'::regclass;
        SET LOCAL statement_timeout = 0;
        LOCK @.keys, @.receipts, @.handles, @.ledger;
        DROP INDEX @.keys_unsettled, @.keys_queued;
        DROP VIEW @.rows";
    connection.script(prepare, 0)?;
    refuse_if_in_use(connection)?;

    let script = [ADDITIONS, include_str!("migrate.sql")].concat();
    let size = disk_bytes(connection)?;
    connection.script(&script, size)?;
    connection.allow_pause(size)?;
    file_resting_keys(connection, size)
}

/// Fills the tables of `filing.sql`, which need a time that only the records have.
fn file_resting_keys(connection: &mut Connection, size: u64) -> Result<(), Fault> {
    // An unsettled record begins with its name and its times, and these bytes are enough for both.
    let declare = "DECLARE unfiled CURSOR FOR SELECT id, substr(record, 1, length(id) + 512)
        FROM @.keys WHERE state NOT IN ('completed', 'refused', 'mark') AND state <> 'in progress'";
    connection.script(declare, 0)?;
    loop {
        let rows = connection.query(Query::new("FETCH 5000 FROM unfiled").weighing(size))?;
        if rows.is_empty() {
            return Ok(());
        }
        let (mut ids, mut since) = (Vec::<&[u8]>::new(), Vec::new());
        for row in &rows {
            // A damaged record stops no migration. It stays an error for its own key.
            let record = row.try_get(1).ok().and_then(|start| Record::decode_brief(start).ok());
            ids.push(row.try_get(0)?);
            since.push(record.as_ref().and_then(resting_since).unwrap_or(0));
        }
        let refile = Query::new("SELECT @.refile($1, $2, '{}', '{}')").weighing(size);
        connection.query(refile.bind(ids).bind(since))?;
    }
}

pub(super) fn disk_bytes(connection: &mut Connection) -> Result<u64, Fault> {
    let size = Query::new(
        "SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
        WHERE relnamespace = '@'::regnamespace AND relkind = 'r'",
    );
    Ok(only(connection.query(size)?)?.try_get::<_, i64>(0)?.unsigned_abs())
}
