//! Many handles on one ledger, as on many hosts.

use std::collections::BTreeSet;
use std::time::Duration;

use onceledger::{Acceptance, Claim, Ledger, ManualClock, Outcome, Payload, Request, State};
use parking_lot::Mutex;

use crate::site::Site;
use crate::support::{ANY, HOUR, WEEK, eventually, fill, granted};

fn on_hosts<T: Send>(
    site: &Site,
    builder: &onceledger::Builder,
    work: impl Fn(u64, Ledger) -> T + Sync,
) -> Vec<T> {
    let (work, builder) = (&work, &builder.clone().busy_timeout(Duration::from_mins(1)));
    std::thread::scope(|threads| {
        let start = |host| threads.spawn(move || work(host, site.open(builder.clone())));
        [0, 1, 2, 3].map(start).map(|thread| thread.join().unwrap()).into()
    })
}

#[test]
fn overlapping_batches_in_any_order_grant_each_key_once() {
    let site = Site::new();
    let won = on_hosts(&site, &Ledger::builder(), |host, ledger| {
        let (mut random, mut won) = (fastrand::Rng::with_seed(host), 0);
        for round in 0..20 {
            let mut keys: Vec<_> = (0..30).map(|key| (format!("{round}-{key}"), ANY)).collect();
            random.shuffle(&mut keys);
            let mut batch = ledger.batch();
            for claim in ledger.scope("s").claim_many(keys) {
                if let Claim::Granted(attempt) = claim.unwrap() {
                    batch.complete(attempt, &host);
                    won += 1;
                }
            }
            batch.commit().into_iter().for_each(Result::unwrap);
        }
        won
    });
    assert_eq!(won.iter().sum::<u32>(), 600);
}

#[test]
fn tokens_grow_while_a_key_comes_and_goes() {
    let (site, last) = (Site::new(), Mutex::new(0));
    on_hosts(&site, &Ledger::builder(), |_, ledger| {
        let scope = ledger.scope("s");
        for _ in 0..150 {
            if let Claim::Granted(attempt) = scope.claim("k", ANY).unwrap() {
                assert!(std::mem::replace(&mut *last.lock(), attempt.token()) < attempt.token());
                assert_eq!(scope.get("k").unwrap().unwrap().token, attempt.token());
                attempt.release().unwrap();
            }
        }
    });
}

#[test]
fn a_claim_that_stalls_after_drawing_its_token_draws_again() {
    stall_and_overtake(&["k"]);
    stall_and_overtake(&["k", "l"]);
}

fn stall_and_overtake(keys: &[&str]) {
    let site = Site::new();
    let [slow, fast] =
        ["slow", "fast"].map(|name| site.open(Ledger::builder().actor(name)).scope("s"));
    site.stall_inserts_by("slow");
    std::thread::scope(|threads| {
        let stalled =
            threads.spawn(|| granted(slow.claim_many(keys.iter().map(|key| (key, ANY))).remove(0)));
        eventually("it has drawn", || site.sql("SELECT is_called FROM @.numbers") == "t");
        let overtaker = granted(fast.claim("k", ANY));
        let token = overtaker.token();
        overtaker.release().unwrap();
        site.end_stall();

        let attempt = stalled.join().unwrap();
        assert!(attempt.token() > token);
        assert_eq!(fast.get("k").unwrap().unwrap().token, attempt.token());
    });
}

#[test]
fn each_queue_item_goes_to_one_host() {
    let site = Site::new();
    let items = (0..400).map(|item| (item.to_string(), Request::stored(&item).unwrap()));
    assert!(site.open(Ledger::builder()).scope("s").accept_many(items).iter().all(Result::is_ok));
    let taken = on_hosts(&site, &Ledger::builder(), |_, ledger| {
        let batches = std::iter::repeat_with(|| ledger.scope("s").take(7).unwrap());
        let attempts = batches.take_while(|batch| !batch.is_empty()).flatten();
        let finish = |attempt: onceledger::Attempt| {
            let item = attempt.input::<u32>().unwrap();
            attempt.complete(&()).map(|()| item).unwrap()
        };
        attempts.map(finish).collect::<Vec<_>>()
    });
    assert!(taken.iter().all(|items| items.is_sorted()));
    assert_eq!(taken.concat().len(), 400);
    assert_eq!(BTreeSet::from_iter(taken.concat()).len(), 400);
}

#[test]
fn doubts_that_are_out_of_attempts_do_not_hide_one_that_is_not() {
    let ledger = Site::new().open(Ledger::builder().busy_timeout(Duration::from_mins(1)));
    let queue = ledger.scope("s").retry_doubts(2);
    let accept = |key: u32| queue.accept(key.to_string(), Request::stored(&key).unwrap()).unwrap();
    assert_eq!((0..80).map(accept).filter(|new| *new == Acceptance::New).count(), 80);
    for _ in 0..2 {
        assert_eq!(queue.take(80).unwrap().len(), 80);
    }
    accept(80);
    drop(ledger.scope("s").take(1).unwrap());

    let retried = queue.take(1).unwrap();
    assert_eq!((retried[0].key(), retried.len()), (b"80".as_slice(), 1));
}

#[test]
fn hosts_that_sweep_at_once_delete_each_key_once() {
    let (site, clock) = (Site::new(), ManualClock::new());
    let builder = Ledger::builder().clock(clock.clone()).janitor(false);
    let ledger = site.open(builder.clone());
    fill(&ledger.scope("s").retention(HOUR), 0..9000);
    fill(&ledger.scope("s").retention(WEEK), 9000..9100);
    clock.advance(HOUR);
    assert_eq!(ledger.stats().unwrap().sweep_backlog, 9000);

    let swept = on_hosts(&site, &builder, |_, ledger| ledger.sweep().unwrap());
    assert_eq!(swept.iter().sum::<u64>(), 9000);
    assert_eq!(ledger.stats().unwrap().scopes["s"].completed, 100);
    assert!(ledger.verify().unwrap().is_sound());
    eventually("commits are folded", || site.sql("SELECT count(*) FROM @.commits") == "0");
    assert_eq!(ledger.stats().unwrap().scopes["s"].completed, 100);
}

#[test]
fn a_claim_a_complete_and_a_replay_are_one_round_trip_each() {
    let site = Site::new();
    // With a manual clock, a slow machine cannot make the guessed time wrong.
    let (proxy, ledger) = site.open_remote(Ledger::builder().clock(ManualClock::new()));
    for _ in 0..2 {
        ledger.scope("s").run("the-key", ANY, |_| anyhow::Ok(Outcome::Done(7))).unwrap();
    }
    assert_eq!(proxy.requests_with("the-key"), 3);
    assert_eq!(proxy.requests_with(".lock_rows($1"), 0);
}

#[test]
fn claims_and_settles_read_only_their_own_rows_with_marks_or_without() {
    let site = Site::new();
    let scope = site.open(Ledger::builder().janitor(false)).scope("s");
    for start in [0, 1000] {
        fill(&scope, start..start + 950);
        (start + 950..start + 1000).for_each(|key| fill(&scope, key..key + 1));
        scope.expire(start.to_string()).unwrap();
    }
    // A session reports its figures when it ends, at the latest.
    drop(scope);
    let figure = |sum| {
        let sql = format!("SELECT {sum} FROM pg_stat_user_tables WHERE relid = '@.keys'::regclass");
        site.sql(&sql).parse::<u32>().unwrap()
    };
    eventually("both expiries are counted", || figure("n_tup_del") >= 2);
    assert!(figure("seq_tup_read + idx_tup_fetch") < 5 * 2000);
}

#[test]
fn a_group_too_large_for_one_statement_commits_whole() {
    let ledger = Site::new().open(Ledger::builder());
    let (scope, result) = (ledger.scope("s"), vec![7; 3 << 20]);
    let mut batch = ledger.batch();
    for claim in scope.claim_many((0..5).map(|key| (key.to_string(), ANY))) {
        batch.complete(granted(claim), Payload::raw(result.clone()));
    }
    batch.commit().into_iter().for_each(Result::unwrap);
    let stored = scope.list().in_states([State::Completed]).map(Result::unwrap);
    assert_eq!(
        stored.filter(|entry| entry.result().unwrap().bytes().unwrap() == result).count(),
        5
    );
}

#[tokio::test]
async fn a_ledger_connects_works_and_closes_on_a_runtimes_thread() {
    let site = Site::new();
    fill(&Ledger::connect(site.url()).unwrap().scope("s"), 0..3);
    let ledger = Ledger::connect_existing_async(site.url()).await.unwrap();
    granted(ledger.scope("s").claim_async("k", ANY).await).complete_async(&()).await.unwrap();
    assert_eq!(Ledger::connect_async(site.url()).await.unwrap().list().count(), 4);
}
