//! The calling side: what `client::send` makes of each answer, and of having none.

use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, Redirect};
use axum::routing::post;
use onceledger::{Attempt, Outcome, client};

use crate::harness::{Server, Work, layer, layer_on, listen, scope, serve};
use crate::support::{ANY, MILLI, granted, in_doubt};

fn request(server: Server) -> reqwest::RequestBuilder {
    reqwest::Client::new().post(format!("http://{}/charges", server.0))
}

fn attempt() -> Attempt {
    granted(scope().claim("k", ANY))
}

async fn said(attempt: &Attempt, request: reqwest::RequestBuilder) -> String {
    match client::send::<reqwest::Error>(attempt, request).await {
        Ok(Outcome::Done(_)) => "done".into(),
        Ok(Outcome::Refused(_)) => "refused".into(),
        Ok(Outcome::NotDone(_)) => "not done".into(),
        Ok(Outcome::Later(delay, _)) => format!("in {delay:?}"),
        _ => "unknown".into(),
    }
}

#[tokio::test]
async fn each_answer_has_its_outcome_at_first_and_after_a_doubt() {
    let (wait, replayed) = (("retry-after", "7"), ("idempotent-replayed", "true"));
    let stripe = |advice| ("stripe-should-retry", advice);
    let cases = [
        (201, vec![], "done", "done"),
        (402, vec![], "refused", "refused"),
        (401, vec![], "not done", "not done"),
        (403, vec![], "refused", "not done"),
        (403, vec![replayed], "refused", "refused"),
        (409, vec![], "not done", "not done"),
        (409, vec![replayed], "refused", "refused"),
        (409, vec![stripe("false")], "refused", "refused"),
        (400, vec![stripe("true")], "not done", "not done"),
        (429, vec![wait], "in 7s", "in 7s"),
        (429, vec![("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")], "in 0ns", "in 0ns"),
        (429, vec![], "unknown", "unknown"),
        (429, vec![wait, replayed], "unknown", "unknown"),
        (408, vec![], "unknown", "unknown"),
        (503, vec![wait], "in 7s", "in 7s"),
        (503, vec![wait, replayed], "unknown", "unknown"),
        (500, vec![wait, stripe("true")], "unknown", "unknown"),
        (307, vec![("location", "/elsewhere")], "unknown", "unknown"),
    ];
    let scope = scope();
    let first = granted(scope.claim("first", ANY));
    drop(scope.claim("retry", ANY));
    let retry = in_doubt(scope.claim("retry", ANY)).retry().unwrap();
    for (status, headers, at_first, after_doubt) in cases {
        let sent = headers.clone();
        let answer = move |_| (StatusCode::from_u16(status).unwrap(), AppendHeaders(sent.clone()));
        let server = serve(Work::new().answering(answer)).await;
        let outcomes = [said(&first, request(server)).await, said(&retry, request(server)).await];
        assert_eq!(outcomes, [at_first, after_doubt], "{status} {headers:?}");
    }
}

#[tokio::test]
async fn only_a_request_that_never_left_is_not_done() {
    let (attempt, closed) = (attempt(), listen().await.1);
    assert_eq!(said(&attempt, request(closed)).await, "not done");
    assert_eq!(said(&attempt, request(closed).header("bad\n", "")).await, "not done");

    // Connecting stalls once a listener's backlog is full.
    #[cfg(target_os = "linux")]
    {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = socket.listen(0).unwrap();
        let full = Server(listener.local_addr().unwrap());
        let _queued = tokio::net::TcpStream::connect(full.0).await.unwrap();
        assert_eq!(said(&attempt, request(full).timeout(200 * MILLI)).await, "not done");
    }

    let slow = serve(Work::held().router()).await;
    assert_eq!(said(&attempt, request(slow).timeout(500 * MILLI)).await, "unknown");
    // The work is done, and then the redirect leads nowhere, or to a page that says "OK".
    for target in [closed, serve(Work::new().router()).await] {
        let redirect = move |_| Redirect::to(&format!("http://{}/receipt", target.0));
        let server = serve(Work::new().answering(redirect)).await;
        for body in ["", "amount=450"] {
            assert_eq!(said(&attempt, request(server).body(body)).await, "unknown");
        }
    }
}

#[tokio::test]
async fn the_server_gets_the_downstream_key_and_the_body_with_its_length() {
    let echo = async |headers: HeaderMap, body: String| {
        let header = |name: &str| headers[name].to_str().unwrap().to_owned();
        axum::Json([header("idempotency-key"), header("content-length"), body])
    };
    let (attempt, server) = (attempt(), serve(Router::new().route("/charges", post(echo))).await);
    let sent = client::send::<reqwest::Error>(&attempt, request(server).body("amount=450")).await;
    let Ok(Outcome::Done(reply)) = sent else { panic!("{sent:?}") };
    assert_eq!(reply.json::<[&str; 3]>().unwrap(), [attempt.downstream_key(), "10", "amount=450"]);
}

#[tokio::test]
async fn the_problems_of_our_own_layer_are_understood() {
    let (attempt, work, api) = (attempt(), Work::held(), scope());
    let guard = layer_on(&api).wait_for_duplicates(Duration::ZERO).max_response_body(1);
    let server =
        serve(work.router().layer(guard.policy_url("https://example.com/keys".parse().unwrap())))
            .await;
    let meanwhile = async {
        work.started().await;
        let duplicate = said(&attempt, request(server)).await;
        work.finish();
        duplicate
    };
    assert_eq!(
        tokio::join!(said(&attempt, request(server)), meanwhile),
        ("done".into(), "in 1s".into())
    );
    assert_eq!(said(&attempt, request(server)).await, "done", "though its response is unavailable");
    assert_eq!(said(&attempt, request(server).body("changed")).await, "unknown");
    api.ledger().drain_async(Duration::ZERO).await;
    assert_eq!(said(&attempt, request(server).header("idempotency-key", "new")).await, "in 1s");

    let panics = serve(Work::new().answering(|run| assert_eq!(run, 0)).layer(layer())).await;
    assert_eq!(said(&attempt, request(panics)).await, "unknown");
}
