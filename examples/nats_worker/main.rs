//! Workers on NATS JetStream. Each order becomes one row in SQLite, however often it is published
//! or delivered, and whenever a worker dies.
//!
//! ```sh
//! nats-server --jetstream --addr 127.0.0.1 &
//! alias orders='cargo run --features nats-example --example nats_worker --'
//! orders publish 127.0.0.1:4222 1000
//! orders work 127.0.0.1:4222 shop    # as many at once as you like; stop them any way you like
//! sqlite3 shop/shop.db 'SELECT count(*), count(DISTINCT id) FROM orders'
//! ```

mod broker;
mod consume;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [verb, server, count] if verb == "publish" => {
            broker::Broker::connect(server).await?.publish(0..count.parse()?).await
        }
        [verb, server, directory] if verb == "work" => {
            consume::consume(server, directory.as_ref(), consume::shutdown_signal()?).await
        }
        _ => anyhow::bail!("usage: nats_worker publish SERVER COUNT | work SERVER DIRECTORY"),
    }
}
