//! What a key is claimed for.

use serde::Serialize;

use super::{Scope, UNEXPECTED};
use crate::driver::Mode;
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Fingerprint, Op, Payload};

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
#[derive(Clone, Debug)]
pub struct Request {
    fingerprint: Fingerprint,
    payload: Option<Payload>,
    /// Whether the caller may resolve a doubt by hand, and so must be given it to hold.
    holds_doubts: bool,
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

    /// What a retry must match.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// For a caller that leaves doubts to the hook, and only reads those that it is given.
    pub(crate) fn leaving_doubts(self) -> Self {
        Self { holds_doubts: false, ..self }
    }
}

impl From<Fingerprint> for Request {
    fn from(fingerprint: Fingerprint) -> Self {
        Self { fingerprint, payload: None, holds_doubts: true }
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
        let op = self.op(self.name(key)?, action(request.fingerprint, request.payload));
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
