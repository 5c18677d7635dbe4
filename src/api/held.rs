//! What a holder knows of its key.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::proto::{Grant, Name, Payload, Terms, Ticket};

pub(super) struct Held {
    pub name: Name,
    pub ticket: Ticket,
    /// It is a doubt that was reported without being handed over.
    pub is_only_reported: bool,
    pub attempt: u32,
    pub token: u64,
    pub terms: Terms,
    pub request: Option<Payload>,
    pub steps: Mutex<Vec<(String, Payload)>>,
    pub downstream_key: OnceLock<String>,
    /// A hook has begun to finish the work's writes, so it knows that the work happened.
    pub is_finishing: AtomicBool,
}

impl Held {
    pub(super) fn new(name: Name, ticket: Ticket, grant: Grant) -> Self {
        let Grant { attempt, token, terms, request, steps } = grant;
        let (steps, downstream_key) = (Mutex::new(steps), OnceLock::new());
        Self {
            name,
            ticket,
            is_only_reported: false,
            attempt,
            token,
            terms,
            request,
            steps,
            downstream_key,
            is_finishing: false.into(),
        }
    }
}

/// The payload, or else a note that there is none, and why.
pub(super) fn savable(
    payload: Result<Payload>,
    what: &'static str,
    limit: usize,
) -> (Payload, Option<Box<Error>>) {
    match payload
        .and_then(|payload| Error::check_size(what, payload.bytes.len(), limit).map(|()| payload))
    {
        Ok(payload) => (payload, None),
        Err(error) => (Payload::unavailable(), Some(Box::new(error))),
    }
}
