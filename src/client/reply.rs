//! A server's answer, as the ledger stores it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A server's answer. It is the value of a call that is done, and the reason or the failure of
/// one that is refused or in doubt.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// The body.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

impl Reply {
    /// Parses the body.
    ///
    /// # Errors
    ///
    /// If it is not JSON of that shape.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }
}

/// Leaves the body out, so that results stay out of logs.
impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("status", &self.status).finish_non_exhaustive()
    }
}
