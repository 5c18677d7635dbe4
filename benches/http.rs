//! Requests a second through the HTTP layer, beside the same service without it.
//!
//! `cargo bench --features http --bench http`. The method is in `docs/benchmarks.md`.

mod support;

use std::io::Write;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{StatusCode, request::Parts};
use axum::{Json, Router, routing::post};
use onceledger::{Ledger, http::IdempotencyLayer};
use serde::{Deserialize, Serialize};
use support::Fresh;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

const CONNECTIONS: usize = 64;
const ROUNDS: usize = 11;
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Order {
    customer: String,
    currency: String,
    lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    sku: String,
    description: String,
    quantity: u32,
    cents: u64,
}

/// An order of about `size` bytes of JSON.
fn order(size: u64) -> Vec<u8> {
    let line = |n| Line {
        sku: format!("sku-{n:08}"),
        description: "Loose-leaf black tea, first flush, 250 g tin".to_owned(),
        quantity: 2,
        cents: 1000 + n % 9000,
    };
    let line_size = serde_json::to_vec(&line(0)).unwrap().len() as u64 + 1;
    let lines = (0..size / line_size).map(line).collect();
    serde_json::to_vec(&Order { customer: "cus_1".into(), currency: "eur".into(), lines }).unwrap()
}

fn service() -> Router {
    let echo = async |Json(order): Json<Order>| (StatusCode::CREATED, Json(order));
    Router::new().route("/orders", post(echo))
}

fn user(parts: &Parts) -> Option<String> {
    Some(parts.headers.get("x-user")?.to_str().ok()?.to_owned())
}

/// The service, on a runtime of its own, until that is dropped.
fn serve(app: Router) -> (Runtime, SocketAddr) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app.into_make_service()).into_future());
    (runtime, address)
}

/// A client that does as little as it can, since its work would flatter the ratios.
struct Connection {
    stream: TcpStream,
    request: Vec<u8>,
    key_at: usize,
    response: Vec<u8>,
}

impl Connection {
    async fn open(address: SocketAddr, body: &[u8]) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut request = b"POST /orders HTTP/1.1\r\nhost: localhost\r\nx-user: user-1\r\n\
            content-type: application/json\r\nidempotency-key: "
            .to_vec();
        let key_at = request.len();
        request.extend(support::key(0));
        write!(request, "\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
        request.extend(body);
        Self { stream, request, key_at, response: Vec::with_capacity(body.len() + 1024) }
    }

    /// Whether the response is a replay.
    async fn post(&mut self, n: u64, body_size: usize) -> bool {
        let key = support::key(n);
        self.request[self.key_at..][..key.len()].copy_from_slice(&key);
        self.stream.write_all(&self.request).await.unwrap();
        self.response.clear();
        loop {
            assert_ne!(self.stream.read_buf(&mut self.response).await.unwrap(), 0);
            let mut headers = [httparse::EMPTY_HEADER; 8];
            let mut head = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(head_size) = head.parse(&self.response).unwrap() {
                assert_eq!(head.code, Some(201));
                if self.response.len() == head_size + body_size {
                    return head.headers.iter().any(|header| header.name == "idempotent-replayed");
                }
            }
        }
    }
}

/// Requests a second, and their number. It cycles through `keys`.
async fn load(address: SocketAddr, body: &[u8], keys: Range<u64>, replays: bool) -> (f64, u64) {
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        connections.push(Connection::open(address, body).await);
    }
    let (sent, size, started) = (Arc::new(Fresh::default()), body.len(), Instant::now());
    let mut clients = JoinSet::new();
    for mut connection in connections {
        let (sent, keys) = (sent.clone(), keys.clone());
        clients.spawn(async move {
            while started.elapsed() < PERIOD {
                let n = keys.start + sent.take(1).start % (keys.end - keys.start);
                assert_eq!(connection.post(n, size).await, replays);
            }
        });
    }
    clients.join_all().await;
    let count = sent.take(0).start;
    (f64::from(u32::try_from(count).unwrap()) / started.elapsed().as_secs_f64(), count)
}

/// For each round, the rates of the bare service, of new keys, of replays of those keys, and of
/// replays of the oldest keys.
fn rounds(client: &Runtime, body: &[u8]) -> [[f64; 4]; ROUNDS] {
    let directory = support::scratch();
    let ledger = Ledger::open(directory.path().join("ledger")).unwrap();
    let (_server, bare) = serve(service());
    let (_server, layered) =
        serve(service().layer(IdempotencyLayer::new(ledger.scope("api"), user)));
    let load = |address, keys, replays| client.block_on(load(address, body, keys, replays));

    // A new ledger grows its journal, and holds its first keys in memory.
    let mut stored = 0;
    (0..3).for_each(|_| stored += load(layered, stored..u64::MAX, false).1);
    let oldest = 0..stored / 2;
    std::array::from_fn(|_| {
        let (bare, _) = load(bare, 0..u64::MAX, false);
        let (new, count) = load(layered, stored..u64::MAX, false);
        stored += count;
        let (recent, _) = load(layered, stored - count..stored, true);
        [bare, new, recent, load(layered, oldest.clone(), true).0]
    })
}

fn main() {
    let client = Builder::new_current_thread().enable_all().build().unwrap();
    println!("requests a second at {CONNECTIONS} connections, median of {ROUNDS} rounds\n");
    println!(
        "| body | no layer | new keys | replays | replays of older keys |\n|---|--:|--:|--:|--:|"
    );
    for (name, size) in [("1 KB", 1_000), ("1 MB", 1_000_000)] {
        let rounds = rounds(&client, &order(size));
        let [bare, layered @ ..] = [0, 1, 2, 3].map(|column| {
            let mut rates = rounds.map(|rates| rates[column]);
            rates.sort_by(f64::total_cmp);
            rates[ROUNDS / 2]
        });
        let cells = layered.map(|rate| format!("{rate:.0} ({:.0}%)", 100.0 * rate / bare));
        println!("| {name} | {bare:.0} | {} |", cells.join(" | "));
    }
}
