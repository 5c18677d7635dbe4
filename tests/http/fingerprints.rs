//! What counts as the same request.

use axum::Router;
use onceledger::http::IdempotencyLayer;

use crate::harness::{Reply, Server, Work, keyed, layer, scope, serve};

async fn send(server: Server, key: &str, content_type: &str, body: &str) -> Reply {
    server.send(keyed(key).header("content-type", content_type), body.to_owned()).await
}

#[tokio::test]
async fn a_changed_amount_gets_422_while_running_and_when_done() {
    let work = Work::held();
    let server = serve(work.router().layer(layer())).await;
    let charge = move |body| send(server, "k", "application/json", body);
    let first = tokio::spawn(charge(r#"{"amount": 10}"#));
    work.started().await;

    charge(r#"{"amount": 99}"#).await.assert_problem(422, "key-reused");
    work.finish();
    first.await.unwrap().assert_fresh("run 1");
    charge(r#"{"amount": 99}"#).await.assert_problem(422, "key-reused");
    charge(r#"{"amount": 10}"#).await.assert_replay("run 1");
}

#[tokio::test]
async fn the_method_path_and_query_count() {
    let server = serve(Work::new().router().layer(layer())).await;
    server.post("k").await.assert_fresh("run 1");
    for other in
        [keyed("k").method("PATCH"), keyed("k").uri("/refunds"), keyed("k").uri("/charges?a")]
    {
        server.send(other, "").await.assert_problem(422, "key-reused");
    }
}

#[tokio::test]
async fn the_prefix_that_a_nested_router_strips_counts() {
    let app = Router::new().nest("/accounts/{id}", Work::new().router().layer(layer()));
    let server = serve(app).await;
    server.send(keyed("k").uri("/accounts/1/charges"), "").await.assert_fresh("run 1");
    server.send(keyed("k").uri("/accounts/2/charges"), "").await.assert_problem(422, "key-reused");
}

#[tokio::test]
async fn json_is_compared_by_meaning_at_any_size() {
    let types = ["application/json", "Application/JSON;charset=UTF-8", "application/vnd.api+json"];
    for padding in ["x".to_owned(), "x".repeat(200_000)] {
        let server = serve(Work::new().router().layer(layer())).await;
        let first = format!(r#"{{"a":[1,2],"b":"{padding}"}}"#);
        send(server, "k", types[0], &first).await.assert_fresh("run 1");
        for content_type in types {
            let reordered = format!(r#"{{ "b": "{padding}", "\u0061": [1.0, 2] }}"#);
            send(server, "k", content_type, &reordered).await.assert_replay("run 1");
        }
        let swapped = first.replace("1,2", "2,1");
        send(server, "k", types[0], &swapped).await.assert_problem(422, "key-reused");
    }
}

#[tokio::test]
async fn other_bodies_and_broken_json_are_compared_byte_for_byte() {
    let server = serve(Work::new().router().layer(layer())).await;
    let deep = "[".repeat(10_000) + &"]".repeat(10_000);
    let bodies = [("text/plain", "{}"), ("application/json", "{"), ("application/json", &deep)];
    for (run, (content_type, body)) in (1..).zip(bodies) {
        let key = format!("run {run}");
        send(server, &key, content_type, body).await.assert_fresh(&key);
        send(server, &key, content_type, body).await.assert_replay(&key);
        send(server, &key, content_type, &format!("{body} "))
            .await
            .assert_problem(422, "key-reused");
    }
}

#[tokio::test]
async fn multipart_is_compared_whatever_its_boundary() {
    let server = serve(Work::new().router().layer(layer())).await;
    let upload = async |boundary: &str, name: &str, file: &str| {
        let body = format!(
            "--{boundary}\r\ncontent-disposition: form-data; name=\"{name}\"\r\n\r\n{file}\r\n\
             --{boundary}\r\ncontent-disposition: form-data; name=\"n\"\r\n\r\n1\r\n--{boundary}--\r\n"
        );
        send(server, "k", &format!("multipart/form-data; boundary=\"{boundary}\""), &body).await
    };
    upload("One", "file", "text --One").await.assert_fresh("run 1");
    upload("--AnOther=2", "file", "text --One").await.assert_replay("run 1");
    upload("Two", "file", "text --Two").await.assert_problem(422, "key-reused");
    upload("One", "other", "text --One").await.assert_problem(422, "key-reused");
}

#[tokio::test]
async fn forms_and_queries_are_compared_by_meaning() {
    let first = "to=a+b&n=1&n=2&l[][a]=1&l[][b]=2&city=%E9";
    let same = ["city=%e9&n=1&l[][a]=1&to=a%20b&%6E=2&l%5B%5D[b]=2&"];
    let others = [
        ("n=1&n=2", "n=2&n=1"),
        ("l[][a]=1&l[][b]=2", "l[][b]=2&l[][a]=1"),
        ("%E9", "%E8"),
        ("+", "%2B"),
        ("b&n", "b%26n"),
    ];
    for is_query in [false, true] {
        let server = serve(Work::new().router().layer(layer())).await;
        let send = async |fields: &str| {
            if is_query {
                return server.send(keyed("k").uri(format!("/charges?{fields}")), "").await;
            }
            send(server, "k", "application/x-www-form-urlencoded", fields).await
        };
        send(first).await.assert_fresh("run 1");
        for fields in same {
            send(fields).await.assert_replay("run 1");
        }
        for (from, to) in others {
            send(&first.replace(from, to)).await.assert_problem(422, "key-reused");
        }
    }
}

/// If this changes, a retry across an upgrade gets 422, or finds no key and runs again.
#[tokio::test]
async fn the_stored_fingerprint_and_the_callers_scope_are_stable() {
    let layer = IdempotencyLayer::new(scope(), |_| Some("ann".to_owned()));
    let server = serve(Work::new().router().layer(layer.clone())).await;
    server.send(keyed("k").uri("/charges?a=1"), "amount=450").await.assert_fresh("run 1");
    let entry = layer.scope_of("ann").get("k").unwrap().unwrap();
    assert_eq!(entry.scope(), ["api", "53c89d3fec80fd56c9e17cbf9f7673ea"]);
    assert_eq!(
        entry.fingerprint.to_string(),
        "4d8c2567535d1494da726f83ec9674e909a5b464dc97c5692e397f07d0d0c4a7"
    );
}
