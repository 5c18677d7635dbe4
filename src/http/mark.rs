//! What a response says about the work behind it.

use axum::response::{IntoResponseParts, Response, ResponseParts};

/// A handler's own word on what happened, which overrides what its status would imply. The client
/// gets the response either way.
///
/// Without a mark, a 5xx, 408 or 429 leaves the key in doubt, and other responses are stored. So a
/// handler needs one only when it knows better.
///
/// Return it as a part of an axum response, or put it in the response's extensions.
///
/// ```
/// use axum::response::{IntoResponse, Response};
/// use axum::{Extension, http::StatusCode};
/// use onceledger::{Ctx, http::Mark};
/// use std::io::ErrorKind;
///
/// # async fn call_gateway(_: &str) -> std::io::Result<String> { Ok(String::new()) }
/// async fn charge(Extension(ctx): Extension<Ctx>) -> Response {
///     match call_gateway(ctx.downstream_key()).await {
///         Ok(receipt) => receipt.into_response(),
///         Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
///             (StatusCode::BAD_GATEWAY, Mark::NothingHappened, "try again").into_response()
///         }
///         Err(_) => (StatusCode::BAD_GATEWAY, "no answer").into_response(),
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// The response is stored, and every retry gets it.
    Final,
    /// The handler certainly did nothing. The key is released, so a retry runs it again.
    NothingHappened,
    /// The work may have happened, as after a timeout. The key is left in doubt, and retries get
    /// this response until that is resolved.
    OutcomeUnknown,
}

impl Mark {
    /// A mark is true of one request only. A handler that has done its work can pass this response
    /// on, so only a layer around the same request (`is_nested`) may hear anything but a doubt.
    pub(super) fn confine(mut response: Response, is_nested: bool) -> Response {
        if !is_nested && response.extensions().get() != Some(&Self::OutcomeUnknown) {
            response.extensions_mut().remove::<Self>();
        }
        response
    }
}

impl IntoResponseParts for Mark {
    type Error = !;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, !> {
        parts.extensions_mut().insert(self);
        Ok(parts)
    }
}
