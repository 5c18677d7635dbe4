//! The layer's own errors, as RFC 9457 problem details.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::Response;

use super::Mark;

/// Why the layer answered in the handler's place.
///
/// The response is `application/problem+json`, whose `type` is `urn:onceledger:` and the problem's
/// [name](Self::name), unless there is a [policy page](super::IdempotencyLayer::policy_url). It
/// carries this value as an extension, so that an outer layer can count or restyle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Problem {
    /// 400: the route requires a key.
    KeyMissing,
    /// 400: the key is empty, malformed, repeated or too long.
    KeyInvalid,
    /// 400: the request's body broke off.
    BodyUnreadable,
    /// 401: the request has a key, but no authenticated caller.
    CallerUnknown,
    /// 409: the first request with this key is still running.
    InProgress,
    /// 410: the handler has run, but there is no response to replay.
    ResponseUnavailable,
    /// 410: a hook or an operator refused the key, and gave no response to replay.
    RequestRefused,
    /// 413: the request's body is over the limit.
    BodyTooLarge,
    /// 422: the key was first used for another request.
    KeyReused,
    /// 500: nobody knows whether the first request took effect.
    InDoubt,
    /// 503: the ledger is full, failing or draining, so the handler did not run.
    LedgerUnavailable,
}

impl Problem {
    /// The end of its `type`, such as `key-reused`.
    pub fn name(self) -> &'static str {
        self.describe().1
    }

    /// The status that it is sent with.
    pub fn status(self) -> StatusCode {
        self.describe().0
    }

    /// Its status, name, title and detail. None of them quotes the request.
    fn describe(self) -> (StatusCode, &'static str, &'static str, &'static str) {
        match self {
            Self::KeyMissing => (
                StatusCode::BAD_REQUEST,
                "key-missing",
                "An idempotency key is required",
                "Nothing was done. Send the request with a new, unique key.",
            ),
            Self::KeyInvalid => (
                StatusCode::BAD_REQUEST,
                "key-invalid",
                "The idempotency key is not valid",
                "Nothing was done. Send one key of 1 to 255 characters. In a header it is \
                 printable ASCII, and is quoted if it has a comma or a quotation mark.",
            ),
            Self::BodyUnreadable => (
                StatusCode::BAD_REQUEST,
                "body-unreadable",
                "The request's body could not be read",
                "Nothing was done. Send the request again with the same key.",
            ),
            Self::CallerUnknown => (
                StatusCode::UNAUTHORIZED,
                "caller-unknown",
                "An idempotency key needs an authenticated caller",
                "Nothing was done. Authenticate, and send the request again with the same key.",
            ),
            Self::InProgress => (
                StatusCode::CONFLICT,
                "in-progress",
                "A request with this idempotency key is still running",
                "Send the request again later, with the same key, to get its response.",
            ),
            Self::ResponseUnavailable => (
                StatusCode::GONE,
                "response-unavailable",
                "The request is done, but its response is unavailable",
                "It was processed before, and will not run again. A new key would repeat it.",
            ),
            Self::RequestRefused => (
                StatusCode::GONE,
                "request-refused",
                "The request was refused",
                "The refusal is final for this key.",
            ),
            Self::BodyTooLarge => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "body-too-large",
                "The request's body is too large",
                "Nothing was done. The body is over the limit for idempotent requests.",
            ),
            Self::KeyReused => (
                StatusCode::UNPROCESSABLE_ENTITY,
                "key-reused",
                "The idempotency key belongs to another request",
                "Nothing was done. The key was first sent with another method, path, query or body.",
            ),
            Self::InDoubt => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "in-doubt",
                "The request's outcome is unknown",
                "It may have taken effect, so a new key could repeat it. Ask again later with \
                 the same key.",
            ),
            Self::LedgerUnavailable => (
                StatusCode::SERVICE_UNAVAILABLE,
                "ledger-unavailable",
                "The idempotency key cannot be checked now",
                "Nothing was done this time. Send the request again later with the same key.",
            ),
        }
    }

    pub(super) fn response(self, policy_url: Option<&Uri>) -> Response {
        let (status, name, title, detail) = self.describe();
        let kind = policy_url
            .map_or_else(|| format!("urn:onceledger:{name}"), |url| format!("{url}#{name}"));
        let body = serde_json::json!({
            "type": kind, "title": title, "status": status.as_u16(), "detail": detail,
        });
        let mut response = Response::new(body.to_string().into());
        *response.status_mut() = status;
        let mark = if self == Self::InDoubt { Mark::OutcomeUnknown } else { Mark::NothingHappened };
        response.extensions_mut().insert(self);
        response.extensions_mut().insert(mark);
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if matches!(self, Self::InProgress | Self::LedgerUnavailable) {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
