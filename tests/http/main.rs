//! The HTTP layer, over real loopback connections.

#[path = "../support/mod.rs"]
mod support;

mod doubts;
mod fingerprints;
mod harness;
mod keys;
mod limits;
mod replays;
mod retries;
