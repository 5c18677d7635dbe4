use std::assert_matches;

use onceledger::{Claim, Error, State};

use super::Rig;
use crate::support::{ANY, granted, state};

#[test]
fn a_batch_answers_each_item_in_order() {
    let rig = Rig::new();
    granted(rig.scope.claim("done", ANY)).complete(&()).unwrap();
    let claims = rig.scope.claim_many(["new", "done", "", "new"].map(|key| (key, ANY)));
    assert_matches!(
        claims[..],
        [
            Ok(Claim::Granted(_)),
            Ok(Claim::Completed(_)),
            Err(Error::EmptyKey),
            Ok(Claim::InProgress(_))
        ]
    );
    assert!(rig.scope.claim_many::<&str, onceledger::Request>([]).is_empty());
}

#[test]
fn one_bad_outcome_does_not_spoil_the_others() {
    let rig = Rig::new();
    let claim = |key| granted(rig.scope.claim(key, ANY));
    let mut batch = rig.ledger.batch();
    batch.complete(claim("a"), &1);
    batch.complete(claim("b"), Err(Error::Encode("no".into())));
    batch.refuse(granted(rig.peer().claim("c", ANY)), "through another handle");
    batch.release(claim("d"));
    batch.leave_in_doubt(claim("e"));
    assert_matches!(
        batch.commit()[..],
        [Ok(()), Err(Error::ResultNotSaved(_)), Ok(()), Ok(()), Ok(())]
    );

    let states = ["a", "b", "c", "d", "e"].map(|key| state(&rig.scope, key));
    assert_eq!(
        states,
        [
            Some(State::Completed),
            Some(State::Completed),
            Some(State::Refused),
            None,
            Some(State::InDoubt)
        ]
    );
}

#[test]
fn a_batch_that_is_never_committed_leaves_doubts() {
    let rig = Rig::new();
    let mut batch = rig.ledger.batch();
    batch.release(granted(rig.scope.claim("k", ANY)));
    drop(batch);
    assert_eq!(state(&rig.scope, "k"), Some(State::InDoubt));
}
