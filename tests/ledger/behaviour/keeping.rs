//! Lengthening the retention of stored keys.

use std::assert_matches;

use onceledger::{Error, FOREVER, Reason, State};

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, WEEK, fill, granted, in_doubt, replayed, state};

#[test]
fn a_kept_key_outlasts_sweeps_until_its_new_retention_ends() {
    // A record moves both from the journal and from the archive.
    for is_compacted in [false, true] {
        let rig = Rig::new();
        fill(&rig.scope, 0..30);
        if is_compacted {
            rig.ledger.compact().unwrap();
        }
        rig.clock.advance(HOUR);
        let peer = rig.peer();
        for key in 0..20 {
            let retention = if key < 10 { FOREVER } else { 4 * WEEK };
            assert!(peer.keep(key.to_string(), retention).unwrap());
        }

        rig.clock.advance((4 * WEEK).saturating_sub(HOUR + MILLI));
        rig.ledger.sweep().unwrap();
        assert_eq!(replayed::<u32>(rig.scope.claim("15", ANY)), 15);
        assert_eq!(rig.scope.list().count(), 20);
        assert_eq!(rig.ledger.stats().unwrap().scopes["charges"].completed, 20);

        rig.clock.advance(MILLI);
        assert_eq!(state(&rig.scope, "15"), None);
        assert_eq!(rig.ledger.sweep().unwrap(), 10);
        rig.clock.advance(5000 * WEEK);
        assert_eq!(rig.ledger.sweep().unwrap(), 0);
        assert_eq!(replayed::<u32>(rig.scope.claim("5", ANY)), 5);
        assert_eq!(rig.ledger.stats().unwrap().scopes["charges"].completed, 10);
        assert!(rig.ledger.verify().unwrap().is_sound());
    }
}

#[test]
fn keeping_changes_the_retention_and_the_history_and_nothing_else() {
    let rig = Rig::new();
    fill(&rig.scope, 0..1);
    let before = rig.scope.get("0").unwrap().unwrap();
    rig.clock.advance(HOUR);
    assert!(rig.peer().note("for the auditors").keep("0", 2 * WEEK).unwrap());

    let after = rig.scope.get("0").unwrap().unwrap();
    assert_eq!(after.expires_at, Some(before.since + 2 * WEEK));
    assert_eq!((after.since, after.token), (before.since, before.token));
    assert_eq!(
        (after.result(), after.downstream_key()),
        (before.result(), before.downstream_key())
    );
    let last = after.history().last().unwrap();
    assert_eq!((last.reason, &*last.note), (Reason::Kept, "for the auditors"));
}

#[test]
fn keeping_never_shortens_a_retention_or_brings_a_key_back() {
    let rig = Rig::new();
    fill(&rig.scope, 0..1);
    for retention in [HOUR, WEEK] {
        assert!(!rig.scope.keep("0", retention).unwrap());
    }
    rig.clock.advance(WEEK.saturating_sub(MILLI));
    assert_eq!(state(&rig.scope, "0"), Some(State::Completed));
    rig.clock.advance(MILLI);
    for key in ["0", "unknown"] {
        assert!(!rig.scope.keep(key, FOREVER).unwrap());
        assert_eq!(state(&rig.scope, key), None);
    }
}

#[test]
fn an_unsettled_key_is_kept_once_it_settles_and_a_queue_keeps_its_order() {
    let rig = Rig::new();
    let held = granted(rig.scope.claim("held", ANY));
    drop(granted(rig.scope.claim("doubt", ANY)));
    for key in ["held", "doubt"] {
        assert!(rig.peer().keep(key, FOREVER).unwrap());
    }
    held.complete(&1).unwrap();
    in_doubt(rig.scope.claim("doubt", ANY)).complete(&2).unwrap();
    rig.clock.advance(100 * WEEK);
    assert_eq!(["held", "doubt"].map(|key| replayed::<u32>(rig.scope.claim(key, ANY))), [1, 2]);

    for key in ["first", "second"] {
        let _ = rig.scope.accept(key, ANY).unwrap();
    }
    assert_matches!(rig.scope.keep("first", FOREVER), Err(Error::Unsettled));
    assert_eq!(rig.scope.take(1).unwrap()[0].key(), b"first");
}
