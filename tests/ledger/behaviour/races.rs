use std::assert_matches;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use onceledger::{Claim, Outcome, Scope};
use proptest::prelude::*;

use super::Rig;
use crate::support::{ANY, HOUR, MILLI, WEEK, fill, granted, replayed};

/// Has `threads` threads claim all the keys at once, each in its own order, and complete what
/// they win. Gives the number of winners of each key.
fn race(scopes: &[Scope], threads: usize, keys: usize, seed: u64) -> Vec<u32> {
    let (start, winners) =
        (Barrier::new(threads), (0..keys).map(|_| AtomicU32::new(0)).collect::<Vec<_>>());
    std::thread::scope(|spawner| {
        for (scope, seed) in scopes.iter().cycle().zip(seed..).take(threads) {
            let (start, winners) = (&start, &winners);
            spawner.spawn(move || {
                let mut order: Vec<_> = (0..keys).collect();
                fastrand::Rng::with_seed(seed).shuffle(&mut order);
                start.wait();
                for key in order {
                    if let Claim::Granted(attempt) = scope.claim(key.to_string(), ANY).unwrap() {
                        winners[key].fetch_add(1, Ordering::Relaxed);
                        attempt.complete(&key).unwrap();
                    }
                }
            });
        }
    });
    winners.into_iter().map(AtomicU32::into_inner).collect()
}

#[test]
fn sixty_four_callers_have_one_winner_on_a_new_key_and_on_an_expired_one() {
    let rig = Rig::new();
    for _ in 0..2 {
        assert_eq!(race(std::slice::from_ref(&rig.scope), 64, 1, 0), [1]);
        rig.clock.advance(WEEK);
    }
}

proptest! {
    #![proptest_config(super::model::seeded(12))]

    #[test]
    fn any_race_has_one_winner_a_key(handles in 1..4usize, threads in 2..12usize, keys in 1..40usize, seed in 0..1u64 << 60) {
        let rig = Rig::new();
        let scopes: Vec<_> = (0..handles).map(|_| rig.peer()).collect();
        prop_assert_eq!(race(&scopes, threads, keys, seed), vec![1; keys]);
    }
}

#[test]
fn a_long_holder_keeps_its_key_while_sweeps_never_pause() {
    let rig = Rig::new();
    let scope = rig.scope.retention(MILLI);
    let holder = granted(scope.claim("long", ANY));
    let (peer, is_over) = (rig.peer(), AtomicBool::new(false));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                peer.ledger().sweep().unwrap();
            }
        });
        let still_held = (0..20).all(|_| {
            fill(&scope, 0..20);
            rig.clock.advance(HOUR);
            matches!(peer.claim("long", ANY), Ok(Claim::InProgress(_)))
        });
        is_over.store(true, Ordering::Relaxed);
        assert!(still_held);
    });
    holder.complete(&1).unwrap();
    assert_eq!(replayed::<u8>(scope.claim("long", ANY)), 1);
}

#[test]
fn waiting_duplicates_all_get_the_one_result() {
    let rig = Rig::new();
    let holder = granted(rig.scope.claim("k", ANY));
    assert_matches!(
        rig.scope.wait_for_duplicates(5 * MILLI).claim("k", ANY),
        Ok(Claim::InProgress(_))
    );

    let runs = AtomicU32::new(0);
    let work = |_| anyhow::Ok(Outcome::Done(runs.fetch_add(1, Ordering::Relaxed)));
    std::thread::scope(|threads| {
        let waiters: Vec<_> = [rig.scope.clone(), rig.scope.clone(), rig.peer(), rig.peer()]
            .map(|scope| {
                threads.spawn(move || scope.wait_for_duplicates(Duration::MAX).run("k", ANY, work))
            })
            .into();
        holder.release().unwrap();
        assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap().unwrap().value == 0));
    });
    assert_eq!(runs.into_inner(), 1);
}
