//! What a take and `stats` cost the server, and lanes under races and copies.

use std::collections::HashMap;

use onceledger::{Ledger, ManualClock, Outcome, Request, Scope, State};
use parking_lot::Mutex;

use crate::site::Site;
use crate::support::{ANY, HOUR, eventually};

fn accept(scope: &Scope, items: impl IntoIterator<Item = (String, Option<String>)>) {
    let request =
        |lane: Option<String>| lane.into_iter().fold(Request::from(ANY), Request::in_lane);
    let accepted = scope.accept_many(items.into_iter().map(|(key, lane)| (key, request(lane))));
    assert!(accepted.iter().all(Result::is_ok));
}

/// The rows that the server reads to lock one item and its spare doubts, in and inside `s`.
fn rows_read_by_a_take(site: &Site) -> u32 {
    site.sql("VACUUM @.keys, @.offers, @.lanes");
    let said = site.sql(
        r"BEGIN;
        SELECT count(*) FROM @.lock_rows(@.id(), 0, 0, 0, 0, '{}', '{}', '{}', '{}',
            array_fill('\x73ff'::bytea, '{4}'), '{f,f,t,t}', '{f,t,f,t}', '{1,33,1,33}');
        SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = '@'::regnamespace",
    );
    let (locked, read) = said.split_once('\n').unwrap();
    assert_eq!(locked, "36", "33 doubts, an item, an inner item and the last line");
    read.parse().unwrap()
}

#[test]
fn a_take_reads_as_much_with_many_doubts_lanes_and_scopes_as_with_few() {
    let site = Site::new();
    let ledger = site.open(Ledger::builder().janitor(false));
    let grow = |range: std::ops::Range<u32>| {
        let items = |kind: &'static str| range.clone().map(move |n| format!("{kind}{n}"));
        let queue = ledger.scope("s");
        accept(&queue, items("doubt").map(|key| (key, None)));
        let mut batch = ledger.batch();
        queue.take(9999).unwrap().into_iter().for_each(|item| batch.leave_in_doubt(item));
        batch.commit().into_iter().for_each(Result::unwrap);
        accept(&queue, items("behind").map(|key| (key, Some("blocked".to_owned()))));
        let _front = queue.take(1).unwrap();
        accept(&queue, items("lane").map(|key| (key.clone(), Some(key))));
        for name in items("scope").step_by(10) {
            accept(&queue.scope(&name), [(name, None)]);
        }
        site.sql("UPDATE @.offers SET due = due - 9000000 WHERE is_doubt");
        rows_read_by_a_take(&site)
    };
    let (few, many) = (grow(0..50), grow(50..1500));
    assert!(many <= few + 5, "{few} rows, and then {many}");
}

#[test]
fn stats_agree_with_a_listing_and_read_no_resting_key() {
    let (site, clock) = (Site::new(), ManualClock::new());
    let (proxy, ledger) = site.open_remote(Ledger::builder().clock(clock.clone()).janitor(false));
    let scope = ledger.scope("s").scope("inner").forget_doubts_after(5 * HOUR).deadline(3 * HOUR);
    let (mut random, mut held) = (fastrand::Rng::with_seed(8), Vec::new());
    for step in 0..120 {
        match random.u8(..8) {
            0..3 => accept(&scope, [(step.to_string(), random.bool().then(|| "a".to_owned()))]),
            3 => held.extend(scope.take(2).unwrap()),
            4 => drop(held.pop()),
            5 => drop(held.pop().map(|item| item.complete(&()))),
            6 => clock.advance(HOUR),
            _ => drop(ledger.sweep().unwrap()),
        }
        let listed: Vec<_> = scope.list().map(Result::unwrap).collect();
        let within = |state| listed.iter().filter(move |entry| entry.state == state);
        let stats = ledger.stats().unwrap().scopes.get("s").copied().unwrap_or_default();
        assert_eq!(
            [stats.accepted, stats.in_progress, stats.in_doubt],
            [State::Accepted, State::InProgress, State::InDoubt]
                .map(|state| within(state).count() as u64)
        );
        assert_eq!(stats.oldest_doubt, within(State::InDoubt).map(|entry| entry.age).max());
    }
    assert!(ledger.verify().unwrap().is_sound());

    accept(&scope, (1000..2000).map(|key| (key.to_string(), None)));
    let pages = proxy.requests_with("AS sized");
    assert!(ledger.stats().unwrap().scopes["s"].accepted >= 1000);
    assert!(proxy.requests_with("AS sized") <= pages + 2);
}

#[test]
fn lanes_keep_their_order_while_hosts_accept_cancel_and_settle_in_batches() {
    let (site, done) = (Site::new(), Mutex::new(HashMap::<String, Vec<u32>>::new()));
    let open = || site.open(Ledger::builder().busy_timeout(HOUR)).scope("s");
    let left = Mutex::new(2 * 150);
    std::thread::scope(|threads| {
        for sender in 0..2 {
            let (open, done, left) = (&open, &done, &left);
            threads.spawn(move || {
                let (scope, mut random) = (open(), fastrand::Rng::with_seed(sender));
                for first in (0..150).step_by(5) {
                    let items = (first..first + 5).map(|n| (n, random.u8(..3)));
                    let items: Vec<_> = items
                        .map(|(n, lane)| (format!("{lane}{sender} {n}"), Some(lane.to_string())))
                        .collect();
                    accept(&scope, items.clone());
                    *left.lock() -= u32::from(scope.cancel(&items[2].0).unwrap());
                }
            });
            threads.spawn(move || {
                let scope = open();
                eventually("every item is settled", || {
                    let mut batch = scope.ledger().batch();
                    for item in scope.take(9).unwrap() {
                        let (source, n) =
                            str::from_utf8(item.key()).unwrap().split_once(' ').unwrap();
                        done.lock().entry(source.to_owned()).or_default().push(n.parse().unwrap());
                        *left.lock() -= 1;
                        batch.complete(item, &());
                    }
                    batch.commit().into_iter().for_each(Result::unwrap);
                    *left.lock() == 0
                });
            });
        }
    });
    assert!(done.lock().values().all(|numbers| numbers.is_sorted()));
    assert_eq!(site.sql("SELECT count(*) FROM (SELECT id FROM @.lanes UNION SELECT id FROM @.offers) AS left_over"), "0");
}

#[test]
fn a_copy_keeps_the_order_of_a_lane_whose_front_was_put_off() {
    let (site, copy) = (Site::new(), Site::new());
    let source = site.open(Ledger::builder());
    let lane = |keys: &[&str]| {
        keys.iter().map(|key| ((*key).to_owned(), Some("a".to_owned()))).collect::<Vec<_>>()
    };
    accept(&source.scope("s"), lane(&["3", "1", "2"]));
    let front = source.scope("s").take(9).unwrap().remove(0);
    front
        .record::<onceledger::Payload, _>(Ok(Outcome::later(std::time::Duration::ZERO, ())))
        .unwrap();

    source.copy_to_postgres(copy.url()).unwrap();
    let queue = copy.open(Ledger::builder()).scope("s");
    accept(&queue, lane(&["0"]));
    assert!(queue.ledger().verify().unwrap().is_sound());
    for next in ["3", "1", "2", "0"] {
        let [item] = queue.take_within(9, HOUR / 60).unwrap().try_into().unwrap();
        assert_eq!(item.key(), next.as_bytes());
        item.complete(&()).unwrap();
    }
}
