//! The `onceledger` binary, as its users run it. The commands that it wraps are `sh` scripts.

#![cfg(unix)]

mod clocks;
mod each;
mod failures;
mod kills;
mod looking;
mod mending;
mod novelty;
mod reconcile;
mod run;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
mod usage;
