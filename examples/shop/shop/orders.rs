//! Taking an order: a charge at the gateway, and then a row in the database.

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use onceledger::http::{Mark, decode_response};
use onceledger::{Ctx, Outcome, Resolution, client};
use serde::{Deserialize, Serialize};

use super::{Failure, Shop, events};

#[derive(Serialize, Deserialize)]
pub struct Order {
    order: String,
    cents: u32,
}

#[derive(Serialize, Deserialize)]
struct Charge {
    id: String,
    order: String,
    cents: u32,
}

pub async fn create(
    State(shop): State<Shop>,
    Extension(ctx): Extension<Ctx>,
    Json(order): Json<Order>,
) -> Result<Response, Failure> {
    // A ledger that was restored from a backup may have lost this order, but its receipt has not.
    if let Resolution::Complete(receipt) = shop.orders.resolve(&ctx).await? {
        return Ok(decode_response(&receipt?).context("not a response")?.map(Into::into));
    }
    let request = shop.http.post(format!("{}/charges", shop.world)).json(&order);
    Ok(match client::send::<Failure>(&ctx, request).await? {
        Outcome::Done(reply) => record(&shop, &ctx, reply.json()?).await?,
        Outcome::Refused(_) => (StatusCode::PAYMENT_REQUIRED, "declined").into_response(),
        Outcome::NotDone(_) | Outcome::Later(..) => {
            (StatusCode::SERVICE_UNAVAILABLE, Mark::NothingHappened, "try again").into_response()
        }
        _ => (StatusCode::BAD_GATEWAY, "ask again with the same key").into_response(),
    })
}

/// All that follows a charge. Its receipt makes it happen once, whether the handler gets here, or
/// the hook, or both.
async fn record(shop: &Shop, ctx: &Ctx, charge: Charge) -> anyhow::Result<Response> {
    let insert = async |db: &mut sqlx::PgConnection| {
        sqlx::query("INSERT INTO orders VALUES ($1, $2, $3)")
            .bind(&charge.order)
            .bind(i64::from(charge.cents))
            .bind(&charge.id)
            .execute(db)
            .await?;
        events::announce(shop, &charge.order, "paid").await?;
        anyhow::Ok((StatusCode::CREATED, Json(&charge)))
    };
    shop.orders.respond(ctx, insert).await
}

/// The hook for an order that timed out, failed or was cut off by a crash.
pub async fn ask_gateway(shop: Shop, ctx: Ctx) -> anyhow::Result<Resolution> {
    let search = format!("{}/charges/{}", shop.world, ctx.downstream_key());
    let found: Option<Charge> =
        shop.http.get(search).send().await?.error_for_status()?.json().await?;
    if let Some(charge) = found {
        record(&shop, &ctx, charge).await?;
    }
    Ok(shop.orders.resolve(&ctx).await?)
}
