//! Finds the ledger in its schema, or makes it.

use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use super::client::{Address, Connection, Outcome, Query, only};
use crate::error::Error;

const FORMAT: i32 = 1;

/// How errors name the ledger. The URL would give away too much.
pub(super) fn label(address: &Address) -> PathBuf {
    format!("PostgreSQL schema {}", address.quoted_schema()).into()
}

pub(super) enum Found {
    /// With its id.
    Ledger(i64),
    Nothing {
        has_schema: bool,
    },
}

/// Opens a transaction, in which nobody else can be making this ledger, and looks for it.
pub(super) fn find(connection: &mut Connection, address: &Address) -> Outcome<Found> {
    let name = address.schema.as_str();
    let lock = xxh3_64(format!("onceledger {name}").as_bytes()).cast_signed();
    connection.begin(Query::new("SELECT pg_advisory_xact_lock($1)").bind(lock))?;
    let contents = Query::new(
        "SELECT ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = space.oid)
        FROM pg_namespace AS space WHERE nspname = $1",
    );
    let Some(row) = connection.query(contents.bind(name))?.pop() else {
        return Ok(Found::Nothing { has_schema: false });
    };
    let relations: Vec<&str> = row.try_get(0)?;
    if relations.is_empty() {
        return Ok(Found::Nothing { has_schema: true });
    }
    if !(relations.contains(&"ledger") && relations.contains(&"keys_pkey")) {
        return Err(Error::NotALedger(label(address)).into());
    }
    identify(connection).map(Found::Ledger)
}

/// The id of the ledger, if this release can use it.
pub(super) fn identify(connection: &mut Connection) -> Outcome<i64> {
    let row = only(connection.query(Query::new("SELECT format, id FROM @.ledger"))?)?;
    match row.try_get::<_, i32>(0)? {
        FORMAT => Ok(row.try_get(1)?),
        other => Err(Error::NewerFormat { version: other.cast_unsigned(), features: 0 }.into()),
    }
}

/// Lays out a ledger in the transaction that [`find`] opened. Its time starts from `now`, if that
/// is given, so that no copied key's retention is cut short by a difference between two clocks.
pub(super) fn create(
    connection: &mut Connection,
    has_schema: bool,
    id: i64,
    now: Option<i64>,
) -> Outcome<()> {
    const CLOCK: &str = "floor(date_part('epoch', clock_timestamp()) * 1000)::bigint";
    let offset = Query::new(format!("SELECT coalesce($1 - {CLOCK}, 0)")).bind(now);
    let offset: i64 = only(connection.query(offset)?)?.try_get(0)?;
    // Even `IF NOT EXISTS` needs a right that the owner of a schema may lack.
    let schema = if has_schema { "" } else { "CREATE SCHEMA @;" };
    connection.script(&format!(
        "{schema}
        CREATE FUNCTION @.id() RETURNS bigint LANGUAGE sql IMMUTABLE AS $$ SELECT {id} $$;
        CREATE FUNCTION @.now() RETURNS bigint LANGUAGE sql AS $$ SELECT {CLOCK} + {offset} $$;
        {}
        INSERT INTO @.ledger VALUES ({FORMAT}, @.id())",
        include_str!("schema.sql"),
    ))
}
