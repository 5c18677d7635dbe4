//! Blocking batches as a stream, so that one loop serves both.

use std::task::Poll;

use futures_lite::{Stream, stream};

/// It is pending once after each batch. That tells the loop that the next poll may block.
pub(super) fn from_batches<T>(
    batches: impl IntoIterator<Item: IntoIterator<Item = T>>,
) -> impl Stream<Item = T> {
    let mut batches = batches.into_iter();
    let mut batch = None;
    stream::poll_fn(move |context| {
        batch = batch.take().or_else(|| batches.next().map(IntoIterator::into_iter));
        let Some(items) = &mut batch else {
            return Poll::Ready(None);
        };
        if let Some(item) = items.next() {
            return Poll::Ready(Some(item));
        }
        batch = None;
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
