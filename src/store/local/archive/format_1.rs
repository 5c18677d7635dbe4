//! The one way in which the archive of format 1 differs: its `catalog` table is named `meta`.
//!
//! A migration renames it, and leaves in its place an empty table that release 0.1 cannot open.

use redb::{
    ReadOnlyTable, ReadTransaction, TableDefinition, TableError, TableHandle, TypeName, Value,
    WriteTransaction,
};

use super::backend::OrLedgerError;
use super::rows::{Bytes, Table};
use crate::error::Result;

const OLD_NAME: &str = "meta";

/// Opens a table of either format.
pub(super) fn open(
    transaction: &ReadTransaction,
    table: Table,
) -> Result<ReadOnlyTable<u64, Bytes>> {
    match transaction.open_table(table.definition()) {
        Err(TableError::TableDoesNotExist(_)) if table == Table::Meta => {
            transaction.open_table(TableDefinition::new(OLD_NAME))
        }
        opened => opened,
    }
    .ours()
}

pub(super) fn migrate(transaction: &WriteTransaction) -> Result<()> {
    let new = Table::Meta.definition();
    if !transaction.list_tables().ours()?.any(|table| table.name() == new.name()) {
        transaction.rename_table(TableDefinition::<u64, Bytes>::new(OLD_NAME), new).ours()?;
        transaction.open_table(TableDefinition::<u64, Notice>::new(OLD_NAME)).ours()?;
    }
    Ok(())
}

/// Release 0.1 calls the ledger damaged, and quotes this type's name.
#[derive(Debug)]
struct Notice;

impl Value for Notice {
    type SelfType<'a> = ();
    type AsBytes<'a> = [u8; 0];

    fn fixed_width() -> Option<usize> {
        Some(0)
    }

    fn from_bytes<'a>(_: &'a [u8])
    where
        Self: 'a,
    {
    }

    fn as_bytes<'a, 'b: 'a>((): &'a ()) -> [u8; 0] {
        []
    }

    fn type_name() -> TypeName {
        TypeName::new("NOT DAMAGED: it now has format 2, so upgrade to onceledger 0.2")
    }
}
