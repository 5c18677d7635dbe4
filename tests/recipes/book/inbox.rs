use std::time::Duration;
use onceledger::{Ctx, Error, Fingerprint, Ledger, Outcome, Payload, Request, Scope};

fn events(ledger: &Ledger) -> Scope {
    // The handler sends the downstream key to a gateway that remembers it for a day.
    ledger.scope("events").retry_doubts(25).retry_doubts_within(Duration::from_hours(8))
}

/// Gives the HTTP status. After an error, answer 503 and the sender will try again.
fn receive(events: &Scope, event_id: &str, body: &[u8]) -> onceledger::Result<u16> {
    // Senders may change an event's envelope between deliveries, so its id alone decides.
    events.accept(event_id, Request::new(Fingerprint::NONE, Payload::raw(body)))?;
    Ok(200)
}

/// Returns when the ledger is drained.
fn work(events: &Scope, handle: impl Fn(&Ctx, &[u8]) -> anyhow::Result<()> + Sync)
    -> onceledger::Result<()>
{
    events.serve(8, |ctx| {
        let handled = handle(&ctx, ctx.request().ok_or(Error::NoRequest)?.bytes()?);
        handled.inspect_err(|error| eprintln!("an event failed: {error}")).map(Outcome::Done)
    })
}
