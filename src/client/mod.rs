//! The calling side: sending a request through reqwest under a downstream key. Needs the feature
//! `reqwest`.
//!
//! ```no_run
//! use onceledger::{Fingerprint, Ledger, client};
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let http = reqwest::Client::builder().timeout(std::time::Duration::from_secs(30));
//! let http = http.redirect(reqwest::redirect::Policy::none()).build()?;
//! let charges = Ledger::open_async("shop.ledger").await?.scope("charges").retry_doubts(5);
//! let ran = charges.run_async("order-7", Fingerprint::of(&450)?, async |ctx| {
//!     let request = http.post("http://127.0.0.1:3000/v1/charges").body("amount=450");
//!     client::send::<anyhow::Error>(&ctx, request).await
//! });
//! let charge: serde_json::Value = ran.await?.value.json()?;
//! # Ok(()) }
//! ```

mod body;
mod reply;
mod verdict;

use reqwest::header::HeaderValue;
use reqwest::{RequestBuilder, Response};

pub use self::reply::Reply;
use self::verdict::Verdict;
use crate::{Ctx, Outcome, Payload};

/// Sends `request` with the attempt's [downstream key](Ctx::downstream_key) as its
/// `Idempotency-Key`, unless it has one, and says what happened. Return that from the work.
///
/// | what happened | outcome |
/// |---|---|
/// | 2xx | done |
/// | the request never left, or 401 or 407 | not done |
/// | 409, or `Retry-After` on a 4xx or a 503 | not done, until later |
/// | any other 4xx but 408 and 429 | refused |
/// | a timeout, a 5xx, a redirect, or anything else | in doubt |
///
/// It also follows the problems of this crate's own HTTP layer, and
/// Stripe's `Stripe-Should-Retry` and `idempotency_error`. That layer's 410 for a response that it
/// could not keep counts as done, so check a reply's status before you parse it.
///
/// Give the client a timeout, since reqwest has none by default. Have it follow no redirects, since
/// it does not tell of one that leads back to the same URL.
///
/// # Errors
///
/// The request may have arrived, but there is no whole answer.
pub async fn send<E: From<reqwest::Error>>(
    ctx: &Ctx,
    request: RequestBuilder,
) -> Result<Outcome<Reply, E>, E> {
    let (client, request) = request.build_split();
    let mut request = match request {
        Ok(request) => request,
        Err(error) => return Ok(Outcome::not_done(error.into())),
    };
    if let Ok(key) = HeaderValue::from_str(ctx.downstream_key()) {
        request.headers_mut().entry("idempotency-key").or_insert(key);
    }
    let (mut url, departure) = (request.url().clone(), body::watch(&mut request));
    let mut response = match client.execute(request).await {
        Ok(response) => response,
        Err(error) => {
            return if departure.never_left() {
                Ok(Outcome::not_done(error.into()))
            } else {
                Err(error.into())
            };
        }
    };
    let Some(body) = read(&mut response, ctx.scope().ledger().max_payload()).await? else {
        return Ok(Outcome::failed(Payload::unavailable()));
    };
    let reply = Reply { status: response.status().as_u16(), body };
    // After a redirect the answer is to another request, and may be a page to log in on.
    url.set_fragment(None);
    let mut answered = response.url().clone();
    answered.set_fragment(None);
    let verdict = if answered == url {
        Verdict::of(&reply, response.headers(), ctx.terms().is_retry)
    } else {
        Verdict::Unknown
    };
    Ok(match (verdict, response.error_for_status()) {
        (Verdict::Done, _) => Outcome::Done(reply),
        (Verdict::Refused, _) => Outcome::refused(&reply),
        (Verdict::NotDone(None), Err(error)) => Outcome::not_done(error.into()),
        (Verdict::NotDone(Some(delay)), Err(error)) => Outcome::later(delay, error.into()),
        _ => Outcome::failed(&reply),
    })
}

/// `None` if the body is over `limit`.
async fn read(response: &mut Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
