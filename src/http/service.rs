//! The tower service.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, Response};
use tower_service::Service;
use tracing::Instrument;

use super::guard::Decision;
use super::layer::Options;
use super::{Mark, Problem, record};
use crate::Ctx;

/// A service behind an [`IdempotencyLayer`](super::IdempotencyLayer).
///
/// It takes any body, hands the inner service an [`axum::body::Body`], and must be called on a
/// Tokio runtime with timers. If the inner service fails, its error is passed on and the key is in
/// doubt.
#[derive(Clone)]
pub struct Idempotency<S> {
    pub(super) inner: S,
    pub(super) options: Arc<Options>,
}

impl<S, In, Out> Service<Request<In>> for Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    In: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, S::Error>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let request = request.map(Body::new);
        if self.options.ignores(&request) {
            return Box::pin(with_boxed_body(self.inner.call(request)));
        }
        // It is the original that was polled for readiness, so the clone stays behind.
        let unready = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, unready);
        let options = self.options.clone();
        let is_nested = request.extensions().get::<Ctx>().is_some();
        Box::pin(async move {
            let response = match options.decide(request).await {
                Ok(Decision::Pass(request)) => with_boxed_body(inner.call(request)).await?,
                Ok(Decision::Held(request)) => {
                    let mut response = with_boxed_body(inner.call(request)).await?;
                    // The outer layer settles the key, and must not release what this one would keep.
                    if !options.released_statuses.contains(&response.status()) {
                        response.extensions_mut().get_or_insert(Mark::Final);
                    }
                    response
                }
                Ok(Decision::Replay(response)) => response,
                Ok(Decision::Run(attempt, request)) => {
                    // A task of its own outlives a client that hangs up, and contains a panic.
                    let handler = async move { with_boxed_body(inner.call(request)).await };
                    let run = record::run(attempt, handler, options.clone());
                    let ran = tokio::spawn(run.in_current_span()).await;
                    ran.unwrap_or_else(|_| {
                        Ok(Problem::InDoubt.response(options.policy_url.as_ref()))
                    })?
                }
                Err(problem) => problem.response(options.policy_url.as_ref()),
            };
            Ok(Mark::confine(response, is_nested))
        })
    }
}

async fn with_boxed_body<Out, E>(
    response: impl Future<Output = Result<Response<Out>, E>>,
) -> Result<Response<Body>, E>
where
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Ok(response.await?.map(Body::new))
}

impl<S: fmt::Debug> fmt::Debug for Idempotency<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Idempotency").field(&self.inner).finish_non_exhaustive()
    }
}
