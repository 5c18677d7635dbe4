//! A seeded simulation: several processes share a ledger on a machine that crashes and fails,
//! and every answer is checked against a model of the contract.
//!
//! It runs the real store, redb and group commit on one thread. Processes interleave by running
//! inside each other's calls to the disk.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::missing_panics_doc)]

mod client;
mod coverage;
mod dice;
pub mod fuzz;
mod model;
mod oracle;
#[cfg(test)]
mod tests;
mod time;
#[cfg(test)]
mod traps;
mod world;

pub use self::coverage::Coverage;

/// Runs the simulation of one seed. It panics if a promise is broken.
pub fn run(seed: u64) -> Coverage {
    world::World::run(dice::Dice::seeded(seed), 250)
}
