//! Workers, the inbox and the HTTP layer, while the network and the server fail.

use std::assert_matches;
use std::collections::VecDeque;

use onceledger::worker::{Delivery, Disposition, Obstacle, Worker};
use onceledger::{Acceptance, Error, Ledger, Outcome, Request, Scope, State};
use parking_lot::Mutex;

use crate::harness::proxy::Mishap;
use crate::harness::server::Server;
use crate::site::Site;
use crate::support::{ANY, HOUR, MILLI, eventually, state};

fn patient() -> onceledger::Builder {
    Ledger::builder().busy_timeout(HOUR / 60)
}

fn hasty() -> onceledger::Builder {
    Ledger::builder().busy_timeout(MILLI)
}

/// Gives one message to a worker.
fn deliver(scope: &Scope, key: &str, mut work: impl FnMut()) -> Disposition<anyhow::Error> {
    let mut said = None;
    let handle = |(): &(), _| {
        work();
        Ok(Outcome::Done(()))
    };
    let batch = [Delivery::new(key, ANY, ())];
    Worker::new(scope).run([batch], handle, |(), disposition| said = Some(disposition)).unwrap();
    said.unwrap()
}

#[test]
fn workers_on_two_hosts_run_each_message_once_through_cut_connections() {
    let (site, runs) = (Site::new(), Mutex::new(Vec::new()));
    let queue = Mutex::new((0..120).map(|turn| turn / 2).collect::<VecDeque<u32>>());
    let work = |seed| {
        let (proxy, ledger) = site.open_remote(patient());
        let mut random = fastrand::Rng::with_seed(seed);
        let next = || queue.lock().pop_front().map(|n| [Delivery::new(n.to_string(), ANY, n)]);
        let handle = |message: &u32, _| {
            runs.lock().push(*message);
            match random.u8(..12) {
                0 => proxy.cut_all(),
                1 => proxy.trap("completed", Mishap::LoseReply),
                2 => proxy.trap("in progress", Mishap::LoseReply),
                3 => proxy.trap("completed", Mishap::LoseRequest),
                _ => {}
            }
            anyhow::Ok(Outcome::Done(()))
        };
        let answer = |message, disposition| match disposition {
            Disposition::Acknowledge(_) => {}
            Disposition::Redeliver { why: Obstacle::Busy, .. } => queue.lock().push_back(message),
            other => panic!("{other:?}"),
        };
        Worker::new(&ledger.scope("s")).run(std::iter::from_fn(next), handle, answer).unwrap();
    };
    std::thread::scope(|threads| [1, 2].map(|seed| drop(threads.spawn(move || work(seed)))));
    let mut runs = runs.into_inner();
    runs.sort_unstable();
    assert!(runs.into_iter().eq(0..60));
}

#[test]
fn a_worker_acknowledges_nothing_while_the_server_is_down_and_repeats_nothing_after() {
    let server = Server::new();
    let scope = hasty().connect(server.url("s")).unwrap().scope("s");
    let is_put_off = |said| matches!(said, Disposition::Redeliver { why: Obstacle::Ledger(_), .. });
    assert!(is_put_off(deliver(&scope, "ran", || server.crash())));
    assert!(is_put_off(deliver(&scope, "waited", || panic!("it ran without a claim"))));

    server.start();
    for (key, has_run) in [("ran", true), ("waited", false)] {
        let said = deliver(&scope, key, || assert!(!has_run));
        assert_matches!(said, Disposition::Acknowledge(settled) if settled.replayed == has_run);
    }
}

#[test]
fn an_inbox_keeps_what_it_acknowledged_through_a_crash_and_hands_it_out_once() {
    let server = Server::new();
    let inbox = hasty().connect(server.url("s")).unwrap().scope("s");
    let accept = |event: u32| inbox.accept(event.to_string(), Request::stored(&event).unwrap());
    assert!((0..5).all(|event| accept(event).unwrap() == Acceptance::New));
    let begun = inbox.take(1).unwrap().remove(0);

    server.crash();
    assert_matches!((accept(5), inbox.take(1)), (Err(Error::Io(_)), Err(Error::Io(_))));
    server.start();
    begun.complete(&()).unwrap();
    assert_matches!(accept(4), Ok(Acceptance::Duplicate(_)));
    assert_eq!(accept(5).unwrap(), Acceptance::New);
    assert!(inbox.take(9).unwrap().iter().map(|item| item.input::<u32>().unwrap()).eq(1..6));
}

#[test]
fn an_item_whose_take_nobody_heard_of_goes_back_to_the_inbox() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(hasty());
    let peer = site.open(patient()).scope("s");
    peer.accept("unheard", Request::stored(&7).unwrap()).unwrap();
    proxy.trap_then_silence("unheard", Mishap::LoseReply);
    assert!(ledger.scope("s").take(1).is_err());
    assert_eq!(state(&peer, "unheard"), Some(State::InProgress));

    proxy.set_silent(false);
    eventually("it is given back", || state(&peer, "unheard") == Some(State::Accepted));
    assert_eq!(peer.take(1).unwrap()[0].attempt(), 1);
}

#[cfg(feature = "http")]
mod http {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use axum::body::Body;
    use axum::{Router, routing::post};
    use onceledger::http::IdempotencyLayer;
    use tower::ServiceExt;

    use super::{HOUR, Ledger, Mishap, Server, Site, hasty, patient};

    fn app(ledger: &Ledger, work: impl Fn() + Clone + Send + Sync + 'static) -> Router {
        let layer = IdempotencyLayer::single_tenant(ledger.scope("api")).wait_for_duplicates(HOUR);
        Router::new().route("/", post(async move || work())).layer(layer)
    }

    /// The status, and whether the response is a replay.
    async fn send(app: Router, key: String) -> (u16, bool) {
        let request = axum::http::Request::post("/").header("idempotency-key", key);
        let response = app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
        (response.status().as_u16(), response.headers().contains_key("idempotent-replayed"))
    }

    #[tokio::test]
    async fn duplicates_on_two_hosts_run_once_through_cut_connections() {
        let (site, runs) = (Site::new(), Arc::new(AtomicU32::new(0)));
        let (proxies, hosts): (Vec<_>, Vec<_>) =
            (0..2).map(|_| site.open_remote(patient())).unzip();
        let counted = runs.clone();
        let work = move || _ = counted.fetch_add(1, SeqCst);
        for (round, mishap) in (1..).zip([Mishap::LoseRequest, Mishap::LoseReply].repeat(3)) {
            let marker = ["in progress", "completed", "order"][round as usize % 3];
            for proxy in &proxies {
                proxy.trap(marker, mishap);
            }
            let mut requests = tokio::task::JoinSet::new();
            for ledger in hosts.iter().cycle().take(6) {
                requests.spawn(send(app(ledger, work.clone()), format!("order-{round}")));
            }
            let mut answers = requests.join_all().await;
            answers.sort_unstable();
            assert_eq!(answers, [[(200, false)].as_slice(), &[(200, true); 5]].concat());
            assert!(proxies.iter().any(crate::harness::proxy::Proxy::has_sprung));
            assert_eq!(runs.load(SeqCst), round);
        }
    }

    #[tokio::test]
    async fn no_handler_runs_while_the_server_is_down_and_one_that_ran_is_replayed_after() {
        let server = Arc::new(Server::new());
        let (ledger, crashing) = (hasty().connect(server.url("s")).unwrap(), server.clone());
        let never = app(&ledger, || panic!("the handler ran"));
        assert_eq!(send(app(&ledger, move || crashing.crash()), "ran".into()).await, (200, false));
        assert_eq!(send(never.clone(), "waited".into()).await, (503, false));

        server.start();
        assert_eq!(send(never, "ran".into()).await, (200, true));
        assert_eq!(send(app(&ledger, || ()), "waited".into()).await, (200, false));
    }
}
