//! What outlives an expired key, and doubts that are forgotten.

use std::collections::HashSet;

use onceledger::{Ledger, ManualClock, Request, Scope};

use crate::site::Site;
use crate::support::{ANY, HOUR, Scratch, eventually, granted};

/// Completes and expires the first key, and gives the downstream key that it had.
fn come_and_go(scope: &Scope, keys: &[&str]) -> String {
    let attempt = granted(scope.claim_many(keys.iter().map(|key| (key, ANY))).remove(0));
    let downstream = attempt.downstream_key().to_owned();
    attempt.complete(&()).unwrap();
    scope.expire(keys[0]).unwrap();
    downstream
}

#[test]
fn marks_count_as_no_keys_keep_no_text_and_survive_copies() {
    let (site, copy, scratch) = (Site::new(), Site::new(), Scratch::new());
    let ledger = site.open(Ledger::builder());
    let mut used: HashSet<_> =
        (0..3).map(|_| come_and_go(&ledger.scope("s"), &["secret"])).collect();
    assert_eq!(used.len(), 3);
    assert_eq!(site.sql("SELECT position('secret' IN id || record) FROM @.keys"), "0");

    assert_eq!(ledger.backup(scratch.ledger()).unwrap(), 0);
    assert_eq!(Ledger::open(scratch.ledger()).unwrap().copy_to_postgres(copy.url()).unwrap(), 0);
    let copy = copy.open(Ledger::builder());
    for ledger in [&ledger, &copy] {
        let report = ledger.verify().unwrap();
        assert!(report.is_sound() && report.records == 0 && ledger.list().count() == 0);
        assert_eq!(ledger.stats().unwrap().scopes.values().map(|s| s.completed).sum::<u64>(), 0);
    }
    let next = come_and_go(&copy.scope("s"), &["secret"]);
    assert_eq!(come_and_go(&ledger.scope("s"), &["secret", "other"]), next);
    assert!(used.insert(next));
}

#[test]
fn a_claim_that_stalls_while_its_key_comes_and_is_expired_finds_the_mark() {
    for (keys, isolation) in [
        (&["k"][..], "read\\ committed"),
        (&["k", "l"], "read\\ committed"),
        (&["k"], "serializable"),
    ] {
        let site = Site::new();
        let url = format!("{}&options=-cdefault_transaction_isolation={isolation}", site.url());
        let slow = Ledger::builder().actor("slow").busy_timeout(HOUR).connect(url).unwrap();
        let fast = site.open(Ledger::builder()).scope("s");
        site.stall_inserts_by("slow");
        std::thread::scope(|threads| {
            let stalled = threads.spawn(|| come_and_go(&slow.scope("s"), keys));
            eventually("it has drawn", || site.sql("SELECT is_called FROM @.numbers") == "t");
            let overtaker = come_and_go(&fast, &["k"]);
            site.end_stall();
            assert_ne!(stalled.join().unwrap(), overtaker);
        });
    }
}

#[test]
fn a_doubt_is_listed_until_it_is_forgotten_and_then_swept() {
    let (site, clock) = (Site::new(), ManualClock::new());
    let ledger = site.open(Ledger::builder().clock(clock.clone()).janitor(false));
    let (lasting, brief) = (ledger.scope("s"), ledger.scope("s").forget_doubts_after(HOUR));
    let items = (0..50).map(|item| (item.to_string(), Request::stored(&item).unwrap()));
    assert!(brief.accept_many(items).iter().all(Result::is_ok));
    lasting.accept("lasting", Request::stored(&50).unwrap()).unwrap();
    drop(lasting.take(51).unwrap());
    assert_eq!((lasting.doubts().count(), ledger.sweep().unwrap()), (51, 0));

    clock.advance(HOUR);
    assert_eq!(lasting.doubts().count(), 1);
    let retrying = lasting.retry_doubts(2).retry_doubts_within(2 * HOUR);
    assert_eq!(retrying.take(1).unwrap()[0].key(), b"lasting");
    assert_eq!(ledger.sweep().unwrap(), 50);
    assert_eq!(site.sql("SELECT count(*) FROM @.keys"), "1");
    assert!(ledger.verify().unwrap().is_sound());
}
