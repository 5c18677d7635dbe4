//! Cut connections, restarts and failovers: nothing runs twice, and nothing acknowledged is lost.

use std::assert_matches;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use onceledger::{Claim, Error, Ledger, Request, Scope, State};
use parking_lot::Mutex;

use crate::harness::proxy::{Mishap, Proxy};
use crate::harness::server::{PASSWORD, Server, url_at};
use crate::site::Site;
use crate::support::{ANY, MILLI, eventually, fill, granted, replayed, state};

const CUTS: [Mishap; 3] = [Mishap::LoseRequest, Mishap::LoseReply, Mishap::DelayRequest];

fn patient() -> onceledger::Builder {
    Ledger::builder().busy_timeout(Duration::from_mins(1))
}

#[test]
fn a_cut_in_mid_commit_goes_unnoticed_by_the_caller() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(patient());
    let (scope, peer) = (ledger.scope("s"), site.open(patient()).scope("s"));
    for mishap in CUTS {
        let key = format!("key-{mishap:?}");
        proxy.trap(&key, mishap);
        let attempt = granted(scope.claim(&key, ANY));
        assert!(proxy.has_sprung());
        assert_eq!(attempt.token(), peer.get(&key).unwrap().unwrap().token);

        proxy.trap(&key, mishap);
        attempt.complete(&7).unwrap();
        assert!(proxy.has_sprung());
        assert_eq!(replayed::<u32>(peer.claim(&key, ANY)), 7);
        assert_eq!(peer.get(&key).unwrap().unwrap().history().len(), 2);
    }
    assert_eq!(ledger.stats().unwrap().scopes["s"].completed, 3);
}

#[test]
fn a_batch_whose_commit_is_cut_is_granted_and_settled_once() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(patient());
    for mishap in CUTS {
        let scope = ledger.scope(format!("{mishap:?}"));
        for marker in ["in progress", "completed"] {
            let keys = if marker == "completed" { 0..5 } else { 5..10 };
            proxy.trap(marker, mishap);
            fill(&scope, keys);
            assert!(proxy.has_sprung());
        }
        assert!(scope.list().map(|entry| entry.unwrap().history().len()).eq([2; 10]));
    }
}

#[test]
fn a_take_whose_commit_is_cut_gives_each_item_once() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(patient());
    let queue = ledger.scope("s");
    for mishap in [Mishap::LoseRequest, Mishap::LoseReply] {
        let key = format!("item-{mishap:?}");
        queue.accept(&key, Request::stored(&7).unwrap()).unwrap();
        proxy.trap(&key, mishap);
        let mut taken = queue.take_within(5, Duration::from_mins(1)).unwrap();
        assert!(proxy.has_sprung());
        assert_eq!(taken.len(), 1);
        taken.remove(0).complete(&()).unwrap();
        assert_eq!(queue.get(&key).unwrap().unwrap().attempt, 1);
    }
}

#[test]
fn a_commit_that_arrives_after_it_was_given_up_takes_no_effect() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(patient());
    let scope = ledger.scope("s");
    proxy.trap("straggler", Mishap::DelayRequest);
    granted(scope.claim("straggler", ANY)).release().unwrap();
    ledger.sweep().unwrap();
    proxy.deliver_late();
    assert_eq!(state(&scope, "straggler"), None);
}

#[test]
fn a_claim_that_nobody_heard_of_is_undone_when_the_network_returns() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(Ledger::builder().busy_timeout(100 * MILLI));
    let peer = site.open(patient()).scope("s");
    proxy.trap_then_silence("unheard", Mishap::LoseReply);
    assert_matches!(ledger.scope("s").claim("unheard", ANY), Err(Error::Io(_)));
    assert!(state(&peer, "unheard").is_some());

    proxy.set_silent(false);
    eventually("the claim is undone", || state(&peer, "unheard").is_none());
}

#[test]
fn an_outcome_that_met_an_outage_is_saved_when_the_network_returns() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(Ledger::builder().busy_timeout(100 * MILLI));
    let peer = site.open(patient()).scope("s");
    let attempt = granted(ledger.scope("s").claim("unsaved", ANY));
    proxy.trap_then_silence("unsaved", Mishap::LoseRequest);
    assert_matches!(attempt.complete(&7), Err(Error::Io(_)));
    assert!(ledger.scope("s").get("unsaved").is_err());

    proxy.set_silent(false);
    eventually("it is saved", || state(&peer, "unsaved") == Some(State::Completed));
    assert_eq!(replayed::<u32>(peer.claim("unsaved", ANY)), 7);
}

#[test]
fn every_call_returns_from_a_silent_network() {
    let site = Site::new();
    let hasty = Ledger::builder().busy_timeout(MILLI);
    let (proxy, ledger) = site.open_remote(hasty.clone());
    proxy.set_silent(true);
    std::thread::scope(|threads| {
        threads.spawn(|| assert!(hasty.connect(url_at(proxy.port, &site.schema)).is_err()));
        threads.spawn(|| assert!(ledger.scope("s").claim("k", ANY).is_err()));
        threads.spawn(|| assert!(ledger.list().next().unwrap().is_err()));
        threads.spawn(|| assert!(ledger.verify().is_err()));
        threads.spawn(|| assert!(ledger.sweep().is_err()));
    });
    drop(ledger);
}

/// Callers on several handles race for the same keys while `disturb` runs, `rounds` times.
fn race_through(rounds: usize, handles: &[Ledger], mut disturb: impl FnMut()) {
    let (runs, acknowledged) = (Mutex::new(HashMap::<usize, u32>::new()), Mutex::new(Vec::new()));
    let (turn, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let call = |scope: Scope| {
        while !is_over.load(SeqCst) {
            let key = turn.fetch_add(1, SeqCst) / 3;
            if let Ok(Claim::Granted(attempt)) = scope.claim(key.to_string(), ANY) {
                *runs.lock().entry(key).or_default() += 1;
                attempt.complete(&key).unwrap();
                acknowledged.lock().push(key);
            }
        }
    };
    std::thread::scope(|threads| {
        for ledger in handles.iter().cycle().take(8) {
            threads.spawn(|| call(ledger.scope("s")));
        }
        let disturbed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for _ in 0..rounds {
                disturb();
                let target = acknowledged.lock().len() + 20;
                eventually("work goes on", || acknowledged.lock().len() >= target);
            }
        }));
        is_over.store(true, SeqCst);
        disturbed.unwrap();
    });

    assert!(runs.lock().values().all(|&runs| runs == 1));
    let (scope, acknowledged) = (handles[0].scope("s"), acknowledged.into_inner());
    for &key in &acknowledged {
        assert_eq!(replayed::<usize>(scope.claim(key.to_string(), ANY)), key);
    }
    assert_eq!(scope.list().count(), acknowledged.len());
    assert!(handles[0].verify().unwrap().is_sound());
}

#[test]
fn work_runs_once_through_cut_connections() {
    let site = Site::new();
    let (proxies, handles): (Vec<Proxy>, Vec<_>) =
        (0..3).map(|_| site.open_remote(patient())).unzip();
    let mut random = fastrand::Rng::with_seed(8);
    race_through(30, &handles, || {
        let proxy = &proxies[random.usize(..3)];
        if random.bool() { proxy.cut_all() } else { proxy.trap("completed", Mishap::LoseReply) }
    });
    drop(handles);
}

#[test]
fn work_runs_once_through_crashes_of_a_server_that_commits_lazily() {
    let server = Server::initialised();
    server.write("data/postgresql.auto.conf", "synchronous_commit = off\nwal_writer_delay = 10s");
    server.start();
    let handles = [(); 2].map(|()| patient().connect(server.url("s")).unwrap());
    server.crash();
    server.start();
    assert_eq!(server.sql("SELECT count(*) FROM s.leases"), "2");
    race_through(4, &handles, || {
        server.crash();
        server.start();
    });
}

fn url_of_both(first: &Server, second: &Server) -> String {
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", first.port, second.port);
    format!("postgres://ledger:{PASSWORD}@{hosts}/postgres")
}

#[test]
fn a_handle_follows_a_failover_unless_its_commits_were_lost() {
    let (primary, standby) = (Server::new(), Server::vacant());
    let [idle, busy] =
        [(); 2].map(|()| patient().connect(url_of_both(&standby, &primary)).unwrap());
    fill(&busy.scope("s"), 0..10);
    let held = granted(idle.scope("s").claim("held", ANY));
    standby.start_as_stale_standby(&primary);
    let refused = Ledger::connect(standby.url("onceledger")).unwrap_err();
    assert!(refused.to_string().contains("read-only"), "{refused}");
    fill(&busy.scope("s"), 10..20);
    primary.crash();
    standby.promote();

    held.complete(&1).unwrap();
    assert_eq!(state(&idle.scope("s"), "9"), Some(State::Completed));
    assert_matches!(busy.scope("s").claim("15", ANY), Err(Error::Damaged(_)));
}
