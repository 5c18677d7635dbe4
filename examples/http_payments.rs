//! A payments service whose charges survive retries, double clicks and `kill -9`.
//!
//! ```text
//! cargo run --features http --example http_payments -- /tmp/payments 127.0.0.1:3000
//! curl -i 127.0.0.1:3000/v1/charges -H 'Authorization: Bearer sk_test_demo' \
//!     -H 'Idempotency-Key: order-7' -d amount=450 -d currency=eur
//! ```
//!
//! A charge takes two seconds. Repeat the request, change its amount, or kill the service in
//! mid-charge and start it again: `/tmp/payments/gateway` gets one file for each key. With
//! `amount=502`, the gateway charges and then times out. Retries get that 502 for two seconds,
//! and then the hook finds the charge.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{Response, StatusCode};
use axum::middleware::map_request;
use axum::{Extension, Form, Router, routing::post};
use onceledger::http::{IdempotencyLayer, encode_response};
use onceledger::{Ctx, Ledger, Resolution};
use serde::Deserialize;
use serde_json::json;

const GATEWAY_DELAY: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Order {
    amount: u64,
    currency: String,
}

/// Stands in for a card network: it charges at once, answers slowly, and can be asked later.
#[derive(Clone)]
struct Gateway(PathBuf);

impl Gateway {
    async fn charge(&self, reference: &str, order: &Order) -> std::io::Result<String> {
        let charge = json!({
            "id": format!("ch_{reference}"),
            "object": "charge",
            "amount": order.amount,
            "currency": order.currency,
        });
        std::fs::write(self.0.join(reference), charge.to_string())?;
        println!("gateway: charged {}", order.amount);
        tokio::time::sleep(GATEWAY_DELAY).await;
        if order.amount == 502 {
            return Err(ErrorKind::TimedOut.into());
        }
        Ok(charge.to_string())
    }

    fn find(&self, reference: &str) -> std::io::Result<Option<String>> {
        match std::fs::read_to_string(self.0.join(reference)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }
}

#[derive(Clone)]
struct Account(&'static str);

async fn authenticate(mut request: Request) -> Result<Request, StatusCode> {
    if request.headers().get(AUTHORIZATION).is_none_or(|token| token != "Bearer sk_test_demo") {
        return Err(StatusCode::UNAUTHORIZED);
    }
    request.extensions_mut().insert(Account("acct_demo"));
    Ok(request)
}

fn charged(charge: String) -> Response<String> {
    let mut response = Response::new(charge);
    response.headers_mut().insert(CONTENT_TYPE, "application/json".parse().unwrap());
    response
}

async fn create_charge(
    State(gateway): State<Gateway>,
    Extension(ctx): Extension<Ctx>,
    Form(order): Form<Order>,
) -> Result<Response<String>, (StatusCode, &'static str)> {
    if order.amount > 100_000 {
        // A final answer like any other: retries are declined without asking the gateway.
        return Err((StatusCode::PAYMENT_REQUIRED, "declined"));
    }
    // A 5xx leaves the key in doubt, so `?` is safe here.
    let charge = gateway.charge(ctx.downstream_key(), &order).await;
    Ok(charged(charge.or(Err((StatusCode::BAD_GATEWAY, "no answer")))?))
}

fn app(ledger: &Ledger, gateway: Gateway) -> Router {
    // After a timeout or a crash, the gateway knows whether the charge was made.
    let records = gateway.clone();
    let charges = ledger.scope("charges").reconcile_with(GATEWAY_DELAY, move |ctx| {
        anyhow::Ok(match records.find(ctx.downstream_key())? {
            Some(charge) => Resolution::complete(encode_response(&charged(charge))),
            None => Resolution::Retry,
        })
    });
    let idempotency = IdempotencyLayer::new(charges, |parts| {
        parts.extensions.get::<Account>().map(|account| account.0.to_owned())
    });
    Router::new()
        .route("/v1/charges", post(create_charge))
        .route_layer(idempotency.require_key())
        .layer(map_request(authenticate))
        .with_state(gateway)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let directory = arguments.next().context("usage: http_payments DIRECTORY [ADDRESS]")?;
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:3000".to_owned());

    let gateway = Gateway(Path::new(&directory).join("gateway"));
    std::fs::create_dir_all(&gateway.0)?;
    let ledger = Ledger::open_async(Path::new(&directory).join("ledger")).await?;

    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app(&ledger, gateway))
        .with_graceful_shutdown(async { drop(tokio::signal::ctrl_c().await) })
        .await?;
    // Handlers whose clients hung up outlive their connections, so the server did not wait for them.
    ledger.drain_async(Duration::from_secs(30)).await;
    Ok(())
}
