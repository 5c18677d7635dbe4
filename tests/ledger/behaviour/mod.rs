//! What every store must do.

mod asynchronous;
mod batches;
mod deadlines;
mod downstream;
mod failures;
mod keeping;
mod lanes;
mod listing;
mod model;
mod races;
mod results;
mod retention;
mod serving;
mod states;

use onceledger::{Ledger, ManualClock, Scope};

use crate::site::Site;

/// A new ledger on a manual clock, and a scope in it.
struct Rig {
    scope: Scope,
    ledger: Ledger,
    clock: ManualClock,
    site: Site,
}

impl Rig {
    fn new() -> Self {
        let (site, clock) = (Site::new(), ManualClock::new());
        let ledger = site.open(Ledger::builder().clock(clock.clone()).janitor(false));
        Self { scope: ledger.scope("charges"), ledger, clock, site }
    }

    /// The same scope, through another handle.
    fn peer(&self) -> Scope {
        self.site.open(Ledger::builder().clock(self.clock.clone()).janitor(false)).scope("charges")
    }
}
