//! The ways that one request comes twice.

use std::time::Duration;

use axum::http::Request;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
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
