//! Doubts that keep what their attempt said, and how long they may be retried or stand.

use std::assert_matches;
use std::error::Error as _;
use std::io;

use onceledger::{Cause, Claim, Error, FOREVER, Outcome, Ran, RunError, Scope, State};

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, WEEK, granted, in_doubt, state};

type Run = Result<Ran<u32>, RunError<u32, anyhow::Error>>;

fn fail(scope: &Scope, said: &str) -> Run {
    scope.run("k", ANY, |_| Ok(Outcome::failed(said)))
}

fn succeed(scope: &Scope) -> Run {
    scope.run("k", ANY, |_| Ok(Outcome::Done(7)))
}

#[track_caller]
fn said(ran: Run) -> String {
    match ran {
        Err(RunError::Failed(failure)) => failure.decode().unwrap(),
        other => panic!("expected a failure, got {other:?}"),
    }
}

#[test]
fn retries_get_the_failure_until_it_is_resolved_however_long_that_takes() {
    let rig = Rig::new();
    assert_eq!(said(fail(&rig.scope, "502")), "502");
    rig.clock.advance(100 * WEEK);
    rig.ledger.sweep().unwrap();
    assert_eq!(said(succeed(&rig.peer())), "502");
    let listed = rig.scope.doubts().next().unwrap().unwrap();
    assert_eq!(listed.failure().unwrap().decode::<&str>().unwrap(), "502");

    // They get it while someone is looking into it, too.
    let doubt = rig.scope.take_doubt("k").unwrap().unwrap();
    assert_eq!(said(succeed(&rig.scope)), "502");
    doubt.complete(&5).unwrap();
    assert_eq!(succeed(&rig.scope).unwrap().value, 5);
    assert!(rig.scope.get("k").unwrap().unwrap().failure().is_none());
}

#[test]
fn a_failure_is_that_of_the_latest_attempt_that_did_anything() {
    let rig = Rig::new();
    let retry = || in_doubt(rig.scope.claim("k", ANY)).retry().unwrap();
    said(fail(&rig.scope, "first"));
    retry().release().unwrap();
    assert_eq!(said(succeed(&rig.scope)), "first");
    assert_eq!(said(fail(&rig.scope.retry_doubts(9), "second")), "second");
    assert_eq!(said(succeed(&rig.scope)), "second");

    let late = in_doubt(rig.scope.deadline(HOUR).claim("k", ANY)).retry().unwrap();
    rig.clock.advance(HOUR);
    assert_matches!(succeed(&rig.scope), Err(RunError::InDoubt(_)));
    late.run::<u32, ()>(|_| Ok(Outcome::failed("third"))).unwrap_err();
    assert_eq!(said(succeed(&rig.scope)), "third");
    drop(retry());
    assert_matches!(succeed(&rig.scope), Err(RunError::InDoubt(_)));
}

#[test]
fn doubts_are_retried_only_within_their_window_from_the_first() {
    for (window, chosen) in [(HOUR, None), (5 * HOUR, Some(5 * HOUR))] {
        let rig = Rig::new();
        let scope = rig.scope.retry_doubts(10);
        let scope = chosen.map_or(scope.clone(), |window| scope.retry_doubts_within(window));
        said(fail(&scope, "first"));
        rig.clock.advance(window.saturating_sub(MILLI));
        assert_eq!(said(fail(&scope, "second")), "second");
        rig.clock.advance(MILLI);
        assert_eq!(said(succeed(&scope)), "second");
        assert_eq!(scope.get("k").unwrap().unwrap().cause, Some(Cause::TooLateToRetry));
        assert!(!succeed(&scope.retry_doubts_within(FOREVER)).unwrap().replayed);
    }
}

#[test]
fn a_queue_sets_aside_a_doubt_that_is_too_old_and_goes_on() {
    let rig = Rig::new();
    let scope = rig.scope.retry_doubts(10);
    for key in ["old", "next"] {
        scope.accept(key, ANY).unwrap();
    }
    drop(scope.take(1).unwrap());
    rig.clock.advance(HOUR);
    let taken = scope.take(9).unwrap();
    assert_matches!(&taken[..], [only] if only.key() == b"next");
    assert_eq!(scope.get("old").unwrap().unwrap().cause, Some(Cause::TooLateToRetry));

    // Resolving the doubt ends its window, and the next doubt has its own.
    scope.take_doubt("old").unwrap().unwrap().did_not_happen().unwrap();
    drop(scope.take(1).unwrap());
    assert_eq!(scope.take(1).unwrap()[0].attempt(), 3);
}

#[test]
fn an_attempt_that_slept_for_a_day_is_not_retried_but_a_slow_one_is() {
    for (hours, is_retried) in [(3, true), (25, false)] {
        let rig = Rig::new();
        let attempt = granted(rig.scope.claim("k", ANY));
        rig.clock.advance(hours * HOUR);
        attempt.leave_in_doubt().unwrap();
        assert_eq!(succeed(&rig.scope.retry_doubts(2)).is_ok(), is_retried);
    }
}

#[test]
fn a_window_without_retries_is_refused() {
    let ran = succeed(&Rig::new().scope.retry_doubts_within(HOUR));
    assert_matches!(ran, Err(RunError::Ledger(Error::Unsupported(_))));
}

#[test]
fn a_scope_can_forget_its_doubts_but_not_one_that_is_being_resolved() {
    let rig = Rig::new();
    let scope = rig.scope.forget_doubts_after(HOUR);
    said(fail(&scope, "502"));
    drop(scope.claim("examined", ANY));
    let examined = scope.take_doubt("examined").unwrap().unwrap();
    let running = granted(scope.claim("running", ANY));

    rig.clock.advance(HOUR.saturating_sub(MILLI));
    assert_eq!(said(succeed(&rig.scope)), "502");
    rig.clock.advance(MILLI);
    assert_eq!((state(&rig.scope, "k"), rig.scope.doubts().count()), (None, 1));
    assert_matches!(rig.scope.claim("k", ANY), Ok(Claim::Granted(_)));
    examined.complete(&1).unwrap();
    assert_eq!(state(&scope, "running"), Some(State::InProgress));
    running.complete(&2).unwrap();
}

#[test]
fn errors_keep_their_causes() {
    #[derive(Debug, thiserror::Error)]
    #[error("declined")]
    struct Own;

    let rig = Rig::new();
    let timeout = || io::Error::from(io::ErrorKind::TimedOut);
    let plain = rig.scope.run::<(), _>("a", ANY, |_| Err(timeout())).unwrap_err();
    assert!(plain.source().unwrap().is::<io::Error>());
    let wrapped = rig.scope.run::<(), anyhow::Error>("b", ANY, |_| Err(timeout().into()));
    assert!(anyhow::Error::from(wrapped.unwrap_err()).root_cause().is::<io::Error>());
    let own = rig.scope.run::<(), _>("c", ANY, |_| Ok(Outcome::not_done(Own))).unwrap_err();
    assert!(own.boxed().source().unwrap().is::<Own>());

    let unsaved = rig.scope.run::<_, Own>("d", ANY, |_| Ok(Outcome::Done(Some(None::<u8>))));
    let unsaved = anyhow::Error::from(unsaved.unwrap_err());
    assert_matches!(unsaved.root_cause().downcast_ref(), Some(Error::NotReplayable { .. }));
    assert!(Error::from(timeout()).source().unwrap().is::<io::Error>());
}
