//! The shop example, and the sqlx receipts that it stands on, against a real PostgreSQL server.

#![cfg(unix)]

mod receipts;
#[path = "../postgres/harness/server.rs"]
mod server;
#[path = "../../examples/shop/shop/mod.rs"]
mod shop;
mod storm;
#[path = "../support/mod.rs"]
mod support;
#[path = "../../examples/shop/world.rs"]
mod world;

fn database_url(server: &server::Server) -> String {
    let (home, port) = (server.home.display(), server.port);
    format!("postgres://ledger@localhost:{port}/postgres?host={home}")
}
