//! Reading a body into memory, up to a limit, without losing any of it.

use std::error::Error;
use std::mem::take;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::HeaderMap;
use futures_lite::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, LengthLimitError, StreamBody};

/// The most memory that is set aside on the word of a length, before the bytes have come.
const MOST_TAKEN_ON_TRUST: usize = 2 << 20;

/// Why reading stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Whole,
    TooLarge,
    Broken,
}

pub(super) struct Buffer {
    /// What has been read is in one of these two. Most bodies are one chunk, which needs no copy.
    single: Bytes,
    joined: Vec<u8>,
    pub trailers: Option<HeaderMap>,
    /// What has not been read, or `None` after the end.
    unread: Option<Body>,
    limit: usize,
}

impl Buffer {
    pub(super) fn new(body: Body, limit: usize) -> Self {
        Self { single: Bytes::new(), joined: Vec::new(), trailers: None, unread: Some(body), limit }
    }

    /// Reads on, and shows each chunk that it keeps to `on_chunk`. It is safe to cancel.
    pub(super) async fn fill(&mut self, mut on_chunk: impl FnMut(&Bytes)) -> End {
        while let Some(unread) = &mut self.unread {
            let room = self.limit - self.single.len() - self.joined.len();
            let promised = usize::try_from(unread.size_hint().lower()).unwrap_or(usize::MAX);
            if promised > room {
                return End::TooLarge;
            }
            // A body that is always ready must not keep timers and other tasks from running.
            tokio::task::coop::consume_budget().await;
            match unread.frame().await.map(|frame| frame.map(Frame::into_data)) {
                None => self.unread = None,
                Some(Ok(Ok(chunk))) if chunk.len() > room => {
                    *unread = preceded(stream::once(chunk), BodyStream::new(take(unread)));
                    return End::TooLarge;
                }
                Some(Ok(Ok(chunk))) if chunk.is_empty() => {}
                Some(Ok(Ok(chunk))) => {
                    on_chunk(&chunk);
                    self.push(chunk, promised);
                }
                Some(Ok(Err(frame))) => self.trailers = frame.into_trailers().ok(),
                Some(Err(error)) => {
                    let end = if is_over_a_limit(&error) { End::TooLarge } else { End::Broken };
                    *unread = failing(error);
                    return end;
                }
            }
        }
        End::Whole
    }

    fn push(&mut self, chunk: Bytes, promised: usize) {
        if self.single.is_empty() && self.joined.is_empty() {
            self.single = chunk;
        } else {
            self.joined.reserve(self.single.len() + promised.min(MOST_TAKEN_ON_TRUST));
            self.joined.extend_from_slice(&take(&mut self.single));
            self.joined.extend_from_slice(&chunk);
        }
    }

    /// What has been read so far.
    pub(super) fn bytes(&mut self) -> Bytes {
        if !self.joined.is_empty() {
            self.single = take(&mut self.joined).into();
        }
        self.single.clone()
    }

    /// The body as it was given.
    pub(super) fn into_body(mut self) -> Body {
        let read = self.bytes();
        match self.unread {
            None => whole(read, self.trailers),
            Some(unread) if read.is_empty() => unread,
            Some(unread) => preceded(stream::once(read), BodyStream::new(unread)),
        }
    }

    /// What follows the chunks that were read.
    pub(super) fn into_rest(self) -> Body {
        self.unread.unwrap_or_else(|| whole(Bytes::new(), self.trailers))
    }
}

pub(super) fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Body {
    match trailers {
        None => data.into(),
        // Its length stays unknown, since HTTP/1.1 has trailers only in chunked bodies.
        Some(trailers) => preceded(stream::once(data), stream::once(Ok(Frame::trailers(trailers)))),
    }
}

pub(super) fn preceded(
    chunks: impl Stream<Item = Bytes> + Send + 'static,
    rest: impl Stream<Item = Result<Frame<Bytes>, axum::Error>> + Send + 'static,
) -> Body {
    Body::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))).chain(rest)))
}

pub(super) fn failing(error: axum::Error) -> Body {
    Body::from_stream(stream::once(Err::<Bytes, _>(error)))
}

/// Whether an outer layer cut the body off for its size.
fn is_over_a_limit(error: &axum::Error) -> bool {
    std::iter::successors(error.source(), |&cause| cause.source())
        .any(<dyn Error>::is::<LengthLimitError>)
}
