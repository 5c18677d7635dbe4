//! Private servers, and a network that can fail.

pub mod proxy;
pub mod server;
