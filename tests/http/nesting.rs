//! One layer inside another, around one request or around two.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::{Router, routing::post};
use onceledger::http::{IdempotencyLayer, Mark};
use tower_service::Service;

use crate::harness::{Work, keyed, layer, layer_on, scope, serve};

async fn unavailable_layer() -> IdempotencyLayer {
    let scope = scope().scope("inner");
    scope.ledger().drain_async(Duration::ZERO).await;
    layer_on(&scope)
}

#[tokio::test]
async fn a_handler_that_passes_on_another_requests_refusal_does_not_run_again() {
    let did_nothing = |_| (StatusCode::SERVICE_UNAVAILABLE, Mark::NothingHappened, "");
    let refusing = Work::new().router().layer(unavailable_layer().await);
    for receipts in [refusing, Work::new().answering(did_nothing).layer(layer())] {
        let work = Work::new();
        let charges = work.clone();
        let charge = async move || {
            charges.run().await;
            receipts.clone().call(keyed("receipt").body(Body::empty()).unwrap()).await
        };
        let server = serve(Router::new().route("/charges", post(charge)).layer(layer())).await;
        assert_eq!(server.post("k").await.status, 503);
        assert!(server.post("k").await.is_replay());
        assert_eq!(work.runs(), 1);
    }
}

#[tokio::test]
async fn an_inner_layer_that_did_nothing_with_the_same_request_frees_the_outer_key() {
    let did_nothing = |_| (StatusCode::SERVICE_UNAVAILABLE, Mark::NothingHappened, "");
    let refusing = Work::new().router().layer(unavailable_layer().await);
    let other = layer_on(&scope().scope("inner"));
    for app in [refusing, Work::new().answering(did_nothing).layer(other)] {
        let outer = scope();
        let server = serve(app.layer(layer_on(&outer))).await;
        assert_eq!(server.post("k").await.status, 503);
        assert!(outer.get("k").unwrap().is_none());
    }
}

#[tokio::test]
async fn a_status_releases_a_shared_key_only_if_both_layers_say_so() {
    for (strict, runs) in [([true, false], 1), ([false, true], 1), ([false, false], 2)] {
        let (work, layer) = (Work::new(), layer());
        let [inner, outer] = strict.map(|strict| {
            layer.clone().release_on((!strict).then_some(StatusCode::TOO_MANY_REQUESTS))
        });
        let app = work.answering(|_| StatusCode::TOO_MANY_REQUESTS).layer(inner).layer(outer);
        let server = serve(app).await;
        for _ in 0..2 {
            assert_eq!(server.post("k").await.status, 429);
        }
        assert_eq!(work.runs(), runs, "{strict:?}");
    }
}
