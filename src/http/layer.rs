//! The layer and its options.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::response::Response;
use tokio::sync::Semaphore;

use super::key::KeySource;
use super::{Problem, caller_scope_name};
use crate::Scope;

type Identify = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// Runs each keyed request's handler at most once, and replays its response.
///
/// Retention, deadlines and the policy for doubt are those of its [`Scope`].
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::post};
/// use onceledger::{Ledger, http::IdempotencyLayer};
///
/// let api = Ledger::temporary()?.scope("api").retention(Duration::from_hours(24));
/// let layer = IdempotencyLayer::single_tenant(api).max_request_body(64 << 10);
/// let app: Router = Router::new()
///     .route("/charges", post(async || "charged").layer(layer.clone().require_key()))
///     .route("/notes", post(async || "noted"))
///     .layer(layer);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer(pub(super) Arc<Options>);

#[derive(Clone)]
pub(super) struct Options {
    pub scope: Scope,
    pub identify: Option<Arc<Identify>>,
    pub methods: Vec<Method>,
    pub key_source: KeySource,
    pub requires_key: bool,
    /// The key alone tells requests apart, and only a 2xx is an answer.
    pub is_webhook: bool,
    pub ignored_fields: Vec<String>,
    pub stores_requests: bool,
    pub wait: Duration,
    pub waiters: Arc<Semaphore>,
    pub released_statuses: Vec<StatusCode>,
    pub max_request_body: usize,
    pub max_response_body: usize,
    pub max_stream_time: Duration,
    policy_url: Option<Uri>,
    challenge: HeaderValue,
}

impl IdempotencyLayer {
    /// Keeps each caller's keys apart, so that nobody is replayed another's response.
    ///
    /// `caller` gives the authenticated caller's stable id, of which only a hash is stored. A
    /// token is a poor id: a retry after it is refreshed would run again. If `caller` gives `None`
    /// or the empty string, a request with a key is refused.
    pub fn new(
        scope: Scope,
        caller: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::single_tenant(scope).with(|options| options.identify = Some(Arc::new(caller)))
    }

    /// For a service with one trust domain: whoever repeats a request and its key gets the
    /// stored response.
    #[expect(clippy::needless_pass_by_value, reason = "the layer keeps the scope")]
    pub fn single_tenant(scope: Scope) -> Self {
        Self(Arc::new(Options {
            // Only a duplicate that has a place among the waiters may wait.
            scope: scope.wait_for_duplicates(Duration::ZERO),
            identify: None,
            methods: vec![Method::POST, Method::PATCH],
            key_source: KeySource::Header(HeaderName::from_static("idempotency-key")),
            requires_key: false,
            is_webhook: false,
            ignored_fields: Vec::new(),
            stores_requests: false,
            wait: if scope.wait().is_zero() { Duration::from_secs(5) } else { scope.wait() },
            waiters: Arc::new(Semaphore::new(256)),
            released_statuses: Vec::new(),
            max_request_body: 2 << 20,
            max_response_body: 2 << 20,
            // Shorter than the wait, so that the retry of an endless stream gets a final answer.
            max_stream_time: Duration::from_secs(4),
            policy_url: None,
            challenge: HeaderValue::from_static("Bearer"),
        }))
    }

    /// For a webhook's endpoint, where `event_id` finds the event's id in the request.
    ///
    /// Senders change an event's envelope between deliveries, so the id alone decides what is a
    /// duplicate. A request without one gets 400. Check the sender's signature outside the layer,
    /// or a forgery could use up an id.
    ///
    /// Unless the handler answers with a 2xx, the event is in doubt and resends get that failure. To have them run
    /// the handler again, give the scope a hook or, if it is safe to repeat, `retry_doubts`.
    ///
    /// ```
    /// use onceledger::{FOREVER, Ledger, http::IdempotencyLayer};
    ///
    /// let events = Ledger::temporary()?.scope("webhooks").retry_doubts(20).retry_doubts_within(FOREVER);
    /// let layer = IdempotencyLayer::webhook(events, |_parts, body| {
    ///     let event: serde_json::Value = serde_json::from_slice(body).ok()?;
    ///     Some(event["id"].as_str()?.to_owned())
    /// });
    /// # anyhow::Ok(())
    /// ```
    pub fn webhook(
        scope: Scope,
        event_id: impl Fn(&Parts, &[u8]) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let layer = Self::single_tenant(scope).key_from(event_id).require_key();
        layer.with(|options| options.is_webhook = true)
    }

    /// The methods to protect, in place of POST and PATCH. Others pass through.
    pub fn methods(self, methods: impl IntoIterator<Item = Method>) -> Self {
        self.with(|options| options.methods = methods.into_iter().collect())
    }

    /// Answers a request that has no key with 400. By default it passes through.
    pub fn require_key(self) -> Self {
        self.with(|options| options.requires_key = true)
    }

    /// Reads the key from this header, in place of `Idempotency-Key`.
    pub fn header(self, name: HeaderName) -> Self {
        self.with(|options| options.key_source = KeySource::Header(name))
    }

    /// Takes the key, of 1 to 255 characters, from the request's head and body.
    ///
    /// The rest of a retry must still match. For events, use [`webhook`](Self::webhook).
    pub fn key_from(
        self,
        key: impl Fn(&Parts, &[u8]) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|options| options.key_source = KeySource::Closure(Arc::new(key)))
    }

    /// The fields of a JSON body that may change between retries, named as for
    /// [`Fingerprint::of_json_without`](crate::Fingerprint::of_json_without).
    pub fn ignore_json_fields(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|options| options.ignored_fields = fields.into_iter().map(Into::into).collect())
    }

    /// Stores each request until its key is settled, for a reconcile hook to
    /// [read](super::decode_request). By default only its fingerprint is stored.
    pub fn store_requests(self) -> Self {
        self.with(|options| options.stores_requests = true)
    }

    /// How long a duplicate waits for the first response before it gets 409. The default is the
    /// [scope's own wait](Scope::wait_for_duplicates) if it has one, and otherwise 5 seconds.
    pub fn wait_for_duplicates(self, timeout: Duration) -> Self {
        self.with(|options| options.wait = timeout)
    }

    /// How many duplicates may wait at once, in this layer and its clones: 256 by default. The
    /// rest get 409 without waiting.
    pub fn max_waiters(self, count: usize) -> Self {
        let waiters = Semaphore::new(count.min(Semaphore::MAX_PERMITS));
        self.with(|options| options.waiters = Arc::new(waiters))
    }

    /// The statuses that mean that the handler did nothing, so that a retry runs it again. There
    /// are none by default, because a handler can do its work and then pass on any status from
    /// another service. A [`Mark`](super::Mark) says it for one response, and is safer.
    pub fn release_on(self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.with(|options| options.released_statuses = statuses.into_iter().collect())
    }

    /// The largest body of a keyed request, in bytes: 2 MiB by default. A larger one gets 413.
    pub fn max_request_body(self, bytes: usize) -> Self {
        self.with(|options| options.max_request_body = bytes)
    }

    /// The largest response body that is stored, in bytes: 2 MiB by default. A larger one reaches
    /// the first client, and retries get
    /// [`ResponseUnavailable`](super::Problem::ResponseUnavailable).
    pub fn max_response_body(self, bytes: usize) -> Self {
        self.with(|options| options.max_response_body = bytes)
    }

    /// How long a response may stream and still be stored: 4 seconds by default. After that it is
    /// treated like one that is [too large](Self::max_response_body).
    pub fn max_stream_time(self, time: Duration) -> Self {
        self.with(|options| options.max_stream_time = time)
    }

    /// Where the service publishes its idempotency policy. Each [problem](super::Problem)'s type
    /// is then this address with the problem's name as its fragment.
    pub fn policy_url(self, url: Uri) -> Self {
        self.with(|options| options.policy_url = Some(url))
    }

    /// The `WWW-Authenticate` header of the layer's own [401](Problem::CallerUnknown): `Bearer` by
    /// default.
    pub fn challenge(self, challenge: HeaderValue) -> Self {
        self.with(|options| options.challenge = challenge)
    }

    /// The scope that holds `caller`'s keys, for looking one up or erasing them all.
    pub fn scope_of(&self, caller: &str) -> Scope {
        self.0.scope_of(caller)
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Options {
    pub(super) fn explain(&self, problem: Problem) -> Response {
        let mut response = problem.response(self.policy_url.as_ref());
        if response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, self.challenge.clone());
        }
        response
    }

    pub(super) fn scope_of(&self, caller: &str) -> Scope {
        if self.identify.is_none() {
            return self.scope.clone();
        }
        self.scope.scope(caller_scope_name(caller))
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdempotencyLayer").field(&self.0.scope).finish_non_exhaustive()
    }
}
