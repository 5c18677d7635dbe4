//! Requests whose outcome nobody knows.

use std::time::Duration;

use axum::http::{Response, StatusCode};
use axum::{Router, routing::post};
use onceledger::http::{Mark, decode_request, encode_response};
use onceledger::{Cause, Ctx, Ledger, Resolution};
use tower_http::timeout::TimeoutLayer;

use crate::harness::{Reply, Server, Work, keyed, layer, layer_on, scope, serve};
use crate::support::{MILLI, Peer, Scratch, linger, peer_argument, say};

fn panics_at_first(work: &Work) -> Router {
    work.answering(|run| if run == 1 { panic!("in mid-charge") } else { format!("run {run}") })
}

#[tokio::test]
async fn a_panic_leaves_the_key_in_doubt() {
    let (work, scope) = (Work::new(), scope());
    let server = serve(panics_at_first(&work).layer(layer_on(&scope))).await;
    for _ in 0..3 {
        server.post("k").await.assert_problem(500, "in-doubt");
    }
    assert_eq!((work.runs(), scope.get("k").unwrap().unwrap().cause), (1, Some(Cause::Panicked)));

    scope.take_doubt("k").unwrap().unwrap().did_not_happen().unwrap();
    server.post("k").await.assert_fresh("run 2");
}

#[tokio::test]
async fn a_handler_can_say_that_it_does_not_know() {
    let app = Work::new().answering(|_| (StatusCode::ACCEPTED, Mark::OutcomeUnknown, "no answer"));
    let scope = scope();
    let server = serve(app.layer(layer_on(&scope))).await;
    server.post("k").await.assert_fresh("no answer");
    server.post("k").await.assert_replay("no answer");
    assert_eq!(scope.doubts().count(), 1);
}

#[tokio::test]
async fn the_408_of_a_timeout_that_cancelled_the_handler_does_not_free_the_key() {
    let work = Work::held();
    let timeout = TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, 500 * MILLI);
    let server = serve(work.router().layer(timeout).layer(layer())).await;
    assert_eq!(server.post("k").await.status, 408);
    work.finish();
    let retry = server.post("k").await;
    assert_eq!((retry.status, retry.is_replay()), (408, true));
}

#[tokio::test]
async fn a_scope_can_retry_its_doubts() {
    let layer = layer_on(&scope().retry_doubts(2));
    let server = serve(panics_at_first(&Work::new()).layer(layer)).await;
    server.post("k").await.assert_problem(500, "in-doubt");
    server.post("k").await.assert_fresh("run 2");
    server.post("k").await.assert_replay("run 2");
}

/// What a retry gets after a panic, from a scope whose hook is `hook`.
async fn retry_with(hook: fn(&Ctx) -> Resolution) -> Reply {
    let scope = scope()
        .reconcile_with_async(Duration::ZERO, move |ctx| async move { anyhow::Ok(hook(&ctx)) });
    let server = serve(panics_at_first(&Work::new()).layer(layer_on(&scope))).await;
    server.post("k").await.assert_problem(500, "in-doubt");
    server.post("k").await
}

#[tokio::test]
async fn a_hook_decides_what_a_retry_gets() {
    let declined = |_: &Ctx| Resolution::refuse(encode_response(&Response::new("declined")));
    retry_with(declined).await.assert_replay("declined");
    retry_with(|_| Resolution::Retry).await.assert_fresh("run 2");
    retry_with(|_| Resolution::Hold).await.assert_problem(500, "in-doubt");
    let value = retry_with(|_| Resolution::complete(&[7])).await;
    assert_eq!((value.status, &value.body[..]), (200, &b"[7]"[..]));
    assert_eq!(value.headers["content-type"], "application/json");
    let nothing = retry_with(|_| Resolution::complete(onceledger::Payload::unavailable())).await;
    nothing.assert_problem(410, "response-unavailable");
    retry_with(|_| Resolution::refuse(&7)).await.assert_problem(410, "request-refused");
}

#[tokio::test]
async fn after_kill_9_in_mid_handler_the_key_is_in_doubt_until_a_hook_resolves_it() {
    if let Some(path) = peer_argument() {
        let layer = layer_on(&Ledger::open(path).unwrap().scope("api")).store_requests();
        let charge = async || {
            say("charged");
            std::future::pending::<()>().await;
        };
        say(serve(Router::new().route("/charges", post(charge)).layer(layer)).await.0);
        tokio::task::spawn_blocking(linger).await.unwrap();
    }
    let scratch = Scratch::new();
    let request = || keyed("k").uri("/charges?to=7").header("authorization", "secret");
    let mut peer = Peer::start(scratch.ledger());
    let doomed = Server(peer.hear().unwrap().parse().unwrap());
    let (lost, _connection) = doomed.begin(request(), "450").await;
    let killing = tokio::task::spawn_blocking(move || {
        assert_eq!(peer.hear().unwrap(), "charged");
        peer.kill();
    });
    killing.await.unwrap();
    assert!(lost.await.is_err());

    let (work, scope) = (Work::new(), Ledger::open(scratch.ledger()).unwrap().scope("api"));
    let restarted = serve(work.router().layer(layer_on(&scope))).await;
    restarted.send(request(), "450").await.assert_problem(500, "in-doubt");

    let scope = scope.reconcile_with(Duration::ZERO, |ctx| {
        let asked = decode_request(ctx.request().unwrap()).unwrap();
        assert!(asked.headers().is_empty());
        let found = format!("{} {} {}", asked.method(), asked.uri(), asked.body().escape_ascii());
        let response = Response::builder().status(201).header("location", "/charges/1");
        anyhow::Ok(Resolution::complete(encode_response(&response.body(found)?)))
    });
    let reconciling = serve(work.router().layer(layer_on(&scope))).await;
    for server in [reconciling, restarted] {
        let reply = server.send(request(), "450").await;
        reply.assert_replay("POST /charges?to=7 450");
        assert_eq!((reply.status, reply.headers["location"].as_bytes()), (201, &b"/charges/1"[..]));
    }
    assert_eq!(work.runs(), 0);
}
