//! An `Idempotency-Key` layer for tower and axum, on Tokio. Needs the feature `http`.
//!
//! A request with a key runs its handler at most once, and every retry gets the first response.
//! A 5xx, 408 or 429 also leaves its key in doubt, since the work may have happened.
//!
//! ```
//! use axum::http::{Request, request::Parts};
//! use axum::{Router, body::Body, routing::post};
//! use onceledger::{Ledger, http::IdempotencyLayer};
//! use tower_service::Service;
//!
//! /// What the service's authentication leaves in the request.
//! #[derive(Clone)]
//! struct User(String);
//!
//! fn user_id(parts: &Parts) -> Option<String> {
//!     parts.extensions.get::<User>().map(|user| user.0.clone())
//! }
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let mut app = Router::new()
//!     .route("/charges", post(async || "charged"))
//!     .layer(IdempotencyLayer::new(Ledger::temporary()?.scope("api"), user_id));
//!
//! for is_retry in [false, true] {
//!     let request = Request::post("/charges")
//!         .header("idempotency-key", "order-7")
//!         .extension(User("user-1".into()));
//!     let response = app.call(request.body(Body::empty())?).await?;
//!     assert_eq!(response.headers().contains_key("idempotent-replayed"), is_retry);
//! }
//! # Ok(()) }
//! ```
//!
//! | to | see |
//! |---|---|
//! | set options | [`IdempotencyLayer`] |
//! | reach the attempt from a handler | `Extension<`[`Ctx`](crate::Ctx)`>` |
//! | say that nothing happened, or that nobody knows | [`Mark`] |
//! | resolve doubts with a hook | [`encode_response`], [`decode_request`] |
//! | know the layer's own errors | [`Problem`] |
//!
//! Put authentication and timeouts outside the layer, which in axum means adding them after it.

mod buffer;
mod caller;
mod encoding;
mod fingerprint;
mod guard;
mod key;
mod layer;
mod mark;
mod message;
mod problem;
mod record;
mod service;
mod verdict;

pub use caller::caller_scope_name;
pub use layer::IdempotencyLayer;
pub use mark::Mark;
pub use message::{decode_request, decode_response, encode_response};
pub use problem::Problem;
pub use service::Idempotency;
