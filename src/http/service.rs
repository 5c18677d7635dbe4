//! The tower service.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, Response};
use tower_service::Service;
use tracing::Instrument;

use super::guard::{Decision, Inspected, Keyed};
use super::layer::Options;
use super::{IdempotencyLayer, Mark, Problem, record, verdict};
use crate::{Claim, Ctx};

/// A service behind an [`IdempotencyLayer`].
///
/// It takes any body, hands the inner service an [`axum::body::Body`], and must be called on a
/// Tokio runtime with timers. If the inner service fails, its error is passed on and the key is in
/// doubt.
#[derive(Clone)]
pub struct Idempotency<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> tower_layer::Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { inner, options: self.0.clone() }
    }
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
        // Being ready can mean holding a place under a concurrency limit. An upload must not keep
        // that, so it is given back here, and asked for again when the handler may be about to run.
        self.inner = self.inner.clone();
        let mut this = self.clone();
        let is_nested = request.extensions().get::<Ctx>().is_some();
        Box::pin(async move {
            let response = match this.options.inspect(request).await {
                Ok(Inspected::Unkeyed(request)) => this.pass(request).await?,
                Ok(Inspected::Held(request)) => {
                    let mut response = this.pass(request).await?;
                    verdict::limit_releases(
                        response.extensions_mut(),
                        &this.options.released_statuses,
                    );
                    response
                }
                Ok(Inspected::Keyed(keyed)) => this.serve(keyed).await?,
                Err(problem) => this.options.explain(problem),
            };
            Ok(Mark::confine(response, is_nested))
        })
    }
}

impl<S, Out> Idempotency<S>
where
    S: Service<Request<Body>, Response = Response<Out>, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    async fn ready(&mut self) -> Result<(), S::Error> {
        poll_fn(|context| self.inner.poll_ready(context)).await
    }

    async fn pass(&mut self, request: Request<Body>) -> Result<Response<Body>, S::Error> {
        self.ready().await?;
        with_boxed_body(self.inner.call(request)).await
    }

    async fn serve(mut self, mut keyed: Keyed) -> Result<Response<Body>, S::Error> {
        // This comes before the claim, so that a crash leaves no request in doubt that only queued.
        self.ready().await?;
        let mut claim = keyed.claim(Duration::ZERO).await;
        let options = self.options.clone();
        if matches!(claim, Ok(Claim::InProgress(_)))
            && !options.wait.is_zero()
            && let Ok(_place) = options.waiters.try_acquire()
        {
            self.inner = self.inner.clone();
            // Boxed, so that only duplicates pay for the size of a second claim's future.
            claim = Box::pin(keyed.claim(options.wait)).await;
            if matches!(claim, Ok(Claim::Granted(_))) {
                self.ready().await?;
            }
        }
        match async { options.decide(keyed, claim?).await }.await {
            Ok(Decision::Replay(response)) => Ok(response),
            Ok(Decision::Run(attempt, request)) => {
                // A task of its own outlives a client that hangs up, and contains a panic.
                let handler = async move { with_boxed_body(self.inner.call(request)).await };
                let run = record::run(attempt, handler, options.clone());
                let ran = tokio::spawn(run.in_current_span()).await;
                ran.unwrap_or_else(|_| Ok(options.explain(Problem::InDoubt)))
            }
            Err(problem) => Ok(options.explain(problem)),
        }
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
