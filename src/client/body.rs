//! Telling whether a request has left.
//!
//! reqwest's "cannot connect" does not settle that: it may be about the address that a server
//! redirected to, after doing the work. A body is only read on an open connection, so that is watched.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

#[derive(Clone, Default)]
pub(super) struct Departure(Arc<AtomicBool>);

impl Departure {
    /// True once the body is gone without having been read, so that it never will be.
    pub(super) fn never_left(self) -> bool {
        Arc::into_inner(self.0).is_some_and(|has_left| !has_left.into_inner())
    }
}

pub(super) fn watch(request: &mut reqwest::Request) -> Departure {
    let departure = Departure::default();
    let body = request.body_mut().take().unwrap_or_else(|| Bytes::new().into());
    *request.body_mut() = Some(reqwest::Body::wrap(Watched(body, departure.clone())));
    departure
}

struct Watched(reqwest::Body, Departure);

impl Watched {
    fn depart(&self) {
        self.1.0.store(true, Ordering::SeqCst);
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        self.depart();
        Pin::new(&mut self.0).poll_frame(context)
    }

    /// An empty body is never read, but this is asked just before the request's head is written.
    fn is_end_stream(&self) -> bool {
        self.depart();
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
