//! A message on its way into a worker.

use std::fmt;

use crate::Request;

/// One delivery of a queue's message, with the key and the request that identify its work.
///
/// ```
/// use onceledger::Fingerprint;
/// use onceledger::worker::Delivery;
///
/// let body = br#"{"order":7}"#;
/// let delivery = Delivery::new("order-7", Fingerprint::of_json(body)?, body)
///     .within("tenant-42")
///     .number(3);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Delivery<M> {
    pub(super) message: M,
    pub(super) key: Vec<u8>,
    pub(super) request: Request,
    pub(super) within: Vec<String>,
    pub(super) number: Option<u32>,
}

impl<M> Delivery<M> {
    /// The handler borrows `message`, and the answer gets it back. The key must be the same in
    /// every delivery: take it from the producer, not from a delivery tag or a receipt handle.
    pub fn new(key: impl AsRef<[u8]>, request: impl Into<Request>, message: M) -> Self {
        let key = key.as_ref().to_vec();
        Self { message, key, request: request.into(), within: Vec::new(), number: None }
    }

    /// Which delivery of the message this is, from 1, as the queue counts them.
    ///
    /// Without this, each worker counts for itself, and starts again when its process does.
    pub fn number(mut self, number: u32) -> Self {
        self.number = Some(number);
        self
    }

    /// Puts the key in a [scope inside](crate::Scope::scope) the worker's, such as a tenant's.
    pub fn within(mut self, scope: impl Into<String>) -> Self {
        self.within.push(scope.into());
        self
    }
}

impl<M> fmt::Debug for Delivery<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("number", &self.number).finish_non_exhaustive()
    }
}
