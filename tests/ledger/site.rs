//! Where the behaviour tests keep a ledger.

use onceledger::{Builder, Ledger};

use crate::support::Scratch;

pub struct Site(Scratch);

impl Site {
    pub fn new() -> Self {
        Self(Scratch::new())
    }

    /// Another handle on the same ledger. Small segments make every test cross flushes.
    pub fn open(&self, builder: Builder) -> Ledger {
        builder.segment_size(4096).open(self.0.ledger()).unwrap()
    }
}
