//! What a retry gets.

use std::io::Read;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::AppendHeaders;
use http_body_util::BodyExt;
use onceledger::State;
use onceledger::http::{IdempotencyLayer, Mark, decode_response};
use tower_http::compression::CompressionLayer;

use crate::harness::{Reply, Work, keyed, layer, layer_on, scope, serve};
use crate::support::state;

#[tokio::test]
async fn a_replay_has_the_first_status_headers_and_body() {
    let headers = [
        ("link", "</a>; rel=\"a, b\""),
        ("link", "</b>: é"),
        ("x-empty", ""),
        ("set-cookie", "session=1"),
        ("keep-alive", "timeout=5"),
        ("connection", "X-Hop"),
        ("x-hop", "1"),
    ]
    .map(|(name, value)| (name, HeaderValue::from_bytes(value.as_bytes()).unwrap()));
    let app = Work::new()
        .answering(move |_| (StatusCode::ACCEPTED, AppendHeaders(headers.clone()), b"\n\n\xFF"));
    let scope = scope();
    let server = serve(app.layer(layer_on(&scope))).await;
    let (first, retry) = (server.post("k").await, server.post("k").await);

    assert!(retry.is_replay());
    assert_eq!((retry.status, &*retry.body), (202, &b"\n\n\xFF"[..]));
    for kept in ["link", "x-empty", "content-type", "content-length"] {
        assert!(first.headers.contains_key(kept));
        assert_eq!(retry.headers.get_all(kept), first.headers.get_all(kept));
    }
    for dropped in ["set-cookie", "keep-alive", "connection", "x-hop"] {
        assert!(first.headers.contains_key(dropped) && !retry.headers.contains_key(dropped));
    }
    let stored = decode_response(scope.get("k").unwrap().unwrap().result().unwrap()).unwrap();
    assert_eq!((stored.status(), stored.body()), (StatusCode::ACCEPTED, &retry.body));
}

#[tokio::test]
async fn trailers_are_replayed() {
    let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 7.into())]);
    let sent = trailers.clone();
    let app = Work::new().answering(move |_| {
        let data = Body::from_stream(futures_lite::stream::once(anyhow::Ok("data")));
        let body = data.with_trailers(std::future::ready(Some(Ok(sent.clone()))));
        ([("trailer", "x-sum")], Body::new(body))
    });
    let server = serve(app.layer(layer())).await;
    for is_retry in [false, true] {
        let reply = server.send(keyed("k").header("te", "trailers"), "").await;
        assert_eq!((reply.is_replay(), reply.trailers), (is_retry, Some(trailers.clone())));
    }
}

/// Whether a retry runs the handler again, after it answered with `status` and `mark`.
async fn runs_again(layer: IdempotencyLayer, status: u16, mark: Option<Mark>) -> bool {
    let work = Work::new();
    let app = work.answering(move |_| (StatusCode::from_u16(status).unwrap(), mark, ()));
    let server = serve(app.layer(layer)).await;
    let (first, retry) = (server.post("k").await, server.post("k").await);
    assert_eq!((first.status, retry.status), (status, status));
    assert_eq!(retry.is_replay(), work.runs() == 1);
    work.runs() == 2
}

#[tokio::test]
async fn no_status_frees_a_key_and_a_failure_is_a_doubt() {
    let scope = scope();
    for status in [204, 303, 307, 400, 401, 402, 403, 408, 409, 422, 429, 500, 503] {
        let scope = scope.scope(status.to_string());
        assert!(!runs_again(layer_on(&scope), status, None).await, "{status}");
        let expected = match status {
            408 | 429 | 500 | 503 => State::InDoubt,
            307 | 400 | 422 => State::Refused,
            _ => State::Completed,
        };
        assert_eq!(state(&scope, "k"), Some(expected), "{status}");
    }
}

#[tokio::test]
async fn a_replay_has_a_fresh_date() {
    let long_ago = "Sun, 06 Nov 1994 08:49:37 GMT";
    let server = serve(Work::new().answering(move |_| [("date", long_ago)]).layer(layer())).await;
    assert_eq!(server.post("k").await.headers["date"], long_ago);
    assert_ne!(server.post("k").await.headers["date"], long_ago);
}

#[tokio::test]
async fn grpc_is_judged_by_its_own_status_in_the_head_or_the_trailers() {
    let scope = scope();
    let cases = [
        ("0", State::Completed),
        ("3", State::Refused),
        ("14", State::InDoubt),
        ("", State::InDoubt),
    ];
    for (code, expected) in cases {
        for is_in_head in [false, true] {
            let status =
                (!code.is_empty()).then(|| ("grpc-status".parse().unwrap(), code.parse().unwrap()));
            let status = HeaderMap::from_iter(status);
            let app = Work::new().answering(move |_| {
                let (head, tail) = if is_in_head {
                    (status.clone(), None)
                } else {
                    (HeaderMap::new(), Some(Ok(status.clone())))
                };
                let body = Body::from_stream(futures_lite::stream::once(anyhow::Ok("data")));
                let body = Body::new(body.with_trailers(std::future::ready(tail)));
                ([("content-type", "application/grpc+proto")], head, body)
            });
            let scope = scope.scope(format!("{code} {is_in_head}"));
            let server = serve(app.layer(layer_on(&scope))).await;
            server.post("k").await.assert_fresh("data");
            server.post("k").await.assert_replay("data");
            assert_eq!(state(&scope, "k"), Some(expected), "{code} {is_in_head}");
        }
    }
}

#[tokio::test]
async fn options_and_marks_override_the_status() {
    let only_400 = || layer().release_on([StatusCode::BAD_REQUEST]);
    assert!(runs_again(only_400(), 400, None).await);
    assert!(!runs_again(only_400(), 403, None).await);
    assert!(runs_again(layer(), 502, Some(Mark::NothingHappened)).await);
    assert!(!runs_again(layer(), 403, Some(Mark::Final)).await);
}

/// The body as a client would read it, and whether it came compressed.
fn decoded(reply: &Reply) -> (String, bool) {
    let Some(encoding) = reply.headers.get("content-encoding") else {
        return (String::from_utf8(reply.body.to_vec()).unwrap(), false);
    };
    assert_eq!(encoding, "gzip");
    let mut text = String::new();
    flate2::read::GzDecoder::new(&*reply.body).read_to_string(&mut text).unwrap();
    (text, true)
}

#[tokio::test]
async fn a_retry_can_read_its_replay_on_either_side_of_compression() {
    let text = "a receipt ".repeat(500);
    for is_inside in [true, false] {
        let (work, answer) = (Work::new(), text.clone());
        let app = work.answering(move |_| answer.clone());
        let server = serve(if is_inside {
            app.layer(CompressionLayer::new()).layer(layer())
        } else {
            app.layer(layer()).layer(CompressionLayer::new())
        })
        .await;
        let accepting = |codings| server.send(keyed("k").header("accept-encoding", codings), "");

        for (codings, gzip) in [("br, gzip", true), ("gzip;q=0.5", true), ("gzip;q=0, br", false)] {
            assert_eq!(decoded(&accepting(codings).await), (text.clone(), gzip), "{codings}");
        }
        assert_eq!(decoded(&server.post("k").await), (text.clone(), false));
        assert_eq!(work.runs(), 1);
    }
}
