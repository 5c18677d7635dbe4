//! A server, a client, and a handler that counts its runs.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Request, Response, StatusCode, request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use onceledger::http::IdempotencyLayer;
use onceledger::{Ledger, Scope};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::support::{HOUR, MILLI};

pub fn scope() -> Scope {
    Ledger::temporary().unwrap().scope("api")
}

/// Its duplicates wait for as long as it takes, however slow the machine.
pub fn layer_on(scope: &Scope) -> IdempotencyLayer {
    IdempotencyLayer::single_tenant(scope.clone()).wait_for_duplicates(HOUR)
}

pub fn layer() -> IdempotencyLayer {
    layer_on(&scope())
}

/// Work that counts its runs, and can be kept from finishing.
#[derive(Clone)]
pub struct Work {
    runs: Arc<AtomicU32>,
    may_finish: watch::Sender<bool>,
}

impl Work {
    pub fn new() -> Self {
        Self { runs: Arc::default(), may_finish: watch::Sender::new(true) }
    }

    pub fn held() -> Self {
        let work = Self::new();
        work.may_finish.send_replace(false);
        work
    }

    pub fn finish(&self) {
        self.may_finish.send_replace(true);
    }

    pub fn runs(&self) -> u32 {
        self.runs.load(Ordering::SeqCst)
    }

    pub async fn started(&self) {
        until("the handler starts", || self.runs() > 0).await;
    }

    pub async fn run(&self) -> u32 {
        let run = self.runs.fetch_add(1, Ordering::SeqCst) + 1;
        self.may_finish.subscribe().wait_for(|&may| may).await.unwrap();
        run
    }

    /// Answers every request with "run 1", "run 2" and so on.
    pub fn router(&self) -> Router {
        self.answering(|run| (StatusCode::CREATED, format!("run {run}")))
    }

    pub fn answering<R: axum::response::IntoResponse>(
        &self,
        answer: impl Fn(u32) -> R + Clone + Send + Sync + 'static,
    ) -> Router {
        let work = self.clone();
        let handler = move |_: Bytes| async move { answer(work.run().await).into_response() };
        Router::new().route("/{*path}", axum::routing::any(handler))
    }
}

pub async fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let waiting = async {
        while !is_so() {
            tokio::time::sleep(2 * MILLI).await;
        }
    };
    let in_time = tokio::time::timeout(Duration::from_mins(1), waiting).await;
    assert!(in_time.is_ok(), "gave up waiting until {what}");
}

#[derive(Clone, Copy)]
pub struct Server(pub SocketAddr);

pub async fn listen() -> (TcpListener, Server) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = Server(listener.local_addr().unwrap());
    (listener, server)
}

pub async fn serve(app: Router) -> Server {
    let (listener, server) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());
    server
}

pub fn keyed(key: &str) -> request::Builder {
    Request::post("/charges").header("idempotency-key", key.as_bytes())
}

impl Server {
    /// Gives the response to come, and the connection, which hangs up if it is aborted.
    pub async fn begin(
        self,
        request: request::Builder,
        body: impl Into<Body>,
    ) -> (impl Future<Output = hyper::Result<Response<Incoming>>>, JoinHandle<hyper::Result<()>>)
    {
        let stream = TokioIo::new(TcpStream::connect(self.0).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        let request: Request<Body> = request.header("host", "localhost").body(body.into()).unwrap();
        (sender.send_request(request), tokio::spawn(connection))
    }

    pub async fn send(self, request: request::Builder, body: impl Into<Body>) -> Reply {
        Reply::read(self.begin(request, body).await.0.await.unwrap()).await
    }

    pub async fn post(self, key: &str) -> Reply {
        self.send(keyed(key), "").await
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Reply {
    pub async fn read(response: Response<Incoming>) -> Self {
        let (head, body) = response.into_parts();
        let body = body.collect().await.unwrap();
        let trailers = body.trailers().cloned();
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.to_bytes(),
            trailers,
        }
    }

    pub fn is_replay(&self) -> bool {
        self.headers.get("idempotent-replayed").is_some_and(|value| value == "true")
    }

    #[track_caller]
    pub fn assert_fresh(&self, body: &str) {
        assert!(self.body == body && !self.is_replay(), "expected {body:?} anew, got {self:?}");
    }

    #[track_caller]
    pub fn assert_replay(&self, body: &str) {
        assert!(self.body == body && self.is_replay(), "expected {body:?} again, got {self:?}");
    }

    #[track_caller]
    pub fn assert_problem(&self, status: u16, name: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: serde_json::Value = serde_json::from_slice(&self.body).unwrap();
        assert_eq!(problem["type"], format!("urn:onceledger:{name}"));
        assert_eq!(problem["status"], status);
    }
}
