//! Accepting work and taking it later.

use std::assert_matches;
use std::collections::BTreeSet;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use onceledger::{
    Acceptance, Attempt, Cause, Claim, Error, Ledger, ManualClock, Request, Resolution, Scope,
    State,
};

use crate::support::{ANY, HOUR, MILLI, Peer, Scratch, WEEK, linger, peer_argument, say, state};

const SECOND: Duration = Duration::from_secs(1);

fn inbox() -> (Scope, ManualClock) {
    let clock = ManualClock::new();
    (Ledger::builder().clock(clock.clone()).temporary().unwrap().scope("hooks"), clock)
}

fn open(path: impl AsRef<std::path::Path>) -> Scope {
    Ledger::builder().segment_size(4096).open(path).unwrap().scope("hooks")
}

fn accept(scope: &Scope, items: std::ops::Range<u32>) {
    let items = items.map(|n| (n.to_string(), Request::stored(&n).unwrap()));
    for accepted in scope.accept_many(items) {
        assert_eq!(accepted.unwrap(), Acceptance::New);
    }
}

/// Completes what was taken, and gives its stored requests.
fn finish(taken: Vec<Attempt>) -> Vec<u32> {
    let finish = |attempt: Attempt| {
        let n = attempt.input().unwrap();
        attempt.complete(&()).unwrap();
        n
    };
    taken.into_iter().map(finish).collect()
}

#[track_caller]
fn take_one(scope: &Scope) -> Attempt {
    scope.take(1).unwrap().pop().expect("an item is due")
}

#[test]
fn accepting_a_known_key_is_an_answer_in_every_state() {
    let (hooks, _) = inbox();
    let expect = |state| {
        let again = |n: u32| hooks.accept("0", Request::stored(&n).unwrap()).unwrap();
        assert_matches!(again(0), Acceptance::Duplicate(known) if known.state == state);
        assert_matches!(again(9), Acceptance::Mismatch(known) if known.state == state);
    };
    accept(&hooks, 0..1);
    expect(State::Accepted);
    assert_matches!(hooks.claim("0", Request::stored(&0).unwrap()), Ok(Claim::InProgress(_)));
    let attempt = take_one(&hooks);
    expect(State::InProgress);
    drop(attempt);
    expect(State::InDoubt);
    hooks.take_doubt("0").unwrap().unwrap().complete(&()).unwrap();
    expect(State::Completed);
    assert!(hooks.take(1).unwrap().is_empty());
}

#[test]
fn each_item_of_a_batch_gets_its_own_answer() {
    let (hooks, _) = inbox();
    let answers = block_on(hooks.accept_many_async(["a", "", "a"].map(|key| (key, ANY))));
    assert_matches!(
        answers[..],
        [Ok(Acceptance::New), Err(Error::EmptyKey), Ok(Acceptance::Duplicate(_))]
    );
    assert!(hooks.take(0).unwrap().is_empty());
    let taken = hooks.take(usize::MAX).unwrap();
    assert_matches!(&taken[..], [only] if matches!(only.input::<()>(), Err(Error::NoRequest)));
}

#[test]
fn items_come_oldest_first_through_flushes_and_reopening() {
    let scratch = Scratch::new();
    let mut taken = Vec::new();
    for round in 0..6 {
        let hooks = open(scratch.ledger());
        (round * 10..round * 10 + 10).for_each(|ten| accept(&hooks, ten * 10..ten * 10 + 10));
        if round % 2 == 0 {
            hooks.ledger().compact().unwrap();
        }
        taken.extend(finish(hooks.take(30).unwrap()));
    }
    taken.extend(finish(open(scratch.ledger()).take(1000).unwrap()));
    assert_eq!(taken, (0..600).collect::<Vec<_>>());
}

#[test]
fn scopes_have_queues_of_their_own_and_waiting_items_never_expire() {
    let (hooks, clock) = inbox();
    accept(&hooks.scope("inner"), 0..1);
    accept(&hooks, 1..2);
    clock.advance(100 * WEEK);
    hooks.ledger().sweep().unwrap();
    assert_eq!(finish(hooks.take(9).unwrap()), [1]);
    assert_eq!(finish(hooks.scope("inner").take(9).unwrap()), [0]);
}

#[test]
fn a_released_item_waits_longer_each_time_and_is_then_set_aside() {
    let (scratch, clock) = (Scratch::new(), ManualClock::new());
    let reopen = || {
        let ledger = Ledger::builder().clock(clock.clone()).open(scratch.ledger()).unwrap();
        ledger.compact().unwrap();
        ledger.scope("hooks").redelivery_delay(SECOND, 5 * SECOND).max_deliveries(5)
    };
    accept(&reopen(), 0..1);
    for delay in [1, 2, 4, 5] {
        take_one(&reopen()).release().unwrap();
        clock.advance(Duration::from_millis(delay * 1000 - 1));
        assert!(reopen().take(1).unwrap().is_empty(), "it came back before {delay} s");
        clock.advance(MILLI);
    }
    take_one(&reopen()).release().unwrap();
    clock.advance(WEEK);

    let hooks = reopen();
    assert!(hooks.retry_doubts(99).take(1).unwrap().is_empty());
    let doubt = hooks.take_doubt("0").unwrap().unwrap();
    assert_eq!((doubt.cause(), doubt.attempt()), (Cause::OutOfAttempts, 5));
    doubt.did_not_happen().unwrap();
    assert_eq!(finish(hooks.take(1).unwrap()), [0]);
}

#[test]
fn a_pass_does_not_undo_the_cap_on_attempts() {
    let retry = |_| anyhow::Ok(Resolution::Retry);
    let hooks = inbox().0.max_deliveries(2).reconcile_with(Duration::ZERO, retry);
    accept(&hooks, 0..1);
    drop(take_one(&hooks));
    assert_eq!(hooks.reconcile().unwrap().freed, 1);
    take_one(&hooks).release().unwrap();
    assert_eq!(hooks.reconcile().unwrap().held, 1);
    assert!(hooks.take(1).unwrap().is_empty());
}

#[test]
fn an_item_that_timed_out_is_retried_only_by_policy_and_after_the_delay() {
    let (hooks, clock) = inbox();
    let repeatable = hooks.retry_doubts(9);
    accept(&hooks, 0..1);
    for delay in [SECOND, 2 * SECOND] {
        take_one(&repeatable).leave_in_doubt().unwrap();
        clock.advance(delay.saturating_sub(MILLI));
        assert!(repeatable.take(1).unwrap().is_empty(), "it came back before {delay:?}");
        clock.advance(MILLI);
        assert!(hooks.take(1).unwrap().is_empty());
    }
    assert_eq!(take_one(&repeatable).attempt(), 3);
}

#[test]
fn items_that_are_out_of_attempts_do_not_hide_those_behind_them() {
    let hooks = inbox().0.retry_doubts(1);
    accept(&hooks, 0..6);
    drop(hooks.take(3).unwrap());
    assert_eq!(finish(hooks.take(2).unwrap()), [3, 4]);
    assert_eq!(hooks.get("0").unwrap().unwrap().cause, Some(Cause::OutOfAttempts));
}

#[test]
fn a_cancelled_take_costs_no_item_and_no_attempt() {
    let (hooks, _) = inbox();
    accept(&hooks, 0..3);
    for _ in 0..50 {
        // Now and then the answer is in by the first poll.
        if let Some(taken) = block_on(poll_once(hooks.take_async(3))) {
            assert_eq!(finish(taken.unwrap()), [0, 1, 2]);
            return;
        }
    }
    let taken = hooks.take(3).unwrap();
    assert!(taken.iter().all(|attempt| attempt.attempt() == 1));
    assert_eq!(finish(taken), [0, 1, 2]);
}

#[test]
fn a_wait_ends_with_an_item_a_timeout_or_a_drain() {
    let scratch = Scratch::new();
    let (hooks, other) = (open(scratch.ledger()), open(scratch.ledger()));
    assert!(hooks.take_within(1, 5 * MILLI).unwrap().is_empty());
    let wait_while = |act: &dyn Fn()| {
        std::thread::scope(|threads| {
            let waiter = threads.spawn(|| block_on(hooks.take_within_async(1, Duration::MAX)));
            std::thread::sleep(20 * MILLI);
            act();
            waiter.join().unwrap()
        })
    };
    assert_eq!(finish(wait_while(&|| accept(&hooks, 0..1)).unwrap()), [0]);
    assert_eq!(finish(wait_while(&|| accept(&other, 1..2)).unwrap()), [1]);

    accept(&hooks, 2..3);
    take_one(&hooks.redelivery_delay(30 * MILLI, HOUR)).release().unwrap();
    assert_eq!(finish(hooks.take_within(1, HOUR).unwrap()), [2]);

    let drained = wait_while(&|| assert_eq!(hooks.ledger().drain(HOUR), 0));
    assert_matches!(drained, Err(Error::Draining));
}

#[test]
fn processes_never_take_the_same_item() {
    if let Some(path) = peer_argument() {
        let hooks = open(path);
        say("ready");
        while hooks.get("stop").unwrap().is_none() {
            finish(hooks.take_within(3, 20 * MILLI).unwrap()).into_iter().for_each(say);
        }
        return;
    }
    let scratch = Scratch::new();
    let hooks = open(scratch.ledger());
    let mut peers = [(); 3].map(|()| Peer::start(scratch.ledger()));
    for peer in &mut peers {
        peer.hear().unwrap();
    }
    (0..30).for_each(|n| accept(&hooks, n * 20..n * 20 + 20));
    crate::support::eventually("all are done", || {
        hooks.list().in_states([State::Accepted, State::InProgress]).count() == 0
    });
    crate::support::granted(hooks.claim("stop", ANY)).complete(&()).unwrap();

    let mut all = BTreeSet::new();
    for peer in &mut peers {
        let taken: Vec<u32> = std::iter::from_fn(|| peer.hear()?.parse().ok()).collect();
        assert!(taken.is_sorted());
        assert!(taken.into_iter().all(|n| all.insert(n)));
    }
    assert_eq!(all.len(), 600);
}

#[test]
fn a_kill_leaves_accepted_items_waiting_and_taken_ones_in_doubt() {
    if let Some(path) = peer_argument() {
        let hooks = open(path);
        accept(&hooks, 0..4);
        let _taken = hooks.take(2).unwrap();
        hooks.ledger().compact().unwrap();
        say("holding");
        linger();
    }
    let scratch = Scratch::new();
    let mut peer = Peer::start(scratch.ledger());
    peer.hear().unwrap();
    let hooks = open(scratch.ledger());
    assert_eq!(
        finish(hooks.retry_doubts(3).take(1).unwrap()),
        [2],
        "a live holder keeps its items"
    );
    peer.kill();

    assert_eq!(state(&hooks, "0"), Some(State::InDoubt));
    assert_eq!(finish(hooks.take(9).unwrap()), [3]);
    assert_eq!(finish(hooks.retry_doubts(3).take(9).unwrap()), [0, 1]);
}
