//! The service's parts, and how they start and stop.

mod events;
mod orders;
mod webhooks;

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use onceledger::http::IdempotencyLayer;
use onceledger::receipt::PgReceipts;
use onceledger::{Ledger, Scope};
use sqlx::PgPool;
use tokio::net::TcpListener;

/// Short, for the demonstration. A real gateway needs tens of seconds.
const TIMEOUT: Duration = Duration::from_secs(1);
const DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];
/// With those delays, an item outlasts more than a day of trouble.
const ATTEMPTS: u32 = 50_000;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS orders (
    id text NOT NULL, cents bigint NOT NULL, charge text NOT NULL, settled bool NOT NULL DEFAULT false
); CREATE INDEX IF NOT EXISTS orders_by_id ON orders (id)";

#[derive(Clone)]
struct Shop {
    orders: PgReceipts,
    webhooks: PgReceipts,
    events: Scope,
    http: reqwest::Client,
    world: String,
}

pub async fn run(
    ledger: &Ledger,
    database_url: &str,
    world: &str,
    listener: TcpListener,
    shutdown: impl Future<Output = ()> + Send + 'static,
) -> anyhow::Result<()> {
    let pool = PgPool::connect(database_url).await?;
    sqlx::raw_sql(SCHEMA).execute(&pool).await?;
    let queue =
        |name| ledger.scope(name).redelivery_delay(DELAYS[0], DELAYS[1]).max_deliveries(ATTEMPTS);
    let shop = Shop {
        orders: PgReceipts::new(&ledger.scope("orders"), pool.clone()).await?,
        webhooks: PgReceipts::new(&queue("webhooks"), pool).await?,
        // Resending is safe while the subscriber remembers the key, which it does for a day.
        events: queue("events").retry_doubts(ATTEMPTS).retry_doubts_within(Duration::from_hours(8)),
        http: reqwest::Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .build()?,
        world: world.to_owned(),
    };

    // "No such charge" proves nothing until the request can no longer be on its way.
    let asked = shop.clone();
    let hook = move |ctx| orders::ask_gateway(asked.clone(), ctx);
    let orders = shop.orders.scope().reconcile_with_async(2 * TIMEOUT, hook);
    // Passes resolve the orders whose clients never come back.
    tokio::spawn(orders.clone().reconcile_until_drained(2 * TIMEOUT));

    // With customers who log in, use `IdempotencyLayer::new`, which keeps their keys apart.
    let idempotency = IdempotencyLayer::single_tenant(orders).require_key();
    let app = Router::new()
        .route("/orders", post(orders::create).layer(idempotency))
        .route("/webhooks", post(webhooks::receive))
        .with_state(shop.clone());
    let server = async {
        axum::serve(listener, app).with_graceful_shutdown(shutdown).await?;
        ledger.drain_async(10 * TIMEOUT).await;
        anyhow::Ok(())
    };
    tokio::try_join!(server, webhooks::serve(&shop), events::serve(&shop))?;
    Ok(())
}

/// Lets a handler fail through `?`. The 500 leaves an order's key in doubt, for the hook.
struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        eprintln!("a request failed: {}", self.0);
        (StatusCode::INTERNAL_SERVER_ERROR, "ask again with the same key").into_response()
    }
}
