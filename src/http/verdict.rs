//! What a response says of the work behind it.

use axum::http::header::CONTENT_TYPE;
use axum::http::{Extensions, HeaderMap, StatusCode, response};

use super::Mark;
use super::layer::Options;
use crate::Ctx;

/// The statuses that send a request back to be corrected or sent elsewhere.
const CORRECTABLE: [u16; 8] = [307, 308, 400, 404, 405, 413, 415, 422];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Done,
    /// It is replayed, but a different request may take the key over.
    Correctable,
    NotDone,
    Unknown,
}

/// On a response that has passed through an inner layer for the same key: the statuses that all
/// such layers release on.
#[derive(Clone)]
struct AgreedReleases(Vec<StatusCode>);

/// The outer layer settles the key, and must not release what this one would keep.
pub(super) fn limit_releases(extensions: &mut Extensions, released: &[StatusCode]) {
    let agreed = extensions.get_or_insert_with(|| AgreedReleases(released.to_vec()));
    agreed.0.retain(|status| released.contains(status));
}

/// All of a response's head that bears on its verdict.
pub(super) struct Judge {
    mark: Option<Mark>,
    /// `None` for a gRPC response whose status is yet to come.
    status: Option<StatusCode>,
    released: Vec<StatusCode>,
    is_webhook: bool,
    /// Whether an earlier attempt, or a step of this one, may have done something.
    has_begun: bool,
}

impl Judge {
    pub(super) fn new(head: &response::Parts, options: &Options, ctx: &Ctx) -> Self {
        let mut released = options.released_statuses.clone();
        if let Some(AgreedReleases(agreed)) = head.extensions.get() {
            released.retain(|status| agreed.contains(status));
        }
        let status = match grpc_status(&head.headers) {
            _ if head.status != StatusCode::OK => Some(head.status),
            None if !is_grpc(&head.headers) => Some(head.status),
            status => status,
        };
        Self {
            mark: head.extensions.get().copied(),
            status,
            released,
            is_webhook: options.is_webhook,
            has_begun: ctx.terms().is_retry || ctx.recovery_point().is_some(),
        }
    }

    pub(super) fn verdict(&self, trailers: Option<&HeaderMap>) -> Verdict {
        match (self.mark, self.status.or_else(|| grpc_status(trailers?))) {
            (Some(Mark::Final), _) => Verdict::Done,
            (Some(Mark::NothingHappened), _) => Verdict::NotDone,
            (Some(Mark::OutcomeUnknown), _) | (None, None) => Verdict::Unknown,
            (None, Some(status)) => match status.as_u16() {
                _ if self.released.contains(&status) => Verdict::NotDone,
                408 | 429 | 500.. => Verdict::Unknown,
                // A sender resends after anything but a 2xx, so the event is not handled.
                300.. if self.is_webhook => Verdict::Unknown,
                code if CORRECTABLE.contains(&code) && self.has_begun => Verdict::Unknown,
                code if CORRECTABLE.contains(&code) => Verdict::Correctable,
                _ => Verdict::Done,
            },
        }
    }
}

/// gRPC-Web is left out: it has its trailers inside the body, so its layer belongs outside.
fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers
        .get(CONTENT_TYPE)
        .and_then(|kind| kind.as_bytes().strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// The HTTP status that a `grpc-status` stands for. gRPC sends its errors as 200.
fn grpc_status(fields: &HeaderMap) -> Option<StatusCode> {
    Some(match fields.get("grpc-status")?.as_bytes() {
        b"0" => StatusCode::OK,
        // Invalid argument, failed precondition and out of range.
        b"3" | b"9" | b"11" => StatusCode::BAD_REQUEST,
        // Not found, and unimplemented, which is how gRPC says that there is no such method.
        b"5" | b"12" => StatusCode::NOT_FOUND,
        // Already exists, and aborted.
        b"6" | b"10" => StatusCode::CONFLICT,
        b"7" => StatusCode::FORBIDDEN,
        b"8" => StatusCode::TOO_MANY_REQUESTS,
        b"14" => StatusCode::SERVICE_UNAVAILABLE,
        b"16" => StatusCode::UNAUTHORIZED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    })
}
