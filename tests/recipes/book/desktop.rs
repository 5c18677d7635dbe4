use std::time::Duration;
use onceledger::{Ledger, Scope};

fn outbox(ledger: &Ledger) -> Scope {
    ledger
        .scope("forms")
        .retry_doubts(1500) // after a timeout, or an app closed in mid-send
        .retry_doubts_within(Duration::from_hours(8)) // the server remembers a key for a day
        .max_deliveries(1500) // while offline
        .redelivery_delay(Duration::from_secs(1), Duration::from_mins(1))
}
