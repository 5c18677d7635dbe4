//! The HTTP layer, over real loopback connections.

#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "reqwest")]
mod calling;
mod corrections;
mod doubts;
mod fingerprints;
mod harness;
mod keys;
mod limits;
mod nesting;
mod replays;
mod retries;
