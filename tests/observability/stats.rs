use std::assert_matches;
use std::collections::BTreeMap;

use onceledger::{Claim, Fingerprint, Ledger, ManualClock, State};

use crate::support::{ANY, HOUR, Scratch, WEEK, fill, granted, in_doubt};

#[test]
fn every_state_is_counted_under_its_top_level_scope() {
    let ledger = Ledger::temporary().unwrap();
    let scope = ledger.scope("charges").scope("tenant");
    fill(&scope, 0..6);
    let claim = |name: &str, key| granted(scope.claim(format!("{name}{key}"), ANY));
    (0..5).for_each(|key| claim("refused", key).refuse("no").unwrap());
    (0..4).for_each(|key| drop(claim("doubt", key)));
    let _held: Vec<_> = (0..3).map(|key| claim("held", key)).collect();
    assert!(scope.accept_many([("first", ANY), ("second", ANY)]).iter().all(Result::is_ok));
    let paused = claim("paused", 0);
    paused.save_step("first", &1).unwrap();
    paused.release().unwrap();
    fill(&ledger.scope("refunds"), 0..1);

    let stats = ledger.stats().unwrap();
    assert_eq!(stats.scopes.keys().collect::<Vec<_>>(), ["charges", "refunds"]);
    let of = stats.scopes["charges"];
    assert_eq!(
        [of.completed, of.refused, of.in_doubt, of.in_progress, of.accepted, of.paused],
        [6, 5, 4, 3, 2, 1]
    );
    assert_eq!(futures_lite::future::block_on(ledger.stats_async()).unwrap().scopes.len(), 2);
}

#[test]
fn duplicates_and_mismatches_add_up_across_handles_and_outlive_them() {
    let scratch = Scratch::new();
    let open = || Ledger::open(scratch.ledger()).unwrap().scope("s");
    let handles = [open(), open()];
    fill(&handles[0], 0..1);
    let held = granted(handles[0].claim("held", ANY));
    for scope in &handles {
        assert_matches!(scope.claim("0", ANY), Ok(Claim::Completed(_)));
        assert_matches!(scope.claim("held", ANY), Ok(Claim::InProgress(_)));
        assert_matches!(scope.claim("0", Fingerprint::of_bytes("x")), Ok(Claim::Mismatch(_)));
        assert!(scope.get("0").unwrap().is_some());
    }
    drop((held, handles));
    let of = open().ledger().stats().unwrap().scopes["s"];
    assert_eq!((of.duplicates, of.mismatches), (4, 2));
}

#[test]
fn a_doubt_keeps_its_age_through_looks_and_retries_that_do_nothing() {
    let clock = ManualClock::new();
    let ledger = Ledger::builder().clock(clock.clone()).temporary().unwrap();
    let scope = ledger.scope("s");
    let _held = granted(scope.claim("held", ANY));
    clock.advance(HOUR);
    drop(scope.claim("old", ANY));
    clock.advance(2 * HOUR);
    drop(scope.claim("young", ANY));
    drop(in_doubt(scope.claim("old", ANY)));
    in_doubt(scope.claim("old", ANY)).retry().unwrap().release().unwrap();

    let of = ledger.stats().unwrap().scopes["s"];
    assert_eq!((of.oldest_doubt, of.oldest_unsettled), (Some(2 * HOUR), Some(3 * HOUR)));
}

#[test]
fn the_backlog_is_what_a_sweep_would_delete() {
    let clock = ManualClock::new();
    let ledger = Ledger::builder().clock(clock.clone()).janitor(false).temporary().unwrap();
    fill(&ledger.scope("brief").retention(HOUR), 0..30);
    fill(&ledger.scope("lasting"), 0..5);
    assert_eq!(ledger.stats().unwrap().sweep_backlog, 0);
    clock.advance(2 * HOUR);
    assert_eq!(ledger.stats().unwrap().sweep_backlog, 30);
    assert_eq!(ledger.sweep().unwrap(), 30);
    let stats = ledger.stats().unwrap();
    assert_eq!((stats.sweep_backlog, stats.scopes.len()), (0, 1));
}

#[test]
fn disk_use_follows_the_data() {
    let ledger = Ledger::temporary().unwrap();
    let before = ledger.stats().unwrap().disk_bytes;
    let mut rng = fastrand::Rng::with_seed(1);
    let noise: String = (0..4 << 20).map(|_| rng.alphanumeric()).collect();
    granted(ledger.scope("s").claim("big", ANY)).complete(&noise).unwrap();
    assert!(ledger.stats().unwrap().disk_bytes > before + (3 << 20));
}

/// The counters are kept apart from the records, through flushes, expiries and sweeps.
#[test]
fn the_counts_agree_with_a_listing() {
    for seed in 0..3 {
        let (mut rng, clock) = (fastrand::Rng::with_seed(seed), ManualClock::new());
        let builder = Ledger::builder().clock(clock.clone()).segment_size(4096);
        let ledger = builder.temporary().unwrap();
        for round in 0..8 {
            for _ in 0..80 {
                let (scope, key) = (ledger.scope(["a", "b"][rng.usize(..2)]), [rng.u8(..50)]);
                match (scope.claim(key, ANY).unwrap(), rng.u8(..4)) {
                    (Claim::Granted(attempt), 0) => attempt.leave_in_doubt().unwrap(),
                    (Claim::Granted(attempt), 1) => attempt.refuse(&0).unwrap(),
                    (Claim::Granted(attempt), _) => attempt.complete(&0).unwrap(),
                    (Claim::InDoubt(doubt), 0) => doubt.did_not_happen().unwrap(),
                    (Claim::InDoubt(doubt), 1) => doubt.complete(&0).unwrap(),
                    (Claim::Completed(_) | Claim::Refused(_), 0) => drop(scope.expire(key)),
                    _ => {}
                }
            }
            clock.advance(WEEK / 2);
            ledger.sweep().unwrap();

            let mut listed = BTreeMap::<_, u64>::new();
            for entry in ledger.list().map(Result::unwrap) {
                *listed.entry((entry.scope().remove(0), entry.state)).or_default() += 1;
            }
            let mut counted = BTreeMap::new();
            for (name, of) in ledger.stats().unwrap().scopes {
                counted.insert((name.clone(), State::Completed), of.completed);
                counted.insert((name.clone(), State::Refused), of.refused);
                counted.insert((name, State::InDoubt), of.in_doubt);
            }
            counted.retain(|_, count| *count > 0);
            assert_eq!(counted, listed, "seed {seed}, round {round}");
        }
    }
}
