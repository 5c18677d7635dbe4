//! Receipts in redb, which runs one write transaction at a time.

use std::ops::Bound;

use redb::{ReadableTable, TableDefinition, WriteTransaction};

use super::database::Database;
use super::error::DatabaseError;
use super::table::Ending;

const RECEIPTS: TableDefinition<'_, &[u8], &[u8]> = TableDefinition::new("onceledger_receipts");

/// Receipts go in the table `onceledger_receipts`.
impl Database for redb::Database {
    type Transaction<'a> = WriteTransaction;

    fn in_transaction(
        &self,
        body: impl FnOnce(&WriteTransaction) -> Ending,
    ) -> Result<(), DatabaseError> {
        let transaction = self.begin_write()?;
        match body(&transaction) {
            Ending::Commit => Ok(transaction.commit()?),
            Ending::RollBack => Ok(transaction.abort()?),
        }
    }

    fn lock_receipt(
        transaction: &WriteTransaction,
        id: &[u8],
    ) -> Result<Option<Vec<u8>>, DatabaseError> {
        Ok(transaction.open_table(RECEIPTS)?.get(id)?.map(|receipt| receipt.value().to_vec()))
    }

    fn insert_receipt(
        transaction: &WriteTransaction,
        id: &[u8],
        receipt: &[u8],
    ) -> Result<(), DatabaseError> {
        match transaction.open_table(RECEIPTS)?.insert(id, receipt)? {
            None => Ok(()),
            Some(_) => Err("the key has a receipt already".into()),
        }
    }

    fn remove_receipt(transaction: &WriteTransaction, id: &[u8]) -> Result<(), DatabaseError> {
        transaction.open_table(RECEIPTS)?.remove(id)?;
        Ok(())
    }

    fn receipt_ids(
        transaction: &WriteTransaction,
        after: &[u8],
        limit: u16,
    ) -> Result<Vec<Vec<u8>>, DatabaseError> {
        let table = transaction.open_table(RECEIPTS)?;
        let rows = table.range((Bound::Excluded(after), Bound::Unbounded))?;
        rows.take(limit.into()).map(|row| Ok(row?.0.value().to_vec())).collect()
    }
}
