//! Bodies that are too large, too slow or broken, and a ledger that takes no more.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::{Router, routing::post};
use futures_lite::{StreamExt, stream};
use http_body_util::BodyExt;
use onceledger::{Ledger, http::IdempotencyLayer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::{Reply, Server, Work, keyed, layer, layer_on, scope, serve};
use crate::support::{HOUR, MILLI};

fn chunked(data: &[u8]) -> Body {
    let chunks: Vec<_> = data.chunks(300).map(Bytes::copy_from_slice).map(anyhow::Ok).collect();
    Body::from_stream(stream::iter(chunks))
}

fn noise(size: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(7);
    std::iter::repeat_with(|| rng.u8(..)).take(size).collect()
}

/// Sends a request that never ends, and gives all that the server says before it hangs up.
async fn send_unfinished(server: Server, rest: &str) -> String {
    let mut stream = TcpStream::connect(server.0).await.unwrap();
    let request = format!("POST /charges HTTP/1.1\r\nhost: a\r\nidempotency-key: k\r\n{rest}");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn a_request_over_the_limit_gets_413_before_it_has_all_arrived() {
    let echo = Router::new().route("/charges", post(async |body: Bytes| body));
    let server = serve(echo.layer(layer().max_request_body(1000))).await;

    let declared = "content-length: 1000000000000\r\n\r\n".to_owned();
    let streamed = format!("transfer-encoding: chunked\r\n\r\n3e9\r\n{}", "x".repeat(1001));
    for request in [declared, streamed] {
        let response = send_unfinished(server, &request).await;
        assert!(response.starts_with("HTTP/1.1 413") && response.contains(":body-too-large"));
    }
    assert_eq!(server.send(keyed("k"), chunked(&noise(1000))).await.body, noise(1000));
    assert!(server.send(keyed("k"), noise(1000)).await.is_replay());
}

#[tokio::test]
async fn a_request_that_breaks_off_leaves_its_key_unused() {
    let server = serve(Work::new().router().layer(layer())).await;
    let response = send_unfinished(server, "transfer-encoding: chunked\r\n\r\n1\r\na\r\n?").await;
    assert!(response.starts_with("HTTP/1.1 400") && response.contains(":body-unreadable"));
    server.post("k").await.assert_fresh("run 1");
}

#[tokio::test]
async fn a_response_over_a_limit_reaches_the_first_client_and_never_runs_again() {
    let small_ledger = Ledger::builder().max_payload(1000).temporary().unwrap().scope("api");
    let limited = || layer().max_response_body(1000);
    let cases = [
        (limited(), 1000, true),
        (limited(), 1001, true),
        (limited(), 1001, false),
        (limited(), 100_000, true),
        (layer_on(&small_ledger), 1001, false),
    ];
    for (layer, size, is_chunked) in cases {
        let work = Work::new();
        let body = move |_| if is_chunked { chunked(&noise(size)) } else { noise(size).into() };
        let server = serve(work.answering(body).layer(layer)).await;

        assert_eq!(server.post("k").await.body, noise(size));
        match server.post("k").await {
            retry if size == 1000 => assert_eq!(retry.body, noise(size)),
            retry => retry.assert_problem(410, "response-unavailable"),
        }
        assert_eq!(work.runs(), 1);
    }
}

/// A service whose response is whatever the test feeds it, until the feed is dropped.
async fn streaming(
    layer: IdempotencyLayer,
) -> (Server, async_channel::Sender<anyhow::Result<&'static str>>) {
    let (feed, chunks) = async_channel::unbounded();
    let app = Work::new().answering(move |_| Body::from_stream(chunks.clone()));
    feed.try_send(Ok("first ")).unwrap();
    (serve(app.layer(layer)).await, feed)
}

#[tokio::test]
async fn a_stream_flows_at_once_and_is_stored_even_if_its_client_leaves() {
    let (server, feed) = streaming(layer().max_stream_time(HOUR)).await;
    let (response, connection) = server.begin(keyed("k"), "").await;
    let mut response = response.await.unwrap();
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "first ");
    connection.abort();
    assert!(connection.await.is_err());

    feed.try_send(Ok("last")).unwrap();
    drop(feed);
    server.post("k").await.assert_replay("first last");
}

#[tokio::test]
async fn a_stream_without_end_goes_on_while_retries_hear_that_it_is_done() {
    let by_time = layer().max_stream_time(10 * MILLI);
    let by_size = layer().max_stream_time(Duration::MAX).max_response_body(8);
    for layer in [by_time, by_size] {
        let (server, feed) = streaming(layer).await;
        let response = server.begin(keyed("k"), "").await.0.await.unwrap();
        feed.try_send(Ok("second ")).unwrap();
        server.post("k").await.assert_problem(410, "response-unavailable");

        feed.try_send(Ok("third")).unwrap();
        drop(feed);
        Reply::read(response).await.assert_fresh("first second third");
    }
}

#[tokio::test]
async fn a_stream_of_nothing_but_empty_chunks_settles_too() {
    let nothing = |_| Body::from_stream(stream::repeat(Bytes::new()).map(anyhow::Ok));
    let layer = layer().max_stream_time(10 * MILLI);
    let mut app = Work::new().answering(nothing).layer(layer);
    let mut call =
        || tower_service::Service::call(&mut app, keyed("k").body(Body::empty()).unwrap());
    assert_eq!(call().await.unwrap().status(), 200);
    assert_eq!(call().await.unwrap().status(), 410);
}

#[tokio::test]
async fn a_broken_stream_is_never_passed_off_as_whole() {
    let (server, feed) = streaming(layer().max_stream_time(HOUR)).await;
    let response = server.begin(keyed("k"), "").await.0.await.unwrap();
    feed.try_send(Err(anyhow::anyhow!("broken"))).unwrap();
    assert!(response.collect().await.is_err());
    server.post("k").await.assert_problem(410, "response-unavailable");
}

#[tokio::test]
async fn a_huge_declared_length_takes_no_memory_until_it_arrives() {
    let server = serve(Work::new().router().layer(layer().max_request_body(usize::MAX))).await;
    let mut stream = TcpStream::connect(server.0).await.unwrap();
    let head = "POST /charges HTTP/1.1\r\nidempotency-key: k\r\ncontent-length: 1125899906842624";
    stream.write_all(format!("{head}\r\n\r\n").as_bytes()).await.unwrap();
    stream.write_all(&vec![b'x'; 1 << 20]).await.unwrap();
    stream.shutdown().await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("body-unreadable"), "{reply}");
}

#[tokio::test]
async fn a_full_ledger_gives_503_and_goes_on_replaying() {
    let scope = Ledger::builder().max_size(1 << 20).temporary().unwrap().scope("api");
    let work = Work::new();
    let server = serve(work.answering(|_| "x".repeat(20_000)).layer(layer_on(&scope))).await;
    for key in 0..1000 {
        let reply = server.post(&key.to_string()).await;
        if reply.status != 200 {
            reply.assert_problem(503, "ledger-unavailable");
            assert_eq!((work.runs(), &reply.headers["retry-after"]), (key, &1.into()));
            return assert!(server.post("0").await.is_replay());
        }
    }
    panic!("the ledger never filled");
}

#[tokio::test]
async fn a_failing_ledger_gives_503_and_runs_no_handler() {
    let (work, directory) = (Work::new(), tempfile::tempdir().unwrap());
    let scope = Ledger::open(directory.path()).unwrap().scope("api");
    let server = serve(work.router().layer(layer_on(&scope))).await;
    server.post("k").await.assert_fresh("run 1");

    for file in std::fs::read_dir(directory.path()).unwrap() {
        std::fs::File::create(file.unwrap().path()).unwrap();
    }
    for key in ["new", "k"] {
        server.post(key).await.assert_problem(503, "ledger-unavailable");
    }
    assert_eq!(work.runs(), 1);
}

#[tokio::test]
async fn a_draining_ledger_gives_503_and_lets_handlers_finish() {
    let (work, scope) = (Work::held(), scope());
    let server = serve(work.router().layer(layer_on(&scope))).await;
    let first = tokio::spawn(server.post("k"));
    work.started().await;

    assert_eq!(scope.ledger().drain_async(Duration::ZERO).await, 1);
    server.post("new").await.assert_problem(503, "ledger-unavailable");
    work.finish();
    first.await.unwrap().assert_fresh("run 1");
    server.post("k").await.assert_replay("run 1");
}
