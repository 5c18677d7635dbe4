//! Workers and recovery, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod batches;
#[cfg(feature = "reqwest")]
mod desktop;
mod dispositions;
mod hooks;
mod inbox;
#[cfg(all(unix, feature = "nats-example"))]
mod nats;
mod pipeline;
mod receipts;
mod steps;
