use onceledger::{FOREVER, State};

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, WEEK, fill, granted, state};

#[test]
fn retention_counts_from_settling_swept_or_not() {
    let rig = Rig::new();
    let attempt = granted(rig.scope.claim("k", ANY));
    rig.clock.advance(3 * WEEK);
    attempt.complete(&()).unwrap();

    rig.clock.advance(WEEK.saturating_sub(MILLI));
    assert_eq!(rig.ledger.sweep().unwrap(), 0);
    assert_eq!(state(&rig.scope, "k"), Some(State::Completed));
    rig.clock.advance(MILLI);
    assert_eq!(state(&rig.scope, "k"), None);
    assert_eq!(rig.ledger.sweep().unwrap(), 1);
}

#[test]
fn each_record_carries_its_own_retention_and_unsettled_keys_have_none() {
    let rig = Rig::new();
    let (brief, forever) = (rig.scope.retention(HOUR), rig.scope.retention(FOREVER));
    fill(&forever, 0..50);
    fill(&brief, 50..150);
    fill(&rig.scope, 150..200);
    drop(granted(brief.claim("doubt", ANY)));
    rig.ledger.compact().unwrap();

    rig.clock.advance(HOUR);
    assert_eq!(rig.peer().ledger().sweep().unwrap(), 100);
    rig.clock.advance(5000 * WEEK);
    assert_eq!(rig.ledger.sweep().unwrap(), 50);
    assert_eq!(rig.scope.list().count(), 51);
    assert_eq!(state(&brief, "doubt"), Some(State::InDoubt));
}

#[test]
fn tokens_grow_across_sweeps_and_handles() {
    let rig = Rig::new();
    let mut last = 0;
    for _ in 0..5 {
        let attempt = granted(rig.peer().claim("k", ANY));
        assert!(attempt.token() > last);
        last = attempt.token();
        attempt.complete(&()).unwrap();
        rig.clock.advance(WEEK);
        assert_eq!(rig.ledger.sweep().unwrap(), 1);
    }
}

#[test]
fn a_key_that_is_claimed_again_is_not_swept_with_its_old_record() {
    let rig = Rig::new();
    fill(&rig.scope, 0..10);
    rig.ledger.compact().unwrap();
    rig.clock.advance(WEEK);
    fill(&rig.scope, 0..5);
    rig.ledger.sweep().unwrap();
    assert_eq!(rig.scope.list().count(), 5);
    assert_eq!(rig.ledger.stats().unwrap().scopes["charges"].completed, 5);
}
