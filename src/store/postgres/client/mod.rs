//! A blocking PostgreSQL client that needs no runtime, and gives up on a silent network.

mod address;
mod connection;
mod fault;
mod query;
mod tls;
mod wire;

pub(crate) use address::Address;
pub(super) use connection::Connection;
pub(super) use fault::{Fault, Outcome};
pub(super) use query::{Query, only};
