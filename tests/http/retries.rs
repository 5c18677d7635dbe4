//! The ways that one request comes twice.

use std::time::Duration;

use axum::http::Request;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use onceledger::http::IdempotencyLayer;
use onceledger::{Ledger, ManualClock, State};
use tokio::task::JoinSet;
use tower_layer::Layer;

use crate::harness::{Work, keyed, layer, layer_on, listen, scope, serve, until};
use crate::support::{MILLI, WEEK, state};

#[tokio::test(flavor = "multi_thread")]
async fn a_double_click_runs_once_and_every_click_gets_the_result() {
    let work = Work::held();
    let server = serve(work.router().layer(layer())).await;
    let clicks: JoinSet<_> = (0..64).map(|_| server.post("k")).collect();
    work.started().await;
    work.finish();

    let replies = clicks.join_all().await;
    assert!(replies.iter().all(|reply| reply.status == 201 && reply.body == "run 1"));
    assert_eq!(replies.iter().filter(|reply| !reply.is_replay()).count(), 1);
    assert_eq!(work.runs(), 1);
}

#[tokio::test]
async fn a_client_that_hangs_up_does_not_cancel_the_handler() {
    let (work, scope) = (Work::held(), scope());
    let service = layer_on(&scope).layer(work.router());
    // Served by hyper alone, which also tells when it has dropped the first request.
    let (listener, server) = listen().await;
    let serve_one = async || {
        let stream = TokioIo::new(listener.accept().await.unwrap().0);
        let service = TowerToHyperService::new(service.clone());
        hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await
    };

    let (_lost, connection) = server.begin(keyed("k"), "").await;
    let hang_up = async {
        work.started().await;
        connection.abort();
    };
    assert!(tokio::join!(serve_one(), hang_up).0.is_err());
    assert_eq!(state(&scope, "k"), Some(State::InProgress));

    work.finish();
    until("it is stored", || state(&scope, "k") == Some(State::Completed)).await;
    tokio::join!(server.post("k"), serve_one()).0.assert_replay("run 1");
}

#[tokio::test]
async fn a_duplicate_that_waits_in_vain_gets_409() {
    let work = Work::held();
    let server = serve(work.router().layer(layer().wait_for_duplicates(20 * MILLI))).await;
    let first = tokio::spawn(server.post("k"));
    work.started().await;

    let duplicate = server.post("k").await;
    duplicate.assert_problem(409, "in-progress");
    assert_eq!(duplicate.headers["retry-after"], "1");
    work.finish();
    first.await.unwrap().assert_fresh("run 1");
    server.post("k").await.assert_replay("run 1");
}

#[tokio::test]
async fn only_so_many_duplicates_wait() {
    let work = Work::held();
    let server = serve(work.router().layer(layer().max_waiters(2))).await;
    let _first = tokio::spawn(server.post("k"));
    work.started().await;

    let mut duplicates: JoinSet<_> = (0..5).map(|_| server.post("k")).collect();
    for _ in 0..3 {
        duplicates.join_next().await.unwrap().unwrap().assert_problem(409, "in-progress");
    }
    work.finish();
    for waiter in duplicates.join_all().await {
        waiter.assert_replay("run 1");
    }
}

#[tokio::test]
async fn a_webhook_that_is_delivered_twice_is_handled_once() {
    let work = Work::new();
    let layer = layer().require_key().ignore_json_fields(["delivery"]).key_from(|_, body| {
        Some(serde_json::from_slice::<serde_json::Value>(body).ok()?["id"].as_str()?.to_owned())
    });
    let server = serve(work.router().layer(layer)).await;
    let deliver = |event: &'static str| {
        server.send(Request::post("/hooks").header("content-type", "application/json"), event)
    };

    deliver(r#"{"id": "evt_é", "delivery": 1}"#).await.assert_fresh("run 1");
    deliver(r#"{"id": "evt_é", "delivery": 2}"#).await.assert_replay("run 1");
    deliver(r#"{"id": "evt_2", "delivery": 1}"#).await.assert_fresh("run 2");
    deliver(r#"{"id": ""}"#).await.assert_problem(400, "key-invalid");
    deliver("{}").await.assert_problem(400, "key-missing");
}

#[tokio::test]
async fn a_retry_after_retention_is_a_new_request() {
    let clock = ManualClock::new();
    let scope = Ledger::builder().clock(clock.clone()).temporary().unwrap().scope("api");
    let server = serve(Work::new().router().layer(layer_on(&scope))).await;

    server.post("k").await.assert_fresh("run 1");
    clock.advance(WEEK.saturating_sub(Duration::from_secs(1)));
    server.post("k").await.assert_replay("run 1");
    clock.advance(Duration::from_secs(2));
    server.post("k").await.assert_fresh("run 2");
}

#[tokio::test]
async fn duplicates_and_uploads_hold_no_place_under_an_inner_concurrency_limit() {
    let (slow, scope) = (Work::held(), scope());
    let app = slow.router().route("/quick", axum::routing::post(async || "quick"));
    let limited = layer_on(&scope).layer(tower::limit::ConcurrencyLimit::new(app, 2));
    let server = serve(axum::Router::new().fallback_service(limited)).await;
    let first = tokio::spawn(server.post("k"));
    slow.started().await;

    let duplicates: JoinSet<_> = (0..3).map(|_| server.post("k")).collect();
    let endless = futures_lite::stream::pending::<std::io::Result<String>>();
    let _upload = server.begin(keyed("upload"), axum::body::Body::from_stream(endless)).await;
    let has_met_them = || scope.ledger().stats().unwrap().scopes["api"].duplicates == 3;
    let new_work = async {
        until("the duplicates wait", has_met_them).await;
        server.send(keyed("new").uri("/quick"), "").await
    };
    tokio::time::timeout(Duration::from_mins(1), new_work).await.unwrap().assert_fresh("quick");
    slow.finish();
    first.await.unwrap().assert_fresh("run 1");
    assert!(duplicates.join_all().await.iter().all(crate::harness::Reply::is_replay));
}

#[tokio::test]
async fn a_webhook_goes_by_its_id_alone_and_a_failed_one_is_a_listed_doubt() {
    let (work, scope) = (Work::new(), scope());
    let event_id = |_: &_, body: &[u8]| {
        Some(serde_json::from_slice::<serde_json::Value>(body).ok()?["id"].as_str()?.to_owned())
    };
    let status = |run| axum::http::StatusCode::from_u16(if run == 3 { 500 } else { 200 }).unwrap();
    let app = work.answering(move |run| (status(run), format!("run {run}")));
    let before = serve(app.clone().layer(layer_on(&scope).key_from(event_id))).await;
    let server = serve(app.layer(IdempotencyLayer::webhook(scope.clone(), event_id))).await;
    let deliver = |event: &'static str| server.send(Request::post("/hooks"), event);

    before.send(Request::post("/hooks"), r#"{"id":"old"}"#).await.assert_fresh("run 1");
    deliver(r#"{"id":"old","attempts":[1]}"#).await.assert_replay("run 1");
    deliver(r#"{"id":"e","attempts":[]}"#).await.assert_fresh("run 2");
    deliver(r#"{"id":"e","attempts":[{"n":1}]}"#).await.assert_replay("run 2");
    deliver("{}").await.assert_problem(400, "key-missing");
    deliver(r#"{"id":"fails"}"#).await.assert_fresh("run 3");
    deliver(r#"{"id":"fails"}"#).await.assert_replay("run 3");
    assert_eq!(scope.doubts().next().unwrap().unwrap().key(), b"fails");
}

#[tokio::test]
async fn the_layers_own_401_has_a_challenge() {
    let layer = IdempotencyLayer::new(scope(), |_| None);
    let basic = r#"Basic realm="api""#;
    for (layer, challenge) in
        [(layer.clone(), "Bearer"), (layer.challenge(basic.parse().unwrap()), basic)]
    {
        let reply = serve(Work::new().router().layer(layer)).await.post("k").await;
        reply.assert_problem(401, "caller-unknown");
        assert_eq!(reply.headers["www-authenticate"], challenge);
    }
}
