//! Order within a lane, cancelling, and delays that a release names.

use std::assert_matches;

use onceledger::{Acceptance, Attempt, Error, Ledger, Outcome, Payload, Request, Scope, State};

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, Scratch, state};

/// The lane of `"a1"` is `"a"`.
fn accept(scope: &Scope, keys: &[&str]) {
    for key in keys {
        let request = Request::from(ANY).in_lane(&key[..1]);
        assert_eq!(scope.accept(key, request).unwrap(), Acceptance::New);
    }
}

#[track_caller]
fn take<const N: usize>(scope: &Scope, expected: [&str; N]) -> [Attempt; N] {
    let mut taken = scope.take(99).unwrap();
    taken.sort_by(|a, b| a.key().cmp(b.key()));
    assert_eq!(
        taken.iter().map(|it| str::from_utf8(it.key()).unwrap()).collect::<Vec<_>>(),
        expected
    );
    taken.try_into().unwrap()
}

#[test]
fn an_item_that_is_taken_delayed_or_in_doubt_holds_its_own_lane_and_no_other() {
    let rig = Rig::new();
    let (scope, peer) = (&rig.scope, &rig.peer());
    accept(scope, &["a1", "a2", "b1", "b2", "a3"]);
    accept(&scope.scope("inner"), &["a9"]);
    let [a1, b1] = take(scope, ["a1", "b1"]);
    drop(take(&scope.scope("inner"), ["a9"]));
    take(peer, []);

    a1.release().unwrap();
    b1.complete(&()).unwrap();
    let [b2] = take(peer, ["b2"]);
    b2.refuse(&()).unwrap();
    rig.clock.advance(HOUR);
    let [a1] = take(peer, ["a1"]);
    a1.leave_in_doubt().unwrap();
    rig.ledger.sweep().unwrap();
    take(&rig.peer(), []);
    assert_eq!(scope.get("a1").unwrap().unwrap().lane(), Some("a"));

    scope.take_doubt("a1").unwrap().unwrap().complete(&()).unwrap();
    accept(peer, &["b3"]);
    drop(take(scope, ["a2", "b3"]));
}

#[test]
fn a_doubt_that_is_retried_set_aside_or_forgotten_keeps_the_order() {
    let rig = Rig::new();
    let scope = rig.scope.retry_doubts(2).forget_doubts_after(9 * HOUR);
    accept(&scope, &["a1", "a2"]);
    for _ in 0..2 {
        drop(take(&scope, ["a1"]));
    }
    take(&scope, []);
    rig.clock.advance(9 * HOUR);
    rig.ledger.sweep().unwrap();
    drop(take(&scope, ["a2"]));
}

#[test]
fn a_copy_keeps_the_order() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    accept(&rig.scope, &["a3", "a1", "a2"]);
    let [a3] = take(&rig.scope, ["a3"]);
    a3.release().unwrap();
    rig.ledger.backup(scratch.ledger()).unwrap();
    let copy = Ledger::builder().clock(rig.clock.clone()).open_existing(scratch.ledger());
    let copy = copy.unwrap().scope("charges");
    accept(&copy, &["a0"]);
    rig.clock.advance(HOUR);
    for next in ["a3", "a1", "a2", "a0"] {
        let [item] = take(&copy, [next]);
        item.complete(&()).unwrap();
    }
}

#[test]
fn racing_handles_take_each_lane_in_order_and_one_at_a_time() {
    const ITEMS: usize = 30;
    let rig = Rig::new();
    let done = parking_lot::Mutex::new(Vec::new());
    std::thread::scope(|threads| {
        for lane in ["a", "b"] {
            let (sender, taker, done) = (rig.peer(), rig.peer(), &done);
            threads.spawn(move || {
                (0..ITEMS).for_each(|n| accept(&sender, &[&format!("{lane}{n:02}")]));
            });
            threads.spawn(move || {
                crate::support::eventually("every item is taken", || {
                    for item in taker.take(9).unwrap() {
                        done.lock().push(item.key().to_vec());
                        item.complete(&()).unwrap();
                    }
                    done.lock().len() == 2 * ITEMS
                });
            });
        }
    });
    for lane in *b"ab" {
        assert!(done.lock().iter().filter(|key| key[0] == lane).is_sorted());
    }
}

#[test]
fn only_a_waiting_item_can_be_cancelled_and_no_duplicate_brings_it_back() {
    let scope = Rig::new();
    let scope = &scope.scope;
    accept(scope, &["a1", "a2", "a3", "a4"]);
    assert!(scope.cancel("a1").unwrap() && scope.cancel("a3").unwrap());
    let [a2] = take(scope, ["a2"]);
    for key in ["a1", "a2", "absent"] {
        assert!(!scope.cancel(key).unwrap(), "{key}");
    }
    assert_matches!(scope.accept("a3", ANY), Ok(Acceptance::Duplicate(_)));
    a2.complete(&()).unwrap();
    drop(take(scope, ["a4"]));
    assert_eq!(state(scope, "a3"), Some(State::Refused));
}

#[test]
fn a_release_can_name_its_delay() {
    let rig = Rig::new();
    rig.scope.accept("k", ANY).unwrap();
    let [item] = take(&rig.scope, ["k"]);
    item.record::<Payload, _>(Ok(Outcome::later(5 * HOUR, ()))).unwrap();
    rig.clock.advance((5 * HOUR).saturating_sub(MILLI));
    take(&rig.scope, []);
    rig.clock.advance(MILLI);
    drop(take(&rig.scope, ["k"]));
}

#[test]
fn a_lane_is_refused_where_it_would_mean_nothing() {
    let rig = Rig::new();
    let request = |lane: &str| Request::from(ANY).in_lane(lane);
    assert!(!format!("{:?}", request("secret")).contains("secret"));
    assert_matches!(rig.scope.claim("k", request("a")), Err(Error::Unsupported(_)));
    assert_matches!(rig.scope.accept("k", request(&"a".repeat(257))), Err(Error::TooLarge { .. }));
}
