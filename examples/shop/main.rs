//! A whole service that needs no operator. It takes orders over HTTP, charges them at a gateway,
//! keeps them in PostgreSQL, hears of settlements through webhooks, and sends events in order.
//!
//! Kill it whenever you like: each order is still charged once. `docs/shop.md` says how to run it.
//! `world.rs` stands in for the outside, and the other files are the part to copy.

mod shop;
mod world;

use anyhow::Context;
use tokio::net::TcpListener;

const SHOP: &str = "127.0.0.1:3000";
const WORLD: &str = "127.0.0.1:3001";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let usage = "usage: shop world | shop DATABASE_URL";
    let argument = std::env::args().nth(1).context(usage)?;
    if argument == "world" {
        let (_books, app) = world::app(&format!("http://{SHOP}"), 1);
        return Ok(axum::serve(TcpListener::bind(WORLD).await?, app).await?);
    }
    let ledger = onceledger::Ledger::open_async("shop.ledger").await?;
    let listener = TcpListener::bind(SHOP).await?;
    println!("listening on {SHOP}");
    let shutdown = async { drop(tokio::signal::ctrl_c().await) };
    shop::run(&ledger, &argument, &format!("http://{WORLD}"), listener, shutdown).await
}
