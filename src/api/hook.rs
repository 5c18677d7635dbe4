//! A scope's reconcile hook, and what it can answer.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::held::Held;
use crate::driver::Mode;
use crate::error::Result;
use crate::proto::Payload;
use crate::value::IntoPayload;

/// What a reconcile hook found out.
#[derive(Debug)]
#[non_exhaustive]
pub enum Resolution {
    /// The work happened. Made by [`complete`](Self::complete).
    Complete(Result<Payload>),
    /// The work met a final no. Made by [`refuse`](Self::refuse).
    Refuse(Result<Payload>),
    /// The work did not happen, or is safe to repeat. A caller who is claiming gets the next
    /// attempt; in a pass, the key is freed as by [`did_not_happen`](crate::Doubt::did_not_happen), unless it has had
    /// [all its attempts](crate::Scope::max_deliveries).
    Retry,
    /// It is still unknown, so the key stays in doubt.
    Hold,
}

impl Resolution {
    /// The work happened, with the result that every retry will get.
    pub fn complete(result: impl IntoPayload) -> Self {
        Self::Complete(result.into_payload())
    }

    /// The work met a final no, for the reason that every retry will get.
    pub fn refuse(reason: impl IntoPayload) -> Self {
        Self::Refuse(reason.into_payload())
    }
}

/// `None` is the hook's failure.
pub(super) type Asked = Pin<Box<dyn Future<Output = Option<Resolution>> + Send>>;

type Ask<Scope> = dyn Fn(Mode, Scope, Arc<Held>) -> Asked + Send + Sync;

/// It is part of a scope, and is given the scope that holds the doubt.
pub(super) struct Hook<Scope> {
    pub min_age: Duration,
    /// An async hook may need the runtime that its caller is on.
    pub mode: Mode,
    /// Whether it goes by receipts alone, so that all of the work is inside its transaction.
    pub trusts_receipts: bool,
    pub ask: Box<Ask<Scope>>,
}
