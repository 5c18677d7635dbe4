//! Workers and recovery, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod dispositions;
mod pipeline;
