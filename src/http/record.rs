//! Running the handler, and settling its key by the response.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use futures_lite::{StreamExt, stream};
use http_body_util::BodyStream;
use tokio::time::timeout;
use tracing::Instrument;

use super::buffer::{self, Buffer, End};
use super::layer::Options;
use super::message;
use super::verdict::{Judge, Verdict};
use crate::{Attempt, Outcome, Payload};

/// A response that is whole this soon is stored before any of it is sent. A slower one is a
/// stream, whose client must not be kept waiting.
const HOLD_BACK: Duration = Duration::from_millis(50);

/// If this panics or is dropped, the attempt goes with it and leaves the key in doubt.
pub(super) async fn run<E>(
    attempt: Attempt,
    handler: impl Future<Output = Result<Response, E>>,
    options: Arc<Options>,
) -> Result<Response, E> {
    match handler.await {
        Ok(response) => Ok(store(attempt, response, &options).await),
        Err(error) => {
            report(attempt.record_async::<Payload, _>(Err(())).await);
            Err(error)
        }
    }
}

async fn store(attempt: Attempt, response: Response, options: &Options) -> Response {
    let (head, body) = response.into_parts();
    let judge = Judge::new(&head, options, &attempt);
    if judge.verdict(None) == Verdict::NotDone {
        record(attempt, &judge, head.status, &head.headers, None).await;
        return Response::from_parts(head, body);
    }
    let mut buffer = Buffer::new(body, options.max_response_body);
    if let Ok(end) = timeout(HOLD_BACK, buffer.fill(|_| {})).await {
        let whole = (end == End::Whole).then_some(&mut buffer);
        record(attempt, &judge, head.status, &head.headers, whole).await;
        return Response::from_parts(head, buffer.into_body());
    }

    // The recording waits for no client, be it slow or gone. The buffer's limit bounds the queue.
    let (sender, chunks) = async_channel::unbounded();
    let chunks = stream::once(buffer.bytes()).chain(chunks);
    let (status, headers, time) = (head.status, head.headers.clone(), options.max_stream_time);
    let recording = async move {
        let end = timeout(time, buffer.fill(move |chunk| drop(sender.try_send(chunk.clone()))));
        let whole = (end.await == Ok(End::Whole)).then_some(&mut buffer);
        record(attempt, &judge, status, &headers, whole).await;
        buffer.into_rest()
    };
    let rest = stream::once_future(tokio::spawn(recording.in_current_span())).flat_map(|rest| {
        let panicked = |_| buffer::failing(axum::Error::new("the response's body panicked"));
        BodyStream::new(rest.unwrap_or_else(panicked))
    });
    Response::from_parts(head, buffer::preceded(chunks, rest))
}

/// Without the `whole` body, the key is settled or put in doubt with nothing to replay.
async fn record(
    attempt: Attempt,
    judge: &Judge,
    status: StatusCode,
    headers: &HeaderMap,
    whole: Option<&mut Buffer>,
) {
    let verdict = judge.verdict(whole.as_ref().and_then(|buffer| buffer.trailers.as_ref()));
    let response = whole.map_or_else(Payload::unavailable, |buffer| {
        let body = buffer.bytes();
        message::encode_parts(status, headers, buffer.trailers.as_ref(), &body)
    });
    let outcome = match verdict {
        Verdict::Done => Outcome::Done(response),
        Verdict::Correctable => return report(attempt.refuse_correctably(response).await),
        Verdict::NotDone => Outcome::not_done(()),
        Verdict::Unknown => Outcome::failed(response),
    };
    report(attempt.record_async(Ok(outcome)).await);
}

/// The handler has run, so its client is owed the response whatever became of the key.
fn report(settled: crate::Result<()>) {
    if let Err(error) = settled {
        tracing::warn!(%error, "a response is being sent, but was not recorded");
    }
}
