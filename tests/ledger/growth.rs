use std::assert_matches;

use fastrand::Rng;
use onceledger::{Attempt, Claim, Error, FOREVER, Ledger, ManualClock, Payload, Request, Scope};

use crate::support::{ANY, Scratch, WEEK, fill, granted, replayed};

const PATIENT: std::time::Duration = std::time::Duration::from_mins(1);

#[test]
fn files_level_off_under_steady_expiry_and_shrink_on_request() {
    let clock = ManualClock::new();
    let ledger = Ledger::builder()
        .clock(clock.clone())
        .segment_size(64 << 10)
        .janitor(false)
        .temporary()
        .unwrap();
    let size = || ledger.stats().unwrap().disk_bytes;
    assert!(size() <= 2 << 20);

    let round = |round: u32| {
        fill(&ledger.scope("s"), round * 1000..(round + 1) * 1000);
        clock.advance(WEEK / 3);
        ledger.sweep().unwrap();
        size()
    };
    let sizes: Vec<_> = (0..40).map(round).collect();
    assert!(sizes[39] <= sizes[..15].iter().max().unwrap() * 5 / 4, "{sizes:?}");

    clock.advance(WEEK);
    ledger.sweep().unwrap();
    ledger.compact().unwrap();
    assert!(size() < sizes[39]);
}

#[test]
fn at_the_size_cap_new_keys_are_refused_and_nothing_else_is() {
    const CAP: u64 = 4 << 20;
    for result_size in [100, 5000] {
        let (scratch, clock) = (Scratch::new(), ManualClock::new());
        let ledger =
            Ledger::builder().clock(clock.clone()).max_size(CAP).open(scratch.ledger()).unwrap();
        let scope = ledger.scope("s");
        fill(&scope, 0..1);
        let [small, large] = ["small", "large"].map(|key| granted(scope.claim(key, ANY)));

        let mut is_full = false;
        for round in 0..10_000 {
            let mut batch = ledger.batch();
            for claim in scope.claim_many((0..20).map(|key| (format!("{round}-{key}"), ANY))) {
                match claim {
                    Err(Error::Full) => is_full = true,
                    claim => batch.complete(granted(claim), Payload::raw(vec![0; result_size])),
                }
            }
            batch.commit().into_iter().for_each(Result::unwrap);
            if is_full {
                break;
            }
        }
        let used = ledger.stats().unwrap().disk_bytes;
        assert!(is_full && (CAP / 2..=CAP).contains(&used), "{used}");

        small.complete("kept").unwrap();
        let dropped = large.complete(Payload::raw(vec![0; 1 << 20]));
        assert_matches!(dropped, Err(Error::ResultNotSaved(why)) if matches!(*why, Error::Full));
        assert_matches!(scope.claim("large", ANY), Ok(Claim::Completed(stored)) if !stored.is_available()
        );
        assert_eq!(replayed::<u32>(scope.claim("0", ANY)), 0);

        clock.advance(WEEK);
        crate::support::eventually("there is room again", || scope.claim("new", ANY).is_ok());
    }
}

#[test]
fn an_idle_snapshot_does_not_pin_pages_for_good() {
    let scratch = Scratch::new();
    let open =
        || Ledger::builder().janitor(false).busy_timeout(PATIENT).open(scratch.ledger()).unwrap();
    let (idle, busy) = (open(), open());
    fill(&idle.scope("s"), 0..10);
    // redb refuses to compact while any process holds a snapshot.
    busy.compact().unwrap();
    assert_eq!(idle.list().count(), 10);
}

#[test]
fn peers_wait_for_a_compaction_that_outlasts_their_timeout() {
    let scratch = Scratch::new();
    let open = |timeout| Ledger::builder().busy_timeout(timeout).open(scratch.ledger()).unwrap();
    let (compactor, idle) = (open(PATIENT), open(PATIENT));
    let scope = open(std::time::Duration::from_millis(500)).scope("s");
    // The idle handle's snapshot holds the compaction up for at least a second.
    fill(&idle.scope("s"), 0..1);
    std::thread::scope(|threads| {
        let compaction = threads.spawn(|| compactor.compact().unwrap());
        (1..u32::MAX)
            .take_while(|_| !compaction.is_finished())
            .for_each(|key| fill(&scope, key..key + 1));
    });
}

/// Completes keys with results of `size` bytes that begin with the key.
fn store(scope: &Scope, keys: impl Iterator<Item = String>, size: usize) {
    let keys: Vec<_> = keys.collect();
    for keys in keys.chunks(200) {
        let mut batch = scope.ledger().batch();
        for (key, claim) in keys.iter().zip(scope.claim_many(keys.iter().map(|key| (key, ANY)))) {
            let result: Vec<_> = key.bytes().cycle().take(size).collect();
            batch.complete(granted(claim), Payload::raw(result));
        }
        batch.commit().into_iter().for_each(Result::unwrap);
    }
}

fn archive_size(scratch: &Scratch) -> u64 {
    std::fs::metadata(scratch.ledger().join("records.redb")).unwrap().len()
}

fn open_by_hand(scratch: &Scratch, clock: &ManualClock, segment_size: u64) -> Ledger {
    let builder = Ledger::builder().clock(clock.clone()).segment_size(segment_size);
    builder.janitor(false).open(scratch.ledger()).unwrap()
}

#[test]
fn results_of_any_size_take_little_more_than_their_own_bytes() {
    for size in [2_100, 4_096, 8_192, 20_000, 1 << 20] {
        let (scratch, count) = (Scratch::new(), (6 << 20) / size);
        let ledger = open_by_hand(&scratch, &ManualClock::new(), 2 << 20);
        store(&ledger.scope("s"), (0..count).map(|key| key.to_string()), size);
        ledger.compact().unwrap();
        let (used, records) = (archive_size(&scratch), (count * (size + 120)) as u64);
        assert!(used < records * 5 / 4, "{used} bytes for {records}, at {size} each");
        let last = (count - 1).to_string();
        let entry = ledger.scope("s").get(&last).unwrap().unwrap();
        let result: Vec<_> = last.bytes().cycle().take(size).collect();
        assert_eq!(entry.result(), Some(&Payload::raw(result)));
    }
}

#[test]
fn keys_that_stay_do_not_hold_on_to_the_space_of_those_around_them() {
    for (short, long) in [(WEEK, WEEK + WEEK / 2), (FOREVER, FOREVER)] {
        let (scratch, clock) = (Scratch::new(), ManualClock::new());
        let ledger = open_by_hand(&scratch, &clock, 1 << 20);
        let scope = ledger.scope("s").retention(short);
        for round in 0..10 {
            fill(&scope.retention(long), round..round + 1);
            store(&scope, (0..30).map(|key| format!("{round}-{key}")), 5_000);
        }
        ledger.compact().unwrap();
        let full = archive_size(&scratch);
        for key in (0..300).filter(|_| short == FOREVER) {
            scope.expire(format!("{}-{}", key / 30, key % 30)).unwrap();
        }
        clock.advance(WEEK);
        ledger.sweep().unwrap();
        ledger.compact().unwrap();
        assert!(archive_size(&scratch) < full / 5, "{} of {full}", archive_size(&scratch));
        assert_eq!(ledger.list().count(), 10);
        (0..10).for_each(|key| assert_eq!(replayed::<u32>(scope.claim(key.to_string(), ANY)), key));
        assert!(ledger.verify().unwrap().is_sound());
    }
}

#[test]
fn nothing_of_an_expired_key_is_left_after_a_sweep_and_a_compaction() {
    for seed in 0..3 {
        let (scratch, clock, mut rng) = (Scratch::new(), ManualClock::new(), Rng::with_seed(seed));
        let ledger = open_by_hand(&scratch, &clock, 4 << 10 << (2 * seed));
        let scope = ledger.scope("s").retention(WEEK + WEEK / 2);
        let mut by_hand = Vec::new();
        for round in 0..60 {
            let size = rng.choice([20, 20, 300, 5_000, 40_000]).unwrap();
            let named = |name| (0..2).map(move |key| format!("{name}-{round}-{key}"));
            store(&scope, named("staying"), size);
            store(&scope.retention(WEEK), named("secret-aged"), size);
            store(&scope, named("secret-by-hand"), size);
            by_hand.extend(named("secret-by-hand"));
            let item = format!("secret-item-{round}");
            scope.accept(&item, Request::stored("secret request").unwrap()).unwrap();
            by_hand.push(item);
        }
        scope.take(60).unwrap().into_iter().for_each(|item| item.complete("secret").unwrap());
        rng.shuffle(&mut by_hand);
        for key in by_hand {
            scope.expire(key).unwrap();
        }
        clock.advance(WEEK);
        ledger.sweep().unwrap();
        ledger.compact().unwrap();
        for file in std::fs::read_dir(scratch.ledger()).unwrap().map(Result::unwrap) {
            let found = memchr::memmem::find(&std::fs::read(file.path()).unwrap(), b"secret");
            assert_eq!(found, None, "seed {seed}: {}", file.path().display());
        }
        assert_eq!(ledger.list().count(), 120);
    }
}

#[test]
fn large_results_from_many_callers_stay_under_the_cap() {
    const CAP: u64 = 12 << 20;
    let scratch = Scratch::new();
    let ledger = Ledger::builder().max_size(CAP).open(scratch.ledger()).unwrap();
    let attempts = (0..32).map(|key| granted(ledger.scope("s").claim(key.to_string(), ANY)));
    let complete = |attempt: Attempt| {
        let is_saved = attempt.complete(Payload::raw(vec![1; 1 << 20])).is_ok();
        assert!(ledger.stats().unwrap().disk_bytes <= CAP);
        is_saved
    };
    let attempts: Vec<_> = attempts.collect();
    let saved = std::thread::scope(|threads| {
        let callers = attempts.into_iter().map(|attempt| threads.spawn(|| complete(attempt)));
        let callers: Vec<_> = callers.collect();
        callers.into_iter().map(|caller| u32::from(caller.join().unwrap())).sum::<u32>()
    });
    ledger.sweep().unwrap();
    assert!((3..12).contains(&saved) && ledger.stats().unwrap().disk_bytes <= CAP, "{saved}");
    assert_eq!(ledger.stats().unwrap().scopes["s"].completed, 32);
}
