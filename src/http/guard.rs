//! Deciding whether a request's handler runs.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;

use super::buffer::{self, Buffer, End};
use super::key::{self, KeySource};
use super::layer::Options;
use super::{Problem, encoding, fingerprint, message};
use crate::{Attempt, Claim, Ctx, Fingerprint, Scope, Stored};

const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// Fingerprinting a larger body would hold up the runtime's other tasks.
const MAX_INLINE_BODY: usize = 64 << 10;

pub(super) enum Decision {
    Pass(Request),
    /// A layer further out holds this very key.
    Held(Request),
    Run(Attempt, Request),
    Replay(Response),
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

    /// Cancelling this leaves the key as it was.
    pub(super) async fn decide(self: &Arc<Self>, request: Request) -> Result<Decision, Problem> {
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
            None => return Ok(Decision::Pass(Request::from_parts(parts, buffer.into_body()))),
        };
        let scope = self.scope_for(&parts)?;
        if is_held_further_out(&parts, &scope, &key) {
            return Ok(Decision::Held(Request::from_parts(parts, buffer.into_body())));
        }

        let body = read(&mut buffer).await?;
        let fingerprint = self.fingerprint(&parts, &body).await?;
        let request = self.ledger_request(fingerprint, &parts, &body)?;
        let claim = self.claim(&scope, &key, request).await.map_err(|error| {
            tracing::warn!(%error, "a request was refused, since its key could not be claimed");
            Problem::LedgerUnavailable
        })?;
        let (stored, if_missing) = match claim {
            Claim::Granted(attempt) => {
                let mut request = Request::from_parts(parts, buffer.into_body());
                encoding::narrow_to_gzip(request.headers_mut());
                request.extensions_mut().insert(attempt.ctx());
                return Ok(Decision::Run(attempt, request));
            }
            Claim::Completed(stored) => (stored, Problem::ResponseUnavailable),
            Claim::Refused(stored) => (stored, Problem::RequestRefused),
            Claim::InProgress(_) => return Err(Problem::InProgress),
            Claim::InDoubt(_) => return Err(Problem::InDoubt),
            Claim::Mismatch(_) => return Err(Problem::KeyReused),
        };
        self.replay(stored, &parts.headers).await.map(Decision::Replay).ok_or(if_missing)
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

    async fn claim(
        &self,
        scope: &Scope,
        key: &str,
        request: crate::Request,
    ) -> crate::Result<Claim> {
        let claim = scope.claim_async(key, request.clone()).await?;
        if matches!(claim, Claim::InProgress(_))
            && !self.wait.is_zero()
            && let Ok(_place) = self.waiters.try_acquire()
        {
            let patient = scope.wait_for_duplicates(self.wait);
            // Boxed, so that only duplicates pay for the size of a second claim's future.
            return Box::pin(patient.claim_async(key, request)).await;
        }
        Ok(claim)
    }

    async fn replay(&self, stored: Stored, request: &HeaderMap) -> Option<Response> {
        let (response, trailers) = message::decode_with_trailers(stored.into_payload())?;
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
