//! Holders that fall silent, die, or just take long.

use std::time::Duration;

use onceledger::{Cause, Claim, Error, Ledger, Request, State};

use crate::harness::proxy::Mishap;
use crate::site::Site;
use crate::support::{
    ANY, MILLI, Peer, eventually, granted, in_doubt, linger, peer_argument, replayed, say, state,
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
    assert!(matches!(retried.complete(&0), Err(Error::Superseded)));
    successor.complete(&3).unwrap();
    assert_eq!(["a", "b", "c"].map(|key| replayed::<u32>(peer.claim(key, ANY))), [1, 2, 3]);
}

#[test]
fn a_lease_is_renewed_unasked_even_without_the_janitor() {
    let site = Site::new();
    let _ledger = site.open(brief().janitor(false));
    let first = site.sql("SELECT renewed + lease FROM @.handles");
    eventually("it outlives its first lease", || {
        site.sql(&format!("SELECT renewed > '{first}' FROM @.handles")) == "t"
    });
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

    proxy.trap_then_silence(".lock(", Mishap::FallSilent);
    assert!(ledger.scope("s").take(1).is_err());
    let mut taken = peer.take_within(1, Duration::from_mins(1)).unwrap();
    taken.pop().unwrap().complete(&()).unwrap();
    proxy.set_silent(false);
}
