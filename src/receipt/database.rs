//! What a database must offer to hold receipts.

/// Any error of a database.
pub type DatabaseError = Box<dyn std::error::Error + Send + Sync>;

/// How a transaction is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Make its writes durable.
    Commit,
    /// Undo its writes.
    RollBack,
}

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

/// Runs `body` in a transaction, which rolls back if it fails.
pub(super) fn attempt<D: Database, R>(
    database: &D,
    body: impl FnOnce(&D::Transaction<'_>) -> Result<(R, Ending), super::Error>,
) -> Result<R, Failure> {
    let (mut given, mut ending) = (None, Ending::RollBack);
    let ended = database.in_transaction(|transaction| {
        given = Some(body(transaction).map(|(value, wanted)| {
            ending = wanted;
            value
        }));
        ending
    });
    let fail = |error| Failure { error, may_have_committed: ending == Ending::Commit };
    match (given, ended) {
        (Some(Err(error)), _) => Err(fail(error)),
        (_, Err(error)) => Err(fail(error.into())),
        (Some(Ok(value)), Ok(())) => Ok(value),
        (None, Ok(())) => Err(fail(DatabaseError::from("it never ran the transaction").into())),
    }
}

pub(super) struct Failure {
    pub error: super::Error,
    pub may_have_committed: bool,
}

impl From<Failure> for super::Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
