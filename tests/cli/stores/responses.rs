//! Resolving the keys of the HTTP layer.

use axum::body::Body;
use axum::http::{Request, StatusCode, request::Parts};
use axum::{Router, routing::post};
use http_body_util::BodyExt;
use onceledger::http::IdempotencyLayer;
use tower::ServiceExt;

use super::new_site;
use super::site::Site;

fn caller(parts: &Parts) -> Option<String> {
    Some(parts.headers.get("user")?.to_str().ok()?.to_owned())
}

async fn crash() -> StatusCode {
    panic!("after charging")
}

/// What a client gets, from a service whose handlers always end in doubt.
fn charge(site: &Site, path: &str, user: &str) -> String {
    let app = Router::new()
        .route("/timeout", post(async || (StatusCode::BAD_GATEWAY, "timed out")))
        .route("/crash", post(crash))
        .layer(IdempotencyLayer::new(site.ledger().scope("api"), caller));
    let request = Request::post(path).header("idempotency-key", "order-7").header("user", user);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let response = app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name).map_or("-", |value| value.to_str().unwrap());
        let body = body.collect().await.unwrap().to_bytes();
        let body = str::from_utf8(&body).unwrap();
        format!("{} {} {} {body}", head.status.as_u16(), header("content-type"), header("location"))
    })
}

#[test]
fn a_client_gets_the_result_that_its_key_was_resolved_with() {
    for path in ["/timeout", "/crash"] {
        let site = new_site();
        assert!(charge(&site, path, "ann").starts_with('5'));
        let resolve = "resolve order-7 --scope api --caller ann --completed --reason found";
        site.call(resolve).exits(68).says("--status");
        site.call(&format!("{resolve} --result {{\"id\":\"ch_1\"}}")).exits(0);
        assert_eq!(charge(&site, path, "ann"), r#"200 application/json - {"id":"ch_1"}"#);
    }
}

#[test]
fn each_callers_key_is_found_and_given_a_status_headers_and_a_body() {
    let site = new_site();
    for user in ["ann", "bob"] {
        charge(&site, "/timeout", user);
    }
    assert_eq!(site.call("show order-7 --json").exits(0).lines().len(), 2);
    assert_eq!(site.call("show order-7 --json --scope api --caller bob").exits(0).lines().len(), 1);

    let resolve = "resolve order-7 --scope api --reason found --caller";
    let created = format!("{resolve} ann --completed --status 201 --result [1]");
    site.call_with(&created, &["--header", "Location: /a\r\nSet-Cookie: b"]).exits(64);
    site.call_with(&created, &["--header", "Location: /charges/1"]).exits(0);
    assert_eq!(charge(&site, "/timeout", "ann"), "201 application/json /charges/1 [1]");

    site.write("page", "declined");
    let declined = format!("{resolve} bob --refused --result-file page");
    site.call(&declined).exits(68).says("--status");
    site.call(&format!("{declined} --status 402 --header content-type:text/plain")).exits(0);
    assert_eq!(charge(&site, "/timeout", "bob"), "402 text/plain - declined");
}

#[test]
fn an_export_gives_a_client_its_response_and_is_compared_with_its_body() {
    let site = new_site();
    charge(&site, "/timeout", "ann");
    site.write("report.csv", "order,charge\norder-7,ch_1\n");
    let reconcile = "reconcile --scope api report.csv --key-field order --yes";
    site.call(&format!("{reconcile} --apply")).exits(1).says("--result-field");
    site.call(&format!("{reconcile} --apply --result-field charge=id")).exits(0);
    assert_eq!(charge(&site, "/timeout", "ann"), r#"200 application/json - {"id":"ch_1"}"#);

    charge(&site, "/timeout", "bob");
    let resolve = "resolve order-7 --scope api --caller bob --completed --reason found";
    site.call(&format!("{resolve} --status 201 --result {{\"id\":\"ch_2\"}}")).exits(0);
    let report = site.call(&format!("{reconcile} --caller bob --compare charge=id")).exits(1);
    assert!(report.out.contains("charge is ch_2 here, and ch_1 there"), "{}", report.out);
}
