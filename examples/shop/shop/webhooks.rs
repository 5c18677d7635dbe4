//! The inbox: the gateway says that a charge has settled.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use onceledger::{Ctx, Fingerprint, Outcome, Payload, Request};
use serde::Deserialize;

use super::{Failure, Shop, events};

#[derive(Deserialize)]
pub struct Settlement {
    id: String,
    order: String,
}

/// Records the event and answers at once. Its id alone decides what is a duplicate.
pub async fn receive(
    State(shop): State<Shop>,
    headers: HeaderMap,
    Json(event): Json<Settlement>,
) -> Result<StatusCode, Failure> {
    // Check your gateway's real signature here, or a forgery could use up an event's id.
    if headers.get("signature").is_none_or(|signature| signature != "demo") {
        return Ok(StatusCode::FORBIDDEN);
    }
    let request = Request::new(Fingerprint::NONE, Payload::encode(&event.order)?);
    shop.webhooks.scope().accept_async(&event.id, request).await?;
    Ok(StatusCode::OK)
}

pub async fn serve(shop: &Shop) -> anyhow::Result<()> {
    let (inbox, shop) = (shop.webhooks.scope(), shop.clone());
    Ok(inbox.serve_async(tokio::spawn, 4, move |ctx| settle(shop.clone(), ctx)).await?)
}

/// An error rolls the transaction back, so the event is simply taken again later.
async fn settle(shop: Shop, ctx: Ctx) -> anyhow::Result<Outcome<(), anyhow::Error>> {
    let update = async |db: &mut sqlx::PgConnection| {
        let order: String = ctx.input()?;
        let update = sqlx::query("UPDATE orders SET settled = true WHERE id = $1").bind(&order);
        anyhow::ensure!(
            update.execute(db).await?.rows_affected() > 0,
            "the order is not recorded yet"
        );
        events::announce(&shop, &order, "settled").await?;
        Ok(Outcome::Done(()))
    };
    shop.webhooks.transact(&ctx, update).await
}
