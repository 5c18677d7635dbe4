//! Deciding whether a request's handler runs.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;

use super::buffer::{self, Buffer, End};
use super::key::{self, KeySource};
use super::layer::Options;
use super::{Mark, Problem, encoding, fingerprint, message};
use crate::driver::Mode;
use crate::{Attempt, Claim, Ctx, Fingerprint, Payload, Scope};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// Fingerprinting a larger body would hold up the runtime's other tasks.
const MAX_INLINE_BODY: usize = 64 << 10;

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Inspected {
    Unkeyed(Request),
    /// A layer further out holds this very key.
    Held(Request),
    Keyed(Keyed),
}

/// A request that has been read whole, and is ready to claim its key.
pub(super) struct Keyed {
    parts: Parts,
    buffer: Buffer,
    scope: Scope,
    key: String,
    request: crate::Request,
}

pub(super) enum Decision {
    Run(Attempt, Request),
    Replay(Response),
}

impl Keyed {
    /// Cancelling this, or dropping the claim before [`Options::decide`], leaves the key as it was.
    pub(super) async fn claim(&mut self, wait: Duration) -> Result<Claim, Problem> {
        if !wait.is_zero() {
            self.scope = self.scope.wait_for_duplicates(wait);
        }
        let claim = self.scope.claim_in(Mode::Async, self.key.as_bytes(), self.request.clone());
        claim.await.map_err(|error| {
            tracing::warn!(%error, "a request was refused, since its key could not be claimed");
            Problem::LedgerUnavailable
        })
    }
}

impl Options {
    /// Whether the head alone shows that the request is none of this layer's business.
    pub(super) fn ignores(&self, request: &Request) -> bool {
        let has_no_key = match &self.key_source {
            KeySource::Header(name) => !request.headers().contains_key(name),
            KeySource::Closure(_) => false,
        };
        !self.methods.contains(request.method()) || (has_no_key && !self.requires_key)
    }

    pub(super) async fn inspect(self: &Arc<Self>, request: Request) -> Result<Inspected, Problem> {
        let (parts, body) = request.into_parts();
        let mut buffer = Buffer::new(body, self.max_request_body);
        let key = match &self.key_source {
            KeySource::Header(name) => key::from_header(&parts.headers, name)?,
            KeySource::Closure(find) => {
                find(&parts, &read(&mut buffer).await?).map(key::checked).transpose()?
            }
        };
        let key = match key {
            Some(key) => key,
            None if self.requires_key => return Err(Problem::KeyMissing),
            None => return Ok(Inspected::Unkeyed(Request::from_parts(parts, buffer.into_body()))),
        };
        let scope = self.scope_for(&parts)?;
        if is_held_further_out(&parts, &scope, &key) {
            return Ok(Inspected::Held(Request::from_parts(parts, buffer.into_body())));
        }

        let body = read(&mut buffer).await?;
        let fingerprint = self.fingerprint(&parts, &body).await?;
        let request = self.ledger_request(fingerprint, &parts, &body)?.leaving_doubts();
        Ok(Inspected::Keyed(Keyed { parts, buffer, scope, key, request }))
    }

    pub(super) async fn decide(&self, keyed: Keyed, claim: Claim) -> Result<Decision, Problem> {
        let Keyed { parts, buffer, .. } = keyed;
        let (stored, if_missing) = match claim.delivered() {
            Claim::Granted(attempt) => {
                let mut request = Request::from_parts(parts, buffer.into_body());
                encoding::narrow_to_gzip(request.headers_mut());
                request.extensions_mut().insert(attempt.ctx());
                return Ok(Decision::Run(attempt, request));
            }
            Claim::Completed(stored) => {
                (message::value_as_response(stored.into_payload()), Problem::ResponseUnavailable)
            }
            Claim::Refused(stored) => (stored.into_payload(), Problem::RequestRefused),
            Claim::InDoubt(doubt) => {
                (doubt.failure().cloned().ok_or(Problem::InDoubt)?, Problem::InDoubt)
            }
            Claim::InProgress(_) => return Err(Problem::InProgress),
            Claim::Mismatch(_) => return Err(Problem::KeyReused),
        };
        let mut response = self.replay(stored, &parts.headers).await.ok_or(if_missing)?;
        if if_missing == Problem::InDoubt {
            response.extensions_mut().insert(Mark::OutcomeUnknown);
        }
        Ok(Decision::Replay(response))
    }

    fn scope_for(&self, parts: &Parts) -> Result<Scope, Problem> {
        let Some(identify) = &self.identify else {
            return Ok(self.scope.clone());
        };
        let caller = identify(parts).filter(|caller| !caller.is_empty());
        Ok(self.scope_of(&caller.ok_or(Problem::CallerUnknown)?))
    }

    async fn fingerprint(
        self: &Arc<Self>,
        parts: &Parts,
        body: &Bytes,
    ) -> Result<Fingerprint, Problem> {
        if self.is_webhook {
            return Ok(Fingerprint::ANY);
        }
        if body.len() <= MAX_INLINE_BODY {
            return Ok(fingerprint::of_request(parts, body, &self.ignored_fields));
        }
        let (parts, body, options) = (parts.clone(), body.clone(), self.clone());
        let work = move || fingerprint::of_request(&parts, &body, &options.ignored_fields);
        // It fails only as the runtime shuts down.
        tokio::task::spawn_blocking(work).await.map_err(|_| Problem::LedgerUnavailable)
    }

    fn ledger_request(
        &self,
        fingerprint: Fingerprint,
        parts: &Parts,
        body: &[u8],
    ) -> Result<crate::Request, Problem> {
        if !self.stores_requests {
            return Ok(fingerprint.into());
        }
        let payload = message::encode_request(parts, body);
        if payload.bytes().is_ok_and(|bytes| bytes.len() > self.scope.ledger().max_payload()) {
            return Err(Problem::BodyTooLarge);
        }
        Ok(crate::Request::new(fingerprint, payload))
    }

    async fn replay(&self, stored: Payload, request: &HeaderMap) -> Option<Response> {
        let (response, trailers) = message::decode_with_trailers(stored)?;
        let (mut head, mut body) = response.into_parts();
        if encoding::is_unreadable(&head.headers, request) {
            let limit = self.scope.ledger().max_payload();
            body = encoding::gunzip(&mut head.headers, body, limit).await?;
        }
        head.headers.try_insert(REPLAYED, HeaderValue::from_static("true")).ok()?;
        Some(Response::from_parts(head, buffer::whole(body, trailers)))
    }
}

async fn read(buffer: &mut Buffer) -> Result<Bytes, Problem> {
    match buffer.fill(|_| {}).await {
        End::Whole => Ok(buffer.bytes()),
        End::TooLarge => Err(Problem::BodyTooLarge),
        End::Broken => Err(Problem::BodyUnreadable),
    }
}

/// A route's layer inside a router's would otherwise wait for its own request.
fn is_held_further_out(parts: &Parts, scope: &Scope, key: &str) -> bool {
    let is_same = |ctx: &Ctx| ctx.key() == key.as_bytes() && ctx.scope().path() == scope.path();
    parts.extensions.get().is_some_and(is_same)
}
