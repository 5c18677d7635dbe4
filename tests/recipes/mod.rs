//! Each recipe of the manual, word for word from `book/`, against a gateway that times out after
//! charging and forgets its keys after a day.

mod desktop;
mod gateway;
#[cfg(feature = "http")]
mod http;
mod inbox;
mod payments;
mod payroll;
mod queue;

use std::time::Duration;

use onceledger::{Ledger, ManualClock};

use self::gateway::MockGateway;
use crate::site::Site;

struct Rig {
    ledger: Ledger,
    gateway: MockGateway,
    clock: ManualClock,
    _site: Site,
}

impl Rig {
    fn new() -> Self {
        let (site, clock) = (Site::new(), ManualClock::new());
        let ledger = site.open(Ledger::builder().clock(clock.clone()));
        Self { ledger, gateway: MockGateway::default(), clock, _site: site }
    }

    fn wait(&self, span: Duration) {
        self.clock.advance(span);
        self.gateway.advance(span);
    }
}
