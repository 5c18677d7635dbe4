//! A blocking PostgreSQL client that gives up on a silent network. A [`Pool`] owns all its state.

mod address;
mod connection;
mod fault;
mod pool;
mod query;
mod reactor;
mod tls;
mod url;

pub(super) use connection::Connection;
pub(super) use fault::Fault;
pub(super) use pool::Pool;
pub(super) use query::{Query, only};
