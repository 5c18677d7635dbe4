//! Inputs far from the one that the engine was tuned on.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use onceledger::worker::{Delivery, Disposition, Worker};
use onceledger::{Claim, Fingerprint, Ledger, Outcome, Scope};

use crate::load::{Subject, alternate, cpu_time};
use crate::stores::{OURS, Shape};
use crate::support::{Fresh, RESULT, batch_cycle, key, on_threads, scratch};
use crate::{Wanted, slow_disk};

const SECOND: Duration = Duration::from_secs(1);

pub fn worker_loop(scope: &Scope, messages: impl Iterator<Item = u64>, result: &str) {
    let deliveries =
        messages.map(key).map(|key| Delivery::new(key, Fingerprint::of_bytes(key), ()));
    let acknowledge = |(), disposition| assert!(matches!(disposition, Disposition::Acknowledge(_)));
    Worker::new(scope)
        .run([deliveries], |(), _| Ok::<_, String>(Outcome::Done(result.to_owned())), acknowledge)
        .unwrap();
}

pub fn run(wanted: Wanted<'_>) {
    let sized = |size| Shape { result: "r".repeat(size).into(), ..Shape::default() };
    let shapes = [
        ("empty results", sized(0), 256),
        ("1 MB results", sized(1_000_000), 4),
        (
            "1,000-byte keys",
            Shape { key: |n| key(n).repeat(28)[..1_000].to_vec(), ..Shape::default() },
            256,
        ),
    ];
    for (name, shape, batch) in shapes.into_iter().filter(|(name, ..)| wanted(name)) {
        beside_rocksdb(name, &shape, batch);
    }
    let parts: [(_, fn(&Ledger)); 6] = [
        ("scopes", scopes),
        ("hot key", hot_key),
        ("held", held),
        ("fingerprints", fingerprints),
        ("listing", listing),
        ("slow disk", slow),
    ];
    for (_, part) in parts.into_iter().filter(|(name, _)| wanted(name)) {
        let directory = scratch();
        part(&Ledger::open(directory.path()).unwrap());
    }
}

fn beside_rocksdb(name: &str, shape: &Shape, batch: u64) {
    let directory = scratch();
    let mut pair = [OURS, "RocksDB"].map(|name| Subject::new(name, directory.path()));
    pair.iter_mut().for_each(|subject| subject.shape = shape.clone());
    let mut cells = Vec::new();
    for batch in [Some(1), Some(batch), None] {
        let figures = alternate(&mut pair, |subject| match batch {
            Some(batch) => Some(subject.cycles(1, batch, SECOND.mul_f64(0.7))),
            None => Some(subject.replays(0..subject.stored(), SECOND.mul_f64(0.3))),
        });
        let [ours, rocks] = [0, 1].map(|index| figures[index].unwrap());
        cells.push(format!("{ours} ({:.2})", ours.median / rocks.median));
    }
    println!("| {name}, batches of {batch} | {} |", cells.join(" | "));
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let started = Instant::now();
    (work(), started.elapsed())
}

fn thousands(count: u64, took: Duration) -> String {
    format!("{:.1}k a second", count as f64 / took.as_secs_f64() / 1e3)
}

fn run_once(scope: &Scope, n: u64) {
    scope
        .run(key(n), Fingerprint::NONE, |_| Ok::<_, String>(Outcome::Done(RESULT.to_owned())))
        .unwrap();
}

fn scopes(ledger: &Ledger) {
    let fresh = Fresh::default();
    for count in [1, 10_000] {
        let took = on_threads(64, 3_000, || {
            run_once(
                &ledger.scope(format!("tenant-{}", fastrand::u32(..count))),
                fresh.take(1).start,
            )
        });
        println!(
            "`run` on 64 threads in {count} scopes: {}; stats in {:.1?}",
            thousands(192_000, took),
            timed(|| ledger.stats()).1
        );
    }
}

fn hot_key(ledger: &Ledger) {
    let scope = ledger.scope("charges");
    let held = scope.claim(key(0), Fingerprint::NONE);
    let took = on_threads(64, 3_000, || {
        assert!(matches!(scope.claim(key(0), Fingerprint::NONE), Ok(Claim::InProgress(_))))
    });
    println!("one key in progress, 64 threads: {}", thousands(192_000, took));
    drop(held);
    run_once(&scope, 1);
    let took = on_threads(64, 30_000, || run_once(&scope, 1));
    println!("one completed key, 64 threads: {}", thousands(1_920_000, took));
}

fn held(ledger: &Ledger) {
    let (scope, fresh) = (ledger.scope("charges"), Fresh::default());
    let (claims, claiming) =
        timed(|| scope.claim_many(fresh.take(100_000).map(|n| (key(n), Fingerprint::NONE))));
    let meanwhile = on_threads(1, 1_500, || batch_cycle(&scope, fresh.take(256)));
    let ((), settling) = timed(|| {
        let mut batch = ledger.batch();
        for claim in claims {
            let Ok(Claim::Granted(attempt)) = claim else { panic!("a new key was not granted") };
            batch.complete(attempt, RESULT);
        }
        batch.commit().into_iter().for_each(Result::unwrap);
    });
    println!(
        "100,000 held: claimed in {claiming:.0?}, settled in {settling:.0?}; batches of 256 meanwhile: {}",
        thousands(384_000, meanwhile)
    );
}

fn fingerprints(_: &Ledger) {
    #[derive(serde::Serialize)]
    struct Line {
        sku: String,
        quantity: u32,
        cents: u64,
        note: Option<String>,
    }

    let lines: Vec<_> = (0..20_000)
        .map(|n| Line {
            sku: format!("sku-{n:08}"),
            quantity: n % 9,
            cents: 199 * u64::from(n),
            note: None,
        })
        .collect();
    let json = |line: &Line| {
        format!(
            r#"{{"sku": "{}", "quantity": {}, "cents": {}}}"#,
            line.sku, line.quantity, line.cents
        )
    };
    let json = format!("[{}]", lines.iter().map(json).collect::<Vec<_>>().join(", "));
    let each = |work: &dyn Fn() -> Fingerprint| {
        timed(|| (0..20).for_each(|_| _ = std::hint::black_box(work()))).1 / 20
    };
    println!(
        "20,000 order lines, {} KB as JSON: `of` {:.2?}, `of_json` {:.2?}, `of_bytes` {:.2?}",
        json.len() / 1000,
        each(&|| Fingerprint::of(&lines).unwrap()),
        each(&|| Fingerprint::of_json(json.as_bytes()).unwrap()),
        each(&|| Fingerprint::of_bytes(&json)),
    );
}

fn listing(ledger: &Ledger) {
    let (scope, fresh) = (ledger.scope("charges"), Fresh::default());
    (0..1_000).for_each(|_| batch_cycle(&scope, fresh.take(1_000)));
    let (count, all) = timed(|| scope.list().count());
    let (_, doubts) = timed(|| scope.doubts().count());
    println!("listing {count} keys: {all:.0?}; listing their doubts: {doubts:.0?}");
}

fn slow(ledger: &Ledger) {
    let (scope, fresh, directory) = (ledger.scope("charges"), Fresh::default(), scratch());
    slow_disk::begin(directory.path());
    let before = cpu_time();
    let took = on_threads(64, 100, || run_once(&scope, fresh.take(1).start));
    let share = 100.0 * (cpu_time() - before).as_secs_f64() / took.as_secs_f64();
    println!("a 5 ms sync, 64 threads: {}, using {share:.0}% of a core", thousands(6_400, took));
    slow_disk::IS_SLOW.store(false, Ordering::Relaxed);
}
