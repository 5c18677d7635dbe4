//! Settling and claiming with one sync.

use std::assert_matches;

use futures_lite::future::{block_on, poll_once};
use onceledger::{Error, Ledger, State};

use crate::support::{ANY, Scratch, granted, in_doubt, replayed, state};

#[test]
fn the_claim_sees_the_outcomes_before_it() {
    let jobs = Ledger::temporary().unwrap().scope("jobs");
    let mut batch = jobs.ledger().batch();
    batch.release(granted(jobs.claim("a", ANY)));
    let (_, again) = batch.commit_and_claim(&jobs, "a", ANY);

    let mut batch = jobs.ledger().batch();
    batch.complete(granted(again), &7);
    assert_eq!(replayed::<u32>(batch.commit_and_claim(&jobs, "a", ANY).1), 7);
}

#[test]
fn each_outcome_and_the_claim_fail_alone() {
    let jobs = Ledger::builder().max_payload(10).temporary().unwrap().scope("jobs");
    let stale = granted(jobs.deadline(std::time::Duration::ZERO).claim("stale", ANY));
    in_doubt(jobs.claim("stale", ANY)).refuse(&()).unwrap();

    let mut batch = jobs.ledger().batch();
    batch.complete(stale, &());
    batch.complete(granted(jobs.claim("large", ANY)), "more than ten bytes");
    batch.leave_in_doubt(granted(jobs.claim("unknown", ANY)));
    let (saved, claim) = batch.commit_and_claim(&jobs, "", ANY);

    assert_matches!(saved[..], [Err(Error::Superseded), Err(Error::ResultNotSaved(_)), Ok(())]);
    assert_matches!(claim, Err(Error::EmptyKey));
    let states = ["stale", "large", "unknown"].map(|key| state(&jobs, key).unwrap());
    assert_eq!(states, [State::Refused, State::Completed, State::InDoubt]);
}

#[test]
fn a_drain_refuses_the_claim_and_saves_the_outcome() {
    let jobs = Ledger::temporary().unwrap().scope("jobs");
    let mut batch = jobs.ledger().batch();
    batch.complete(granted(jobs.claim("a", ANY)), &());
    jobs.ledger().drain(std::time::Duration::ZERO);
    let (saved, claim) = batch.commit_and_claim(&jobs, "b", ANY);
    assert_matches!((&saved[..], claim), ([Ok(())], Err(Error::Draining)));
}

#[test]
fn cancelling_saves_the_outcome_and_gives_the_claim_back() {
    let jobs = Ledger::temporary().unwrap().scope("jobs");
    for n in 0..50 {
        let mut batch = jobs.ledger().batch();
        batch.complete(granted(jobs.claim(n.to_string(), ANY)), &());
        let polled = block_on(poll_once(batch.commit_and_claim_async(&jobs, "next", ANY)));
        if let Some((_, claim)) = polled {
            granted(claim).release().unwrap();
        }
        assert_eq!(state(&jobs, n.to_string()), Some(State::Completed));
        assert_eq!(state(&jobs, "next"), None);
    }
}

#[test]
fn attempts_of_other_handles_and_ledgers_settle_where_they_belong() {
    let scratch = Scratch::new();
    let open = || Ledger::open(scratch.ledger()).unwrap();
    let scopes = [open(), open(), Ledger::temporary().unwrap()].map(|ledger| ledger.scope("jobs"));
    let mut batch = scopes[2].ledger().batch();
    for (n, scope) in scopes.iter().enumerate() {
        batch.complete(granted(scope.claim(n.to_string(), ANY)), &n);
    }
    let (saved, claim) = block_on(batch.commit_and_claim_async(&scopes[0], "2", ANY));
    assert_matches!(saved[..], [Ok(()), Ok(()), Ok(())]);
    granted(claim).release().unwrap();
    for (n, scope) in scopes.iter().enumerate() {
        assert_eq!(replayed::<usize>(scope.claim(n.to_string(), ANY)), n);
    }
}
