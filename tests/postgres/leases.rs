//! Holders that fall silent, die, or just take long.

use std::assert_matches;
use std::sync::mpsc;
use std::time::Duration;

use onceledger::{Cause, Claim, Error, Ledger, Request, State};

use crate::harness::proxy::Mishap;
use crate::harness::server::Server;
use crate::site::Site;
use crate::support::{
    ANY, HOUR, MILLI, Peer, eventually, granted, in_doubt, linger, peer_argument, replayed, say,
    state,
};

fn brief() -> onceledger::Builder {
    Ledger::builder().lease(300 * MILLI)
}

#[test]
fn a_silent_holder_is_doubted_and_may_still_complete_unless_someone_took_over() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(brief());
    let (scope, peer) = (ledger.scope("s"), site.open(Ledger::builder()).scope("s"));
    let [untouched, examined, retried] = ["a", "b", "c"].map(|key| granted(scope.claim(key, ANY)));

    proxy.set_silent(true);
    eventually("the lease ends", || state(&peer, "a") == Some(State::InDoubt));
    assert_eq!(peer.get("a").unwrap().unwrap().cause, Some(Cause::HolderDied));
    drop(in_doubt(peer.claim("b", ANY)));
    let successor = in_doubt(peer.claim("c", ANY)).retry().unwrap();
    assert!(successor.token() > retried.token());

    proxy.cut_all();
    proxy.set_silent(false);
    eventually("the lease is renewed", || state(&peer, "a") == Some(State::InProgress));
    untouched.complete(&1).unwrap();
    examined.complete(&2).unwrap();
    assert_matches!(retried.complete(&0), Err(Error::Superseded));
    successor.complete(&3).unwrap();
    assert_eq!(["a", "b", "c"].map(|key| replayed::<u32>(peer.claim(key, ANY))), [1, 2, 3]);
}

#[test]
fn a_lease_is_renewed_unasked_even_without_the_janitor() {
    let site = Site::new();
    let _ledger = site.open(brief().janitor(false));
    outlives_a_lease(&site);
}

fn outlives_a_lease(site: &Site) {
    let end = site.sql("SELECT renewed + length FROM @.leases");
    eventually("it is renewed after it would have ended", || {
        site.sql(&format!("SELECT renewed > {end} FROM @.leases")) == "t"
    });
}

#[test]
fn a_lease_is_renewed_while_a_sweep_and_a_commit_wait_for_the_table() {
    let site = Site::new();
    let ledger = site.open(brief().busy_timeout(HOUR));
    site.sql("CREATE SEQUENCE @.go");
    let locks = |which| {
        site.sql(&format!(
            "SELECT count(*) FROM pg_locks WHERE relation = '@.keys'::regclass AND {which}"
        ))
    };
    std::thread::scope(|threads| {
        // This is the lock that a compaction holds.
        threads.spawn(|| {
            site.sql(
                "DO $$ BEGIN LOCK @.keys;
                FOR n IN 1..9000 LOOP EXIT WHEN (SELECT is_called FROM @.go); PERFORM pg_sleep(0.01);
                END LOOP; END $$",
            )
        });
        eventually("it is locked", || locks("granted AND mode = 'AccessExclusiveLock'") == "1");
        threads.spawn(|| granted(ledger.scope("s").claim("k", ANY)));
        eventually("the janitor and the claim wait", || locks("NOT granted") == "2");
        outlives_a_lease(&site);
        site.end_stall();
    });
}

#[test]
fn a_lease_is_renewed_while_on_error_hears_of_a_failed_renewal() {
    let site = Site::new();
    let (report, reported) = mpsc::sync_channel(0);
    let stuck = move |_: &Error| (0..2).for_each(|_| report.send(()).unwrap_or(()));
    let _ledger = site.open(brief().janitor(false).on_error(stuck));
    let reported = reported;
    site.sql("ALTER TABLE @.leases RENAME TO hidden");
    reported.recv_timeout(HOUR / 60).unwrap();
    site.sql("ALTER TABLE @.hidden RENAME TO leases");
    outlives_a_lease(&site);
}

#[test]
fn a_renewal_gives_up_on_a_silent_connection_however_long_the_busy_timeout() {
    let site = Site::new();
    let (proxy, _ledger) = site.open_remote(brief().janitor(false).busy_timeout(HOUR));
    proxy.trap("SELECT format", Mishap::FallSilent);
    eventually("a renewal is cut off", || proxy.has_sprung());
    outlives_a_lease(&site);
}

#[test]
fn every_holder_gets_one_whole_lease_after_a_crash_a_restart_or_a_failover() {
    if let Some(url) = peer_argument() {
        let scope = Ledger::builder().lease(HOUR).connect(url).unwrap().scope("s");
        let _held = granted(scope.claim("k", ANY));
        say("holding");
        linger();
    }
    let (primary, standby) = (Server::new(), Server::vacant());
    // To the server, a holder that is yet to reconnect looks the same as this one.
    assert_eq!(Peer::start(primary.url("s")).hear().unwrap(), "holding");

    let seen_on =
        |server: &Server| state(&Ledger::connect(server.url("s")).unwrap().scope("s"), "k");
    let outlast_the_lease = |server: &Server| {
        assert_eq!(seen_on(server), Some(State::InProgress));
        server.sql(
            "UPDATE s.leases SET renewed = s.wall() - length;
            UPDATE s.recoveries SET reached = reached - 3600000",
        );
        assert_eq!(seen_on(server), Some(State::InDoubt));
    };
    outlast_the_lease(&primary);
    primary.crash_one_process();
    outlast_the_lease(&primary);
    primary.restart();
    outlast_the_lease(&primary);
    standby.start_as_stale_standby(&primary);
    standby.promote();
    outlast_the_lease(&standby);
}

#[test]
fn a_killed_holder_is_doubted_and_its_queue_items_can_be_retried() {
    if let Some(url) = peer_argument() {
        let scope = brief().connect(url).unwrap().scope("s");
        scope.accept("item", Request::stored(&7).unwrap()).unwrap();
        let _held = (granted(scope.claim("k", ANY)), scope.take(1).unwrap());
        say("holding");
        linger();
    }
    let site = Site::new();
    let mut holder = Peer::start(site.url());
    assert_eq!(holder.hear().unwrap(), "holding");
    holder.kill();

    let scope = site.open(Ledger::builder()).scope("s");
    eventually("the key is in doubt", || match scope.claim("k", ANY).unwrap() {
        Claim::InProgress(_) => false,
        other => in_doubt(Ok(other)).did_not_happen().is_ok(),
    });
    assert!(scope.take(1).unwrap().is_empty());
    let mut retried = scope.retry_doubts(3).take_within(1, Duration::from_mins(1)).unwrap();
    assert_eq!(retried[0].input::<u32>().unwrap(), 7);
    retried.remove(0).complete(&()).unwrap();
}

#[test]
fn a_client_that_falls_silent_with_keys_locked_does_not_keep_them() {
    let site = Site::new();
    let (proxy, ledger) = site.open_remote(Ledger::builder().busy_timeout(MILLI));
    let peer = site.open(Ledger::builder().busy_timeout(Duration::from_mins(1))).scope("s");
    peer.accept("item", Request::stored(&7).unwrap()).unwrap();

    proxy.trap_then_silence(".lock_rows(", Mishap::FallSilent);
    assert!(ledger.scope("s").take(1).is_err());
    let mut taken = peer.take_within(1, Duration::from_mins(1)).unwrap();
    taken.pop().unwrap().complete(&()).unwrap();
    proxy.set_silent(false);
}
