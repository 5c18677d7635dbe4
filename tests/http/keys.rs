//! Which requests share a record.

use axum::http::{HeaderName, Method, Request, Uri, request::Parts};
use axum::{Extension, Router, routing::post};
use onceledger::http::IdempotencyLayer;
use onceledger::{Ctx, Ledger};

use crate::harness::{Work, keyed, layer, scope, serve};
use crate::support::Scratch;

fn user(parts: &Parts) -> Option<String> {
    Some(parts.headers.get("x-user")?.to_str().ok()?.to_owned())
}

#[tokio::test]
async fn quoted_and_bare_spellings_are_one_key() {
    let server = serve(Work::new().router().layer(layer())).await;
    server.post(r"a b\c").await.assert_fresh("run 1");
    server.post(r#""a b\\c""#).await.assert_replay("run 1");
    server.post(r#""a b\\c";parameter=1"#).await.assert_replay("run 1");
    server.post(r"A b\c").await.assert_fresh("run 2");

    let longest = "k".repeat(255);
    server.post(&longest).await.assert_fresh("run 3");
    server.post(&format!("\"{longest}\"")).await.assert_replay("run 3");
}

#[tokio::test]
async fn bad_keys_get_400() {
    let work = Work::new();
    let server = serve(work.router().layer(layer())).await;
    let long = "k".repeat(256);
    for key in ["", "\"\"", "\"open", "\"a\"b", r#""a\n""#, "a, b", "\"a\", \"a\"", "é", &long] {
        server.post(key).await.assert_problem(400, "key-invalid");
    }
    let repeated = keyed("k").header("idempotency-key", "k");
    server.send(repeated, "").await.assert_problem(400, "key-invalid");
    assert_eq!(work.runs(), 0);
}

#[tokio::test]
async fn only_keyed_posts_and_patches_are_protected() {
    let server = serve(Work::new().router().layer(layer())).await;
    server.send(Request::post("/charges"), "").await.assert_fresh("run 1");
    server.send(Request::post("/charges"), "").await.assert_fresh("run 2");
    server.send(keyed("k").method("PUT"), "").await.assert_fresh("run 3");
    server.send(keyed("k").method("PATCH"), "").await.assert_fresh("run 4");
    server.send(keyed("k").method("PATCH"), "").await.assert_replay("run 4");
}

#[tokio::test]
async fn the_methods_and_the_header_can_be_chosen() {
    let layer = layer().methods([Method::DELETE]).header(HeaderName::from_static("request-id"));
    let server = serve(Work::new().router().layer(layer)).await;
    let send = |method| server.send(keyed("\"bad").method(method).header("request-id", "k"), "");
    send("DELETE").await.assert_fresh("run 1");
    send("DELETE").await.assert_replay("run 1");
    send("POST").await.assert_fresh("run 2");
}

#[tokio::test]
async fn a_closure_that_finds_no_key_passes_the_body_on() {
    let echo = Router::new().route("/charges", post(async |body: String| body));
    let server = serve(echo.layer(layer().key_from(|_, _| None))).await;
    for body in ["one", "two"] {
        server.send(keyed("k"), body).await.assert_fresh(body);
    }
}

#[tokio::test]
async fn one_route_can_require_a_key_under_a_layer_for_all() {
    let layer = layer();
    let key = async |Extension(ctx): Extension<Ctx>| ctx.key().to_vec();
    let app = Work::new().router().route("/charges", post(key).layer(layer.clone().require_key()));
    let server = serve(app.layer(layer)).await;

    server.send(Request::post("/charges"), "").await.assert_problem(400, "key-missing");
    server.send(Request::post("/notes"), "").await.assert_fresh("run 1");
    server.post("order-7").await.assert_fresh("order-7");
    server.post("order-7").await.assert_replay("order-7");
}

#[tokio::test]
async fn callers_never_share_a_key() {
    let work = Work::new();
    let layer = IdempotencyLayer::new(scope(), user);
    let server = serve(work.router().layer(layer.clone())).await;
    let post_as = |user| server.send(keyed("k").header("x-user", user), "same");

    post_as("ann").await.assert_fresh("run 1");
    post_as("bob").await.assert_fresh("run 2");
    post_as("ann").await.assert_replay("run 1");
    post_as("").await.assert_problem(401, "caller-unknown");
    server.post("k").await.assert_problem(401, "caller-unknown");
    server.send(Request::post("/charges"), "").await.assert_fresh("run 3");

    assert_eq!(layer.scope_of("ann").expire_all().unwrap(), 1);
    post_as("ann").await.assert_fresh("run 4");
    post_as("bob").await.assert_replay("run 2");
}

#[tokio::test]
async fn callers_cookies_and_requests_stay_off_the_disk() {
    let scratch = Scratch::new();
    let layer = IdempotencyLayer::new(Ledger::open(scratch.ledger()).unwrap().scope("api"), user);
    let app = Work::new().answering(|_| ([("set-cookie", "the-session")], "the-receipt"));
    let server = serve(app.layer(layer)).await;
    server.send(keyed("k").header("x-user", "the-caller"), "the-card").await;

    let files = std::fs::read_dir(scratch.ledger()).unwrap();
    let disk: Vec<_> = files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let holds =
        |text: &str| disk.iter().any(|file| memchr::memmem::find(file, text.as_bytes()).is_some());
    assert!(holds("the-receipt"));
    assert!(!holds("the-caller") && !holds("the-session") && !holds("the-card"));
}

#[tokio::test]
async fn problems_can_point_at_a_published_policy() {
    let layer = layer().policy_url(Uri::from_static("https://api.example/idempotency"));
    let reply = serve(Work::new().router().layer(layer)).await.post("").await;
    let problem: serde_json::Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(problem["type"], "https://api.example/idempotency#key-invalid");
}
