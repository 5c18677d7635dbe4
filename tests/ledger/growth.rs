use onceledger::{Claim, Error, Ledger, ManualClock, Payload};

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
        assert!(matches!(dropped, Err(Error::ResultNotSaved(why)) if matches!(*why, Error::Full)));
        assert!(
            matches!(scope.claim("large", ANY), Ok(Claim::Completed(stored)) if !stored.is_available())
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
