//! What a key is claimed for.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{Scope, UNEXPECTED};
use crate::driver::Mode;
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Fingerprint, Op, Payload};

const MAX_LANE: usize = 256;

/// A request's fingerprint and, if it is to be stored with the key, the request itself.
///
/// A [`Fingerprint`] converts into a request that stores nothing else. Store the request when
/// someone other than its sender may have to act on it: a worker, or a reconcile hook.
///
/// ```
/// use onceledger::{Claim, Ledger, Request};
///
/// let charges = Ledger::temporary()?.scope("charges");
/// let Claim::Granted(attempt) = charges.claim("order-7", Request::stored(&("tea", 450))?)? else { panic!() };
/// assert_eq!(attempt.input::<(&str, u32)>()?, ("tea", 450));
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct Request {
    fingerprint: Fingerprint,
    payload: Option<Payload>,
    /// Whether the caller may resolve a doubt by hand, and so must be given it to hold.
    holds_doubts: bool,
    lane: Option<String>,
}

impl Request {
    /// Stores `value` until the key is settled, under [`Fingerprint::of`] it.
    ///
    /// # Errors
    ///
    /// As for [`Fingerprint::of`].
    pub fn stored<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Ok(Self::new(Fingerprint::of(value)?, Payload::encode(value)?))
    }

    /// Stores `payload` until the key is settled, under a fingerprint of your choosing.
    pub fn new(fingerprint: Fingerprint, payload: Payload) -> Self {
        Self { payload: Some(payload), ..fingerprint.into() }
    }

    /// Has [`accept`](Scope::accept) put the item in the lane `name` of its scope, such as one for
    /// each order. The name has at most 256 bytes.
    ///
    /// The items of a lane are taken one at a time, in the order that they were accepted. One that
    /// is delayed or in doubt holds its lane until it is settled, and holds no other.
    ///
    /// ```
    /// use onceledger::{Ledger, Request};
    ///
    /// let events = Ledger::temporary()?.scope("events");
    /// for event in ["created", "cancelled"] {
    ///     events.accept(format!("order-7 {event}"), Request::stored(event)?.in_lane("order-7"))?;
    /// }
    /// let taken = events.take(10)?;
    /// assert!(matches!(&taken[..], [only] if only.key() == b"order-7 created"));
    /// # anyhow::Ok(())
    /// ```
    #[must_use]
    pub fn in_lane(self, name: impl Into<String>) -> Self {
        Self { lane: Some(name.into()), ..self }
    }

    /// What a retry must match.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Has a [claim](Scope::claim) report a doubt without taking hold of it, as [`run`](Scope::run)
    /// does. That spares two syncs, and keeps nobody else from it. If the scope's hook is due, the
    /// doubt is held for that as usual.
    ///
    /// ```
    /// use onceledger::{Claim, Error, Fingerprint, Ledger, Request};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// drop(charges.claim("order-7", Fingerprint::NONE)?);
    ///
    /// let request = Request::from(Fingerprint::NONE).leaving_doubts();
    /// let Claim::InDoubt(doubt) = charges.claim("order-7", request)? else { panic!() };
    /// // It can only be read.
    /// assert!(matches!(doubt.step::<(), _>("refund", || panic!()), Err(Error::Superseded)));
    /// assert!(matches!(doubt.retry(), Err(Error::Superseded)));
    /// # anyhow::Ok(())
    /// ```
    #[must_use]
    pub fn leaving_doubts(self) -> Self {
        Self { holds_doubts: false, ..self }
    }
}

/// Leaves the lane out, since it often names a user or an order.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("fingerprint", &self.fingerprint)
            .field("payload", &self.payload)
            .finish_non_exhaustive()
    }
}

impl From<Fingerprint> for Request {
    fn from(fingerprint: Fingerprint) -> Self {
        Self { fingerprint, payload: None, holds_doubts: true, lane: None }
    }
}

impl Scope {
    /// The operation that claims or accepts `key`, if both are within their limits.
    pub(super) fn request_op(
        &self,
        key: &[u8],
        request: Request,
        action: fn(Fingerprint, Option<Payload>) -> Action,
    ) -> Result<Op> {
        let size = request.payload.as_ref().map_or(0, |payload| payload.bytes.len());
        Error::check_size("stored request in bytes", size, self.ledger().max_payload())?;
        let examine_after = if request.holds_doubts { 0 } else { self.hook_age() };
        let mut op = self.op(self.name(key)?, action(request.fingerprint, request.payload));
        if let Some(lane) = request.lane {
            Error::check_size("lane's name in bytes", lane.len(), MAX_LANE)?;
            if !matches!(op.action, Action::Accept(..)) {
                return Err(Error::Unsupported("only `accept` can put a request in a lane"));
            }
            Arc::make_mut(&mut op.policy).lane = Some(lane);
        }
        Ok(Op { examine_after, ..op })
    }

    pub(super) fn request_ops<K: AsRef<[u8]>, R: Into<Request>>(
        &self,
        items: impl IntoIterator<Item = (K, R)>,
        action: fn(Fingerprint, Option<Payload>) -> Action,
    ) -> Vec<Result<Op>> {
        let op = |(key, request): (K, R)| self.request_op(key.as_ref(), request.into(), action);
        items.into_iter().map(op).collect()
    }

    /// Puts a batch to the store as one group. Items that are bad input get their own error.
    pub(super) async fn ask_valid(
        &self,
        mode: Mode,
        ops: Vec<Result<Op>>,
    ) -> impl Iterator<Item = Result<(Op, Answer)>> + use<> {
        let mut valid = Vec::with_capacity(ops.len());
        let checks: Vec<_> = ops.into_iter().map(|op| op.map(|op| valid.push(op))).collect();
        let mut heard = self.driver().ask(mode, valid).await.into_iter();
        checks.into_iter().map(move |check| {
            check?;
            let (op, answer) = heard.next().ok_or(UNEXPECTED)?;
            Ok((op, answer?))
        })
    }
}
