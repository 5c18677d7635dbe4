//! Cycles a second beside the disk's own floor, and memory, with a million keys stored.

#![allow(missing_docs, clippy::cast_precision_loss)]

mod support;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use onceledger::{Claim, Fingerprint, Ledger};
use support::{Floor, Fresh, batch_cycle, cycle, key, on_threads};

const STORED: u64 = 1_000_000;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let directory = support::scratch();
    let ledger = Ledger::open(directory.path().join("ledger")).unwrap();
    let (scope, fresh) = (ledger.scope("charges"), Fresh::default());
    (0..STORED / 1000).for_each(|_| batch_cycle(&scope, fresh.take(1000)));

    // For each benchmark, the cycles done and the time taken, warm-up included.
    let mut totals: Vec<(&str, u64, Duration)> = Vec::new();
    let mut group = criterion.benchmark_group("cycles");
    group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_secs(1));
    let mut measure = |name, cycles: u64, run: &mut dyn FnMut(u64) -> Duration| {
        let mut total = (name, 0, Duration::ZERO);
        group.throughput(Throughput::Elements(cycles)).bench_function(name, |bencher| {
            bencher.iter_custom(|times| {
                let took = run(times);
                total = (name, total.1 + times * cycles, total.2 + took);
                took
            });
        });
        totals.push(total);
    };

    let floor = parking_lot::Mutex::new(Floor::new(directory.path()));
    let one = || cycle(&scope, fresh.take(1).start);
    measure("replays, 2 threads", 2, &mut |times| {
        on_threads(2, times, || {
            let key = key(fastrand::u64(..STORED));
            assert!(matches!(
                scope.claim(key, Fingerprint::of_bytes(key)),
                Ok(Claim::Completed(_))
            ));
        })
    });
    measure("floor", 1, &mut |times| on_threads(1, times, || floor.lock().cycle()));
    measure("1 thread", 1, &mut |times| on_threads(1, times, one));
    measure("8 threads", 8, &mut |times| on_threads(8, times, one));
    measure("64 threads", 64, &mut |times| on_threads(64, times, one));
    measure("batches of 10", 10, &mut |times| {
        on_threads(1, times, || batch_cycle(&scope, fresh.take(10)))
    });
    measure("batches of 256", 256, &mut |times| {
        on_threads(1, times, || batch_cycle(&scope, fresh.take(256)))
    });
    group.finish();

    let rate = |wanted: &str| {
        let total = totals.iter().find(|(name, cycles, _)| *name == wanted && *cycles > 0);
        total.map(|(_, cycles, took)| *cycles as f64 / took.as_secs_f64())
    };
    for (name, base) in
        [("1 thread", "floor"), ("64 threads", "1 thread"), ("batches of 256", "1 thread")]
    {
        if let (Some(rate), Some(base_rate)) = (rate(name), rate(base)) {
            println!("{name}: {:.2} times {base}", rate / base_rate);
        }
    }
    if let Some(peak) = support::memory("VmHWM") {
        let keys = fresh.take(0).start;
        println!("peak memory: {} MiB at {keys} keys", peak >> 20);
    }
}
