//! The ledger through its public API. `behaviour` holds for every store; the rest is about files.

mod behaviour;
mod clocks;
mod closing;
mod fingerprints;
mod growth;
mod janitor;
mod memory;
mod opening;
mod processes;
mod site;
#[path = "../support/mod.rs"]
mod support;
