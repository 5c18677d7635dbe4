//! Workers and recovery, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod dispositions;
mod hooks;
mod inbox;
mod pipeline;
mod steps;
