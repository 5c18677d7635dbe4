//! Why receipts fail.

/// Any error of a database.
pub type DatabaseError = Box<dyn std::error::Error + Send + Sync>;

/// Why a receipt could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Your database failed.
    #[error("the database that holds the receipts failed: {0}")]
    Database(#[from] DatabaseError),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] crate::Error),
    /// The attempt had lost its key, or passed its deadline, before its transaction began. The
    /// work did not run.
    #[error("the attempt no longer holds its key, so its work did not run")]
    NotHolder,
    /// A receipt is damaged, or a later release wrote it. The work did not run.
    #[error("a receipt cannot be read: it is damaged, or needs a newer onceledger")]
    Unreadable,
    /// The ledger has lost the key, and its receipt is that of a different request. The work did
    /// not run.
    #[error("the key was first used for a different request, as its receipt shows")]
    OtherRequest,
    /// The attempt belongs to a scope that these receipts do not cover. The work did not run.
    #[error("the attempt's scope is not the one that the receipts were made for, nor inside it")]
    OtherScope,
}
