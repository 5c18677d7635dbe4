//! A request that was sent back for its own fault, and the corrected one under the same key.

use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::post;
use axum::{Extension, Form, Json, Router};
use onceledger::Ctx;
use onceledger::http::{IdempotencyLayer, Mark};

use crate::harness::{Work, keyed, layer, layer_on, scope, serve};

#[derive(serde::Deserialize)]
struct Order {
    amount: u32,
}

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

#[tokio::test]
async fn the_same_request_is_replayed_and_the_corrected_one_runs_once() {
    let app = Router::new()
        .route("/json", post(async |Json(order): Json<Order>| order.amount.to_string()))
        .route("/form", post(async |Form(order): Form<Order>| order.amount.to_string()))
        .route("/old", post(async || Redirect::permanent("/json")));
    let server = serve(app.layer(layer())).await;
    let (json, form) =
        (("POST", "/json", JSON, r#"{"amount":5}"#), ("POST", "/form", FORM, "amount=5"));
    let cases = [
        (422, ("POST", "/json", JSON, r#"{"amount":"5"}"#), json),
        (400, ("POST", "/json", JSON, "{"), json),
        (404, ("POST", "/jsno", JSON, json.3), json),
        (405, ("PATCH", "/json", JSON, json.3), json),
        (308, ("POST", "/old", JSON, json.3), json),
        (415, ("POST", "/json", "text/json", json.3), json),
        (415, ("POST", "/form", "", form.3), form),
        (415, ("POST", "/form", "text/plain", form.3), form),
    ];
    for (key, (status, wrong, right)) in cases.into_iter().enumerate() {
        let send = |(method, path, kind, body): (&str, &str, &str, &'static str)| {
            let request = keyed(&key.to_string()).method(method).uri(path);
            server.send(
                if kind.is_empty() { request } else { request.header("content-type", kind) },
                body,
            )
        };
        for is_retry in [false, true] {
            let reply = send(wrong).await;
            assert_eq!((reply.status, reply.is_replay()), (status, is_retry));
        }
        send(right).await.assert_fresh("5");
        send(right).await.assert_replay("5");
        send(wrong).await.assert_problem(422, "key-reused");
    }
}

#[tokio::test]
async fn no_other_response_gives_its_key_up() {
    for (status, mark) in
        [(402, None), (409, None), (429, None), (502, None), (400, Some(Mark::Final))]
    {
        let app = Work::new().answering(move |_| (StatusCode::from_u16(status).unwrap(), mark, ()));
        let server = serve(app.layer(layer())).await;
        assert_eq!(server.send(keyed("k"), "a").await.status, status);
        server.send(keyed("k"), "b").await.assert_problem(422, "key-reused");
    }
}

#[tokio::test]
async fn a_request_that_may_have_had_an_effect_cannot_be_corrected() {
    let status = |run| if run == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::NOT_FOUND };
    let after_a_step = post(async |Extension(ctx): Extension<Ctx>| {
        ctx.save_step_async("charge", &()).await.unwrap();
        StatusCode::UNPROCESSABLE_ENTITY
    });
    for app in [Work::new().answering(status), Router::new().route("/charges", after_a_step)] {
        let scope = scope().retry_doubts(2);
        let server = serve(app.layer(layer_on(&scope))).await;
        server.send(keyed("k"), "a").await;
        assert!([404, 422].contains(&server.send(keyed("k"), "a").await.status));
        server.send(keyed("k"), "b").await.assert_problem(422, "key-reused");
        assert_eq!(scope.doubts().count(), 1);
    }
}

#[tokio::test]
async fn a_webhook_is_handled_only_by_a_2xx() {
    for status in [302, 404, 409, 422] {
        let answer = move |run| StatusCode::from_u16(if run == 1 { status } else { 200 }).unwrap();
        let layer = IdempotencyLayer::webhook(scope().retry_doubts(2), |_, _| Some("e".into()));
        let server = serve(Work::new().answering(answer).layer(layer)).await;
        assert_eq!([server.post("").await.status, server.post("").await.status], [status, 200]);
    }
}
