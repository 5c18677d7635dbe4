//! What checking or salvaging a ledger found.

use crate::error::{Damage, Error, Result};
use crate::proto::Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::damaged("records", "a record passes its checksum but does not decode")
    }
}

/// What [`Ledger::salvage`](crate::Ledger::salvage) recovered.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "keys that were lost look new in the copy"]
pub struct Salvage {
    /// How many keys the new ledger holds.
    pub keys: u64,
    /// What could not be read. If this is empty, nothing was lost.
    pub losses: Vec<Damage>,
}

/// What [`Ledger::verify`](crate::Ledger::verify) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "a damaged ledger is reported here, not as an error"]
pub struct Verification {
    /// How many stored records passed their checks.
    pub records: u64,
    /// What is damaged; at most the first hundred findings.
    pub damage: Vec<Damage>,
}

impl Verification {
    /// Whether nothing is damaged.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }

    /// Records damage, and passes every other error on.
    pub(crate) fn note<T>(&mut self, checked: Result<T>) -> Result<Option<T>> {
        match checked {
            Err(Error::Damaged(damage)) => {
                if self.damage.len() < 100 && !self.damage.contains(&damage) {
                    self.damage.push(damage);
                }
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}
