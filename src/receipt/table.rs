//! The table of receipts as the shared logic sees it, whether its database blocks or not.

use super::error::{DatabaseError, Error};
use crate::driver::Mode;

/// How a transaction is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Make its writes durable.
    Commit,
    /// Undo its writes.
    RollBack,
}

/// What the body of a transaction gives. After an error, the transaction rolls back.
pub(super) type Body<R> = Result<(R, Ending), Error>;

/// The table within an open transaction. [`Database`](super::Database) describes each call.
pub(super) trait Table {
    /// How to call the ledger meanwhile.
    const MODE: Mode;

    async fn lock(&mut self, id: &[u8]) -> Result<Option<Vec<u8>>, DatabaseError>;
    async fn insert(&mut self, id: &[u8], receipt: &[u8]) -> Result<(), DatabaseError>;
    async fn remove(&mut self, id: &[u8]) -> Result<(), DatabaseError>;
}

pub(super) struct Failure {
    pub error: Error,
    pub may_have_committed: bool,
}

impl Failure {
    /// Joins what a transaction's body gave, if it ran, with how ending the transaction went.
    pub(super) fn check<R>(
        body: Option<Body<R>>,
        ended: Result<(), DatabaseError>,
    ) -> Result<R, Self> {
        let may_have_committed = matches!(body, Some(Ok((_, Ending::Commit))));
        let error = match (body, ended) {
            (Some(Ok((value, _))), Ok(())) => return Ok(value),
            (Some(Err(error)), _) => error,
            (_, Err(error)) => error.into(),
            (None, Ok(())) => DatabaseError::from("it never ran the transaction").into(),
        };
        Err(Self { error, may_have_committed })
    }
}

pub(super) fn ending_of<R>(body: &Body<R>) -> Ending {
    body.as_ref().map_or(Ending::RollBack, |&(_, ending)| ending)
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}
