//! The ledger on PostgreSQL: what every store must do, and what only a network brings.
//!
//! The tests start servers of their own on loopback. `docs/postgres.md` says what to install.

#![cfg(unix)]

#[path = "../ledger/behaviour/mod.rs"]
mod behaviour;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod copying;
mod expiry;
mod harness;
mod hosts;
mod leases;
mod migration;
mod opening;
mod outages;
mod pooler;
mod queues;
#[path = "../recipes/mod.rs"]
mod recipes;
mod schema;
mod secrets;
mod services;
mod site;
#[path = "../support/mod.rs"]
mod support;
mod tls;
