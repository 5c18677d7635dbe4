//! The worker loop beside separate calls, and `take` from a short and a long queue.
//!
//! The sides of each comparison take turns, and the figure is the median of the turns' ratios, so
//! that a disk whose speed drifts favours neither.

#![allow(missing_docs, clippy::cast_precision_loss)]

mod support;

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use futures_lite::{future::block_on, stream};
use onceledger::worker::{Delivery, Disposition, Worker};
use onceledger::{Acceptance, Claim, Fingerprint, Ledger, Outcome, Payload, Request, Scope};
use support::{Fresh, RESULT, cycle, key, memory};

const TURNS: usize = 101;
/// A slow disk gets fewer turns.
const PATIENCE: Duration = Duration::from_secs(10);
const MESSAGES_A_TURN: u64 = 200;
const TAKES_A_TURN: u64 = 10;
const REQUEST_BYTES: usize = 1024;

fn main() {
    let directory = support::scratch();
    let open = |name| Ledger::open(directory.path().join(name)).unwrap().scope("jobs");
    worker_loop(&open("worker"));
    let (short, long) = (open("short"), open("long"));
    backlog(&short, &long);
    lanes(&short, &open("lanes"), &open("blocked"));
    runner(&open("alone"), &short, "1,000");
    runner(&open("alone"), &long, "1,000,000");
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// The median seconds of each side's turn, and the median of the first's over the second's.
fn compare(mut first: impl FnMut() -> Duration, mut second: impl FnMut() -> Duration) -> [f64; 3] {
    let started = Instant::now();
    let turns: Vec<_> = (0..TURNS)
        .take_while(|_| started.elapsed() < PATIENCE)
        .map(|_| [first(), second()].map(|t| t.as_secs_f64()))
        .collect();
    let figures: [fn(&[f64; 2]) -> f64; 3] = [|t| t[0], |t| t[1], |t| t[0] / t[1]];
    figures.map(|figure| {
        let mut values: Vec<_> = turns.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

fn worker_loop(scope: &Scope) {
    let (worker, fresh) = (Worker::new(scope), Fresh::default());
    let keys = || fresh.take(MESSAGES_A_TURN);
    let deliveries =
        || keys().map(key).map(|key| Delivery::new(key, Fingerprint::of_bytes(key), ()));
    let done = || Ok::<_, ()>(Outcome::Done(RESULT.to_owned()));
    let check = |(), said| assert!(matches!(said, Disposition::Acknowledge(it) if !it.replayed));
    let report = |form, [separate, looped, ratio]: [f64; 3]| {
        let [separate, looped] = [separate, looped].map(|took| MESSAGES_A_TURN as f64 / took);
        println!(
            "{form}: {looped:.0} messages/s, {ratio:.2} times the {separate:.0} of separate calls"
        );
    };

    let blocking = compare(
        || timed(|| keys().for_each(|n| cycle(scope, n))),
        || timed(|| worker.run([deliveries()], |(), _| done(), check).unwrap()),
    );
    report("blocking worker", blocking);

    let separate = async || {
        for key in keys().map(key) {
            let Ok(Claim::Granted(attempt)) =
                scope.claim_async(key, Fingerprint::of_bytes(key)).await
            else {
                panic!("a new key was not granted");
            };
            attempt.complete_async(RESULT).await.unwrap();
        }
    };
    let looped = || {
        worker.run_async(
            stream::iter(deliveries()),
            async |(), _| done(),
            async |(), said| check((), said),
        )
    };
    let not_blocking =
        compare(|| timed(|| block_on(separate())), || timed(|| block_on(looped()).unwrap()));
    report("async worker", not_blocking);
}

fn accept(scope: &Scope, items: Range<u64>) {
    let request = |key| Request::new(Fingerprint::of_bytes(key), Payload::raw([7; REQUEST_BYTES]));
    for accepted in scope.accept_many(items.map(key).map(|key| (key, request(key)))) {
        assert_eq!(accepted.unwrap(), Acceptance::New);
    }
}

/// Only `take` is timed. The items are then completed and replaced, so the length holds.
fn take_turn(scope: &Scope, replace: impl FnOnce(u64)) -> Duration {
    let (mut taken, mut batch) = (Vec::new(), scope.ledger().batch());
    let took = timed(|| (0..TAKES_A_TURN).for_each(|_| taken.extend(scope.take(10).unwrap())));
    assert_eq!(taken.len() as u64, 10 * TAKES_A_TURN);
    for attempt in taken {
        batch.complete(attempt, RESULT);
    }
    batch.commit().into_iter().for_each(Result::unwrap);
    replace(10 * TAKES_A_TURN);
    took
}

fn lanes(short: &Scope, many: &Scope, blocked: &Scope) {
    let fresh = Fresh::default();
    fresh.take(1 << 40);
    let in_lanes = |scope: &Scope, items: u64, lanes: u64| {
        let request = |n: u64| {
            Request::new(Fingerprint::NONE, Payload::raw([7; REQUEST_BYTES]))
                .in_lane((n % lanes).to_string())
        };
        let accepted = scope.accept_many(fresh.take(items).map(|n| (key(n), request(n))));
        assert!(accepted.iter().all(Result::is_ok));
    };
    (0..200).for_each(|_| in_lanes(many, 1000, 100_000));
    (0..100).for_each(|_| in_lanes(blocked, 1000, 1));
    drop(blocked.take(1));
    in_lanes(blocked, 1000, u64::MAX);

    let cases =
        [("100,000 lanes", many, 100_000), ("100,000 items behind a doubt", blocked, u64::MAX)];
    for (what, scope, lanes) in cases {
        let [.., ratio] = compare(
            || take_turn(scope, |items| in_lanes(scope, items, lanes)),
            || take_turn(short, |items| accept(short, fresh.take(items))),
        );
        println!("take(10) with {what}: {ratio:.2} times that with 1,000 waiting");
    }
}

/// 64 handlers that do nothing, beside 64 tasks that call `run_async` in another ledger.
fn runner(alone: &Scope, inbox: &Scope, waiting: &str) {
    const ITEMS: u64 = 960;
    static FRESH: LazyLock<Fresh> = LazyLock::new(Fresh::default);
    let fresh = |count| FRESH.take(count).start + (1 << 50);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let done = || Ok::<_, ()>(Outcome::Done(()));

    let by_tasks = || {
        let task = |_| {
            let (scope, first) = (alone.clone(), fresh(ITEMS / 64));
            runtime.spawn(async move {
                for key in (first..first + ITEMS / 64).map(key) {
                    scope.run_async(key, Fingerprint::NONE, async |_| done()).await.unwrap();
                }
            })
        };
        timed(|| {
            (0..64).map(task).collect::<Vec<_>>().into_iter().for_each(|it| block_on(it).unwrap());
        })
    };
    let by_runner = || {
        let (sender, handled) = tokio::sync::watch::channel(());
        let count = AtomicU64::new(0);
        let handle = move |_| {
            if count.fetch_add(1, Ordering::Relaxed) + 1 == ITEMS {
                sender.send_replace(());
            }
            std::future::ready(done())
        };
        let (scope, mut handled) = (inbox.clone(), handled);
        let started = Instant::now();
        let serving =
            runtime.spawn(async move { scope.serve_async(tokio::spawn, 64, handle).await });
        block_on(handled.changed()).unwrap();
        let took = started.elapsed();
        serving.abort();
        // The channel closes when the last handler has ended.
        while block_on(handled.changed()).is_ok() {}
        let first = fresh(ITEMS + 64);
        accept(inbox, first..first + ITEMS + 64);
        took
    };
    let [_, took, ratio] = compare(by_tasks, by_runner);
    let rate = ITEMS as f64 / took;
    println!("serve_async with {waiting} waiting: {rate:.0} items/s, {ratio:.2} times run_async");
}

fn backlog(short: &Scope, long: &Scope) {
    let (fresh, before) = (Fresh::default(), memory("VmRSS"));
    (0..1000).for_each(|_| accept(long, fresh.take(1000)));
    accept(short, fresh.take(1000));

    let turn = |scope: &Scope| take_turn(scope, |items| accept(scope, fresh.take(items)));
    let [of_long, of_short, ratio] = compare(|| turn(long), || turn(short));
    let [of_long, of_short] = [of_long, of_short].map(|took| took * 1e6 / TAKES_A_TURN as f64);
    println!(
        "take(10): {of_long:.0} us with 1,000,000 waiting, {ratio:.2} times the {of_short:.0} us with 1,000"
    );
    if let (Some(before), Some(after)) = (before, memory("VmRSS")) {
        let requests = (1_000_000 * REQUEST_BYTES) >> 20;
        println!(
            "memory grew by {} MiB for {requests} MiB of waiting requests",
            after.saturating_sub(before) >> 20
        );
    }
}
