use std::time::Duration;
use onceledger::{Ledger, Outcome, Request, Resolution, Scope};

enum Reply { Charged(String), Declined(String), CouldNotConnect }

trait Gateway: Clone + Send + Sync + 'static {
    /// Sends `key` as the idempotency key, and as the charge's reference.
    fn charge(&self, key: &str, cents: u64) -> anyhow::Result<Reply>;
    /// Searches the gateway's books, which outlast its memory of idempotency keys.
    fn find_charge(&self, reference: &str) -> anyhow::Result<Option<String>>;
}

fn charges(ledger: &Ledger, gateway: &impl Gateway) -> Scope {
    let gateway = gateway.clone();
    // "Not found" proves nothing while the first request may still be on its way.
    ledger.scope("charges").reconcile_with(Duration::from_mins(5), move |ctx| {
        anyhow::Ok(match gateway.find_charge(ctx.downstream_key())? {
            Some(receipt) => Resolution::complete(&receipt),
            None => Resolution::Retry,
        })
    })
}

fn pay(charges: &Scope, gateway: &impl Gateway, account: &str, key: &str, order: (u64, u64))
    -> anyhow::Result<String>
{
    // With the order's id in the request, two orders of one amount never share a downstream key.
    let (_id, cents) = order;
    let ran = charges.scope(account).run(key, Request::stored(&order)?, |ctx| {
        // A timeout leaves through `?`, and puts the key in doubt.
        anyhow::Ok(match gateway.charge(ctx.downstream_key(), cents)? {
            Reply::Charged(receipt) => Outcome::Done(receipt),
            Reply::Declined(why) => Outcome::refused(&why),
            Reply::CouldNotConnect => Outcome::not_done(anyhow::anyhow!("gateway unreachable")),
        })
    })?;
    Ok(ran.value)
}
