//! When a downstream key stays the same, and when it must differ.

use std::collections::BTreeSet;

use onceledger::{Fingerprint, Ledger, Scope};

use super::Rig;
use crate::support::{Scratch, WEEK, granted, in_doubt};

/// Completes `"order-7"`, and gives the downstream key that it had.
fn pay(scope: &Scope, request: &str) -> String {
    let attempt = granted(scope.claim("order-7", Fingerprint::of_bytes(request)));
    let key = attempt.downstream_key().to_owned();
    attempt.complete(&()).unwrap();
    assert_eq!(scope.get("order-7").unwrap().unwrap().downstream_key(), key);
    key
}

/// If this changes, a gateway takes a retry across the upgrade for a new request.
#[test]
fn it_is_a_uuid_that_any_ledger_gives_for_the_same_request() {
    assert_eq!(pay(&Rig::new().scope, "tea"), "3d4d550d-21e6-4e0d-94f0-142f25da8484");
}

#[test]
fn it_is_the_same_in_every_attempt() {
    let rig = Rig::new();
    pay(&rig.scope, "tea");
    rig.scope.expire("order-7").unwrap();
    let claim = || rig.scope.claim("order-7", Fingerprint::of_bytes("tea"));

    let first = granted(claim());
    let key = first.downstream_key().to_owned();
    assert_ne!(first.downstream_key_for("reserve"), key);
    first.release().unwrap();
    drop(granted(claim()));
    let doubt = in_doubt(claim());
    assert_eq!([doubt.downstream_key(), &doubt.status().downstream_key()], [&key, &key]);
    assert_eq!(doubt.retry().unwrap().downstream_key(), key);
    in_doubt(claim()).did_not_happen().unwrap();
    assert_eq!(pay(&rig.peer(), "tea"), key);
}

#[test]
fn it_differs_for_another_request_and_after_each_expiry() {
    let rig = Rig::new();
    let mut keys = BTreeSet::from([pay(&rig.scope, "tea")]);
    rig.clock.advance(WEEK);
    assert!(keys.insert(pay(&rig.scope, "cake")));
    for round in 0..4 {
        if round % 2 == 0 {
            assert!(rig.scope.expire("order-7").unwrap());
        } else {
            assert_eq!(rig.scope.expire_all().unwrap(), 1);
        }
        rig.clock.advance(round * 100 * WEEK);
        rig.ledger.sweep().unwrap();
        assert!(keys.insert(pay(&rig.peer(), "cake")), "round {round}");
    }
}

#[test]
fn an_expiry_is_remembered_by_a_copy_and_shows_nowhere() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    pay(&rig.scope, "tea");
    rig.scope.expire("order-7").unwrap();
    assert_eq!(rig.ledger.backup(scratch.ledger()).unwrap(), 0);
    assert_eq!(rig.ledger.list().count(), 0);
    assert!(rig.ledger.stats().unwrap().scopes.is_empty());
    assert!(rig.ledger.verify().unwrap().is_sound());

    for file in std::fs::read_dir(scratch.ledger()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert_eq!(memchr::memmem::find(&bytes, b"order-7"), None);
    }
    let copy = Ledger::open_existing(scratch.ledger()).unwrap();
    assert_eq!(pay(&copy.scope("charges"), "tea"), pay(&rig.scope, "tea"));
}
