use std::time::Duration;
use onceledger::{Ledger, http::IdempotencyLayer};

fn webhook_layer(ledger: &Ledger) -> IdempotencyLayer {
    // A resend may run a failed handler again, because the handler sends the downstream key to a
    // gateway that remembers it for a day. After eight hours, the event stays a listed doubt.
    let events = ledger.scope("webhooks").retry_doubts(25).retry_doubts_within(Duration::from_hours(8));
    IdempotencyLayer::webhook(events, |_parts, body| {
        let event: serde_json::Value = serde_json::from_slice(body).ok()?;
        Some(event["id"].as_str()?.to_owned())
    })
}
