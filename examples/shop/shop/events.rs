//! The outbox: each order's events reach a subscriber in the order that they happened.

use onceledger::{Ctx, Outcome, Request, client};
use serde_json::{Value, json};

use super::Shop;

/// Call it before committing what the event is about, so that no crash can lose the event. The
/// transaction is repeated until it commits, and announcing again changes nothing.
pub async fn announce(shop: &Shop, order: &str, kind: &str) -> onceledger::Result<()> {
    let event = Request::stored(&json!({ "order": order, "kind": kind }))?;
    shop.events.accept_async(format!("{order} {kind}"), event.in_lane(order)).await.map(drop)
}

pub async fn serve(shop: &Shop) -> anyhow::Result<()> {
    let (outbox, shop) = (&shop.events, shop.clone());
    Ok(outbox.serve_async(tokio::spawn, 32, move |ctx| send(shop.clone(), ctx)).await?)
}

async fn send(shop: Shop, ctx: Ctx) -> anyhow::Result<Outcome<client::Reply, anyhow::Error>> {
    let request = shop.http.post(format!("{}/events", shop.world)).json(&ctx.input::<Value>()?);
    Ok(match client::send::<anyhow::Error>(&ctx, request).await? {
        // A 404 during the subscriber's deploy must not drop the event, and let the next overtake it.
        Outcome::Refused(reply) => Outcome::failed(reply),
        outcome => outcome,
    })
}
