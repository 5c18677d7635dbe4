//! What a database must offer to hold receipts.

use super::error::{DatabaseError, Error};
use super::prune::{Absent, PAGE, Prunable, remove_spent};
use super::table::{Body, Ending, Failure, Table, ending_of};
use crate::driver::{Mode, block_on};

/// A transactional database with a table of receipts, in which both ids and receipts are bytes.
pub trait Database: Send + Sync + 'static {
    /// What the work writes through.
    type Transaction<'a>;

    /// Begins a write transaction, calls `body`, and ends the transaction as that says. If `body`
    /// panics, the transaction rolls back. A commit must survive power loss once this returns.
    ///
    /// # Errors
    ///
    /// If it cannot begin or end the transaction.
    fn in_transaction(
        &self,
        body: impl FnOnce(&Self::Transaction<'_>) -> Ending,
    ) -> Result<(), DatabaseError>;

    /// Locks `id` until the transaction ends, whether or not it has a receipt, and then gives the
    /// latest that was committed. Where write transactions run one at a time, that is a plain read.
    ///
    /// # Errors
    ///
    /// The database's.
    fn lock_receipt(
        transaction: &Self::Transaction<'_>,
        id: &[u8],
    ) -> Result<Option<Vec<u8>>, DatabaseError>;

    /// Adds a receipt.
    ///
    /// # Errors
    ///
    /// If `id` has one already, and the database's.
    fn insert_receipt(
        transaction: &Self::Transaction<'_>,
        id: &[u8],
        receipt: &[u8],
    ) -> Result<(), DatabaseError>;

    /// Removes a receipt, if there is one.
    ///
    /// # Errors
    ///
    /// The database's.
    fn remove_receipt(transaction: &Self::Transaction<'_>, id: &[u8]) -> Result<(), DatabaseError>;

    /// The first `limit` ids that sort after `after`, bytewise and in that order.
    ///
    /// # Errors
    ///
    /// The database's.
    fn receipt_ids(
        transaction: &Self::Transaction<'_>,
        after: &[u8],
        limit: u16,
    ) -> Result<Vec<Vec<u8>>, DatabaseError>;
}

pub(super) struct Open<'a, 't, D: Database>(pub &'a D::Transaction<'t>);

#[expect(clippy::unused_async_trait_impl, reason = "the trait serves async databases too")]
impl<D: Database> Table for Open<'_, '_, D> {
    const MODE: Mode = Mode::Blocking;

    async fn lock(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>, DatabaseError> {
        D::lock_receipt(self.0, id)
    }

    async fn insert(&mut self, id: &[u8], receipt: &[u8]) -> Result<(), DatabaseError> {
        D::insert_receipt(self.0, id, receipt)
    }

    async fn remove(&mut self, id: &[u8]) -> Result<(), DatabaseError> {
        D::remove_receipt(self.0, id)
    }
}

pub(super) fn attempt<D: Database, R>(
    database: &D,
    body: impl FnOnce(&mut Open<'_, '_, D>) -> Body<R>,
) -> Result<R, Failure> {
    let mut given = None;
    let ended = database
        .in_transaction(|transaction| ending_of(given.insert(body(&mut Open(transaction)))));
    Failure::check(given, ended)
}

pub(super) struct Blocking<'a, D>(pub &'a D);

#[expect(clippy::unused_async_trait_impl, reason = "the trait serves async databases too")]
impl<D: Database> Prunable for Blocking<'_, D> {
    const MODE: Mode = Mode::Blocking;

    async fn ids(&self, after: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        Ok(attempt(self.0, |table| Ok((D::receipt_ids(table.0, after, PAGE)?, Ending::RollBack)))?)
    }

    async fn remove_spent(&self, absent: &[Absent]) -> Result<u64, Error> {
        Ok(attempt(self.0, |table| block_on(remove_spent(table, absent)))?)
    }
}
