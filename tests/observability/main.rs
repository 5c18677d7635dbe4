//! What a ledger tells its operators: figures, histories, logs and metrics.

mod history;
mod logs;
#[cfg(feature = "metrics")]
mod meters;
mod stats;
#[path = "../support/mod.rs"]
mod support;

use onceledger::Ledger;

use crate::support::{ANY, Scratch};

/// Makes the janitor fail, by taking its file away and giving it work.
fn break_the_janitor(scratch: &Scratch, key_prefix: &str) -> Ledger {
    drop(Ledger::open(scratch.ledger()).unwrap());
    let ledger = Ledger::builder().segment_size(4096).open(scratch.ledger()).unwrap();
    std::fs::rename(scratch.ledger().join("records.redb"), scratch.join("gone")).unwrap();
    let scope = ledger.scope("broken");
    assert!((0..10_000).any(|key| scope.accept(format!("{key_prefix}{key}"), ANY).is_err()));
    ledger
}
