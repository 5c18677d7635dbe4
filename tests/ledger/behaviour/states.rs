use std::assert_matches;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use onceledger::{Cause, Claim, Error, Fingerprint, Outcome, Reason, RunError, State};

use super::Rig;
use crate::support::{ANY, granted, in_doubt, replayed, state};

#[test]
fn a_dropped_or_panicked_attempt_is_in_doubt_at_once_for_every_handle() {
    let rig = Rig::new();
    let peer = rig.peer();
    drop(granted(rig.scope.claim("dropped", ANY)));
    assert_eq!(in_doubt(peer.claim("dropped", ANY)).cause(), Cause::Dropped);

    let work = |_| -> Result<Outcome<(), ()>, ()> { panic!("in mid-work") };
    assert!(catch_unwind(AssertUnwindSafe(|| rig.scope.run("panicked", ANY, work))).is_err());
    assert_eq!(in_doubt(peer.claim("panicked", ANY)).cause(), Cause::Panicked);
}

#[test]
fn a_doubt_goes_to_one_caller_at_a_time() {
    let rig = Rig::new();
    granted(rig.scope.claim("k", ANY)).leave_in_doubt().unwrap();
    let first = in_doubt(rig.scope.claim("k", ANY));
    assert_matches!(rig.peer().claim("k", ANY), Ok(Claim::InProgress(_)));
    assert!(rig.scope.take_doubt("k").unwrap().is_none());
    drop(first);
    rig.peer().take_doubt("k").unwrap().unwrap().refuse("declined").unwrap();
    assert_matches!(rig.scope.claim("k", ANY), Ok(Claim::Refused(why)) if why.decode::<&str>().unwrap() == "declined"
    );
}

#[test]
fn a_redelivery_is_told_busy_and_runs_after_the_release() {
    let rig = Rig::new();
    let holder = granted(rig.scope.claim("message", ANY));
    assert_matches!(rig.peer().claim("message", ANY), Ok(Claim::InProgress(_)));
    holder.release().unwrap();
    granted(rig.peer().claim("message", ANY)).complete(&()).unwrap();
}

#[test]
fn releasing_a_retry_does_not_clear_the_first_doubt() {
    let rig = Rig::new();
    let first = granted(rig.scope.claim("k", ANY));
    let (downstream, token) = (first.downstream_key().to_owned(), first.token());
    first.leave_in_doubt().unwrap();

    let second = in_doubt(rig.scope.claim("k", ANY)).retry().unwrap();
    assert_eq!((second.attempt(), second.downstream_key()), (2, &*downstream));
    assert!(second.token() > token);
    second.release().unwrap();

    let doubt = in_doubt(rig.scope.claim("k", ANY));
    assert_eq!(doubt.cause(), Cause::OutcomeUnknown);
    doubt.did_not_happen().unwrap();
    assert_eq!(granted(rig.scope.claim("k", ANY)).downstream_key(), downstream);
}

#[test]
fn the_retry_policy_stops_at_its_cap() {
    let rig = Rig::new();
    let scope = rig.scope.retry_doubts(3).scope("inherits");
    for attempt in 1..=3 {
        assert_eq!(granted(scope.claim("k", ANY)).attempt(), attempt);
    }
    assert_eq!(in_doubt(scope.claim("k", ANY)).cause(), Cause::OutOfAttempts);
}

#[test]
fn another_amount_is_a_mismatch_in_every_state_and_on_every_path() {
    let rig = Rig::new();
    let (ten, other) = (Fingerprint::of(&10).unwrap(), Fingerprint::of(&99).unwrap());
    let assert_mismatch = || {
        for scope in [rig.scope.clone(), rig.peer()] {
            assert_matches!(scope.claim("k", other), Ok(Claim::Mismatch(_)));
            assert_matches!(scope.claim("k", ANY), Ok(Claim::Mismatch(_)));
            assert_matches!(scope.claim_many([("k", other)])[..], [Ok(Claim::Mismatch(_))]);
            assert_matches!(
                futures_lite::future::block_on(scope.claim_async("k", other)),
                Ok(Claim::Mismatch(_))
            );
        }
    };
    let attempt = granted(rig.scope.claim("k", ten));
    assert_mismatch();
    drop(attempt);
    assert_mismatch();
    in_doubt(rig.scope.claim("k", ten)).complete("receipt").unwrap();
    assert_mismatch();
    rig.ledger.compact().unwrap();
    assert_mismatch();
    assert_eq!(replayed::<String>(rig.scope.claim("k", ten)), "receipt");
}

#[test]
fn scopes_never_collide() {
    let rig = Rig::new();
    let ledger = &rig.ledger;
    let names = [
        (ledger.scope("a:b"), "c"),
        (ledger.scope("a"), "b:c"),
        (ledger.scope("a").scope("b"), "c"),
        (ledger.scope("ab"), "c"),
        (ledger.scope("a"), "bc"),
        (ledger.scope("a").scope("ü"), "c"),
        (ledger.scope("refund"), "c"),
    ];
    let attempts: Vec<_> =
        names.iter().map(|(scope, key)| granted(scope.claim(key, ANY))).collect();
    let downstream: std::collections::HashSet<_> =
        attempts.iter().map(|attempt| attempt.downstream_key()).collect();
    assert_eq!(downstream.len(), names.len());
}

#[test]
fn bad_names_are_refused_and_store_nothing() {
    let rig = Rig::new();
    assert_matches!(rig.scope.claim("", ANY), Err(Error::EmptyKey));
    assert_matches!(rig.scope.get(""), Err(Error::EmptyKey));
    assert_matches!(rig.scope.claim([7; 1025], ANY), Err(Error::TooLarge { limit: 1024, .. }));
    assert_matches!(rig.scope.scope("").claim("k", ANY), Err(Error::EmptyScope));
    assert_matches!(rig.scope.scope("x".repeat(1024)).claim("k", ANY), Err(Error::TooLarge { .. }));
    assert_matches!(rig.scope.note("x".repeat(1025)).expire("k"), Err(Error::TooLarge { .. }));
    assert_eq!(rig.ledger.list().count(), 0);

    granted(rig.scope.claim([0xFF; 1024], ANY)).complete(&1).unwrap();
    assert_eq!(replayed::<u8>(rig.scope.claim([0xFF; 1024], ANY)), 1);
}

#[test]
fn only_a_settled_key_can_be_expired() {
    let rig = Rig::new();
    let attempt = granted(rig.scope.claim("k", ANY));
    assert_matches!(rig.scope.expire("k"), Err(Error::Unsettled));
    attempt.complete(&1).unwrap();
    rig.ledger.compact().unwrap();

    let peer = rig.peer();
    assert_eq!(replayed::<u8>(peer.claim("k", ANY)), 1);
    assert!(rig.scope.expire("k").unwrap());
    assert!(!rig.scope.expire("k").unwrap());
    assert_eq!(state(&peer, "k"), None);
    drop(peer);
    rig.ledger.compact().unwrap();
    assert_eq!(state(&rig.peer(), "k"), None);
}

#[test]
fn run_maps_each_outcome_to_its_state() {
    let rig = Rig::new();
    let run = |key, outcome: Result<Outcome<u8, &'static str>, &'static str>| {
        rig.scope.run(key, ANY, |_| outcome)
    };

    assert_matches!(
        run("a", Ok(Outcome::not_done("no route"))),
        Err(RunError::NotDone("no route"))
    );
    assert!(!run("a", Ok(Outcome::Done(1))).unwrap().replayed);

    assert_matches!(run("b", Err("timeout")), Err(RunError::Unknown("timeout")));
    assert_matches!(run("b", Ok(Outcome::Done(1))), Err(RunError::InDoubt(_)));
    assert_eq!(state(&rig.scope, "b"), Some(State::InDoubt));

    for outcome in [Outcome::refused("declined"), Outcome::Done(1)] {
        let Err(RunError::Refused(why)) = run("c", Ok(outcome)) else { panic!("not refused") };
        assert_eq!(why.decode::<&str>().unwrap(), "declined");
    }
}

#[test]
fn history_keeps_the_first_change_and_the_latest() {
    let rig = Rig::new();
    let scope = rig.scope.retry_doubts(100);
    (0..20).for_each(|_| drop(granted(scope.claim("k", ANY))));
    rig.scope.note("found at the gateway").take_doubt("k").unwrap().unwrap().complete(&()).unwrap();

    let entry = rig.scope.get("k").unwrap().unwrap();
    let [first, .., last] = entry.history() else { panic!("no history") };
    assert_eq!(entry.history().len(), 16);
    assert_eq!((first.from, first.to, first.reason), (None, State::InProgress, Reason::Claimed));
    assert_eq!(
        (last.from, last.reason, last.attempt),
        (Some(State::InDoubt), Reason::Resolved, 20)
    );
    assert_eq!((&*last.note, last.pid), ("found at the gateway", std::process::id()));
}

#[test]
fn draining_refuses_new_claims_and_waits_for_holders() {
    let rig = Rig::new();
    granted(rig.scope.claim("done", ANY)).complete(&1).unwrap();
    let attempt = granted(rig.scope.claim("held", ANY));

    assert!(!rig.ledger.is_draining());
    assert_eq!(rig.ledger.drain(Duration::ZERO), 1);
    assert!(rig.ledger.is_draining());
    assert_matches!(rig.scope.claim("new", ANY), Err(Error::Draining));
    assert_eq!(replayed::<u8>(rig.scope.claim("done", ANY)), 1);
    std::thread::scope(|threads| {
        threads.spawn(|| attempt.complete(&2).unwrap());
        assert_eq!(rig.ledger.drain(Duration::MAX), 0);
        assert_eq!(state(&rig.scope, "held"), Some(State::Completed));
    });
    granted(rig.peer().claim("new", ANY)).release().unwrap();
}
