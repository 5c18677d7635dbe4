//! The one place where ledgers are opened.

use onceledger::Ledger;

use crate::args::Global;
use crate::exit::Result;
use crate::output;
use crate::place::Place;

/// A command reads a few keys, or each key once, so a larger cache would only hold memory.
const CACHE_SIZE: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Doing work: makes the ledger if there is none, and keeps it swept meanwhile.
    Work,
    /// Looking and mending: makes nothing, and sweeps nothing unasked.
    Operate,
}

pub fn open(location: Place<'_>, actor: String, purpose: Purpose) -> Result<Ledger> {
    let builder = Ledger::builder()
        .actor(actor)
        .cache_size(CACHE_SIZE)
        .janitor(purpose == Purpose::Work)
        .on_error(|error| output::note(format_args!("upkeep failed: {error}")));
    location.open(builder, purpose == Purpose::Work)
}

impl Global {
    pub fn open(&self, purpose: Purpose) -> Result<Ledger> {
        open(self.location()?, self.actor(), purpose)
    }
}
