use std::assert_matches;
use std::time::Duration;

use onceledger::{Cause, Claim, Error, Outcome, RunError, State};

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, granted, in_doubt, replayed, state};

#[test]
fn a_deadline_passes_on_the_millisecond() {
    let rig = Rig::new();
    let _holder = granted(rig.scope.deadline(1500 * MILLI).claim("k", ANY));
    rig.clock.advance(1499 * MILLI);
    assert_matches!(rig.scope.claim("k", ANY), Ok(Claim::InProgress(_)));
    rig.clock.advance(2 * MILLI);
    assert_eq!(in_doubt(rig.scope.claim("k", ANY)).cause(), Cause::DeadlinePassed);
}

#[test]
fn extreme_deadlines_do_not_overflow() {
    let rig = Rig::new();
    let _at_once = granted(rig.scope.deadline(Duration::ZERO).claim("zero", ANY));
    let never = granted(rig.scope.deadline(Duration::MAX).claim("max", ANY));
    assert_eq!(state(&rig.scope, "zero"), Some(State::InDoubt));
    never.renew(Duration::MAX).unwrap();
    rig.clock.advance(Duration::MAX);
    assert_eq!(state(&rig.scope, "max"), Some(State::InProgress));
}

#[test]
fn a_stale_holder_cannot_touch_its_successor() {
    let rig = Rig::new();
    let scope = rig.scope.deadline(HOUR);
    let keys = ["complete", "refuse", "release", "renew"];
    let [complete, refuse, release, renew] = keys.map(|key| granted(scope.claim(key, ANY)));
    rig.clock.advance(HOUR);
    let peer = rig.peer();
    let successors = keys.map(|key| in_doubt(peer.claim(key, ANY)).retry().unwrap());

    assert_matches!(complete.complete("stale"), Err(Error::Superseded));
    assert_matches!(refuse.refuse("stale"), Err(Error::Superseded));
    assert_matches!(release.release(), Err(Error::Superseded));
    assert_matches!(renew.renew(HOUR), Err(Error::Superseded));
    drop(renew);
    for (key, successor) in keys.into_iter().zip(successors) {
        assert_eq!(state(&scope, key), Some(State::InProgress));
        successor.complete("fresh").unwrap();
        assert_eq!(replayed::<String>(scope.claim(key, ANY)), "fresh");
    }
}

#[test]
fn a_late_complete_beats_an_examiner_who_has_not_acted() {
    let rig = Rig::new();
    let late = granted(rig.scope.deadline(HOUR).claim("k", ANY));
    rig.clock.advance(2 * HOUR);
    let examiner = in_doubt(rig.scope.claim("k", ANY));
    late.complete("late").unwrap();
    assert_matches!(examiner.retry(), Err(Error::Superseded));
    assert_eq!(replayed::<String>(rig.scope.claim("k", ANY)), "late");
}

#[test]
fn renewing_keeps_a_key_but_cannot_revive_a_dropped_attempt() {
    let rig = Rig::new();
    let attempt = granted(rig.scope.deadline(HOUR).claim("k", ANY));
    rig.clock.advance(2 * HOUR);
    attempt.renew(HOUR).unwrap();
    assert_eq!(state(&rig.scope, "k"), Some(State::InProgress));

    let ctx = attempt.ctx();
    drop(attempt);
    assert_matches!(ctx.renew(HOUR), Err(Error::Superseded));
    assert_eq!(state(&rig.scope, "k"), Some(State::InDoubt));
}

#[test]
fn run_hands_back_the_value_of_superseded_work() {
    let rig = Rig::new();
    let ran = rig.scope.deadline(HOUR).run("k", ANY, |_| {
        rig.clock.advance(HOUR);
        in_doubt(rig.scope.claim("k", ANY)).complete(&1)?;
        anyhow::Ok(Outcome::Done(2))
    });
    assert_matches!(ran, Err(RunError::Superseded { value: 2 }));
}
