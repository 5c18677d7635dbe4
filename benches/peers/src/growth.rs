//! What happens as a ledger grows, expires keys, crashes and idles.

use std::path::Path;
use std::time::{Duration, Instant};

use onceledger::Ledger;
use parking_lot::Mutex;

use crate::Wanted;
use crate::child::{Child, own_keys};
use crate::load::{Figure, MILLION, Subject, alternate, read_files, wait_for_quiet};
use crate::stores::{OURS, Ours};
use crate::support::{on_threads, scratch};

const SECOND: Duration = Duration::from_secs(1);
/// A key, a fingerprint and a result.
const USER_BYTES: u64 = 36 + 32 + 128;

pub fn run(wanted: Wanted<'_>) {
    let parts: [(_, fn(&Path)); 4] =
        [("idle", idle), ("latency", latency), ("expiry", expiry), ("10M", ten_million)];
    for (_, part) in parts.into_iter().filter(|(name, _)| wanted(name)) {
        part(scratch().path());
    }
}

fn expiring(directory: &Path, retention: Duration) -> Subject {
    let subject = Subject::new(OURS, &directory.join("expiring"));
    let store = Ours::open(Ledger::builder().retention(retention), &subject.path);
    subject.with(store)
}

/// Compares a subject with a new ledger of a million keys, on three workloads.
fn beside_a_million(what: &str, subject: Subject, directory: &Path, warm_up: Duration) -> Subject {
    let mut pair = [Subject::new(OURS, &directory.join("million")), subject];
    pair[0].fill_to(MILLION);
    for (row, threads, batch) in
        [("1 thread", 1, 1), ("64 threads", 64, 1), ("batches of 256", 1, 256)]
    {
        let mut turn = 0;
        let figures = alternate(&mut pair, |subject| {
            turn += 1;
            if turn % 2 == 0 && !warm_up.is_zero() {
                subject.cycles(threads, batch, warm_up);
            }
            Some(subject.cycles(threads, batch, 2 * SECOND))
        });
        let [base, other] = [0, 1].map(|index| figures[index].unwrap());
        println!(
            "{what}, {row}: {other} against {base} at 1M keys: {:.0}%",
            100.0 * other.median / base.median
        );
    }
    let [_, subject] = pair;
    subject
}

fn expiry(directory: &Path) {
    // After the warm-up, keys expire as fast as they arrive.
    beside_a_million("steady expiry", expiring(directory, SECOND), directory, 2 * SECOND);
}

fn ten_million(directory: &Path) {
    let mut subjects = [OURS, "RocksDB"].map(|name| Subject::new(name, directory));
    for keys in [MILLION, 10 * MILLION] {
        let ours = &mut subjects[0];
        ours.fill_to(keys);
        wait_for_quiet();
        let disk = ours.store(1).as_ours().unwrap().0.ledger().stats().unwrap().disk_bytes;
        ours.close();
        let mut child = Child::start(ours, own_keys());
        child.answer();
        child.tell("cycles 0.3 256");
        child.answer();
        child.tell(format_args!("memory {keys}"));
        let memory = child.answer() as u64 >> 20;
        println!(
            "{keys} keys: peak memory {memory} MiB; disk {:.2} times the data",
            disk as f64 / (keys * USER_BYTES) as f64
        );
    }

    subjects[1].fill_to(10 * MILLION);
    wait_for_quiet();
    subjects[1].close();
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..5 {
        for (subject, times) in subjects.iter().zip(&mut times) {
            let mut killed = Child::start(subject, own_keys());
            killed.answer();
            killed.tell(format_args!("cycles {} 256", 0.4 + 0.15 * f64::from(round)));
            killed.answer();
            killed.kill();
            read_files(&subject.path);
            times.push(Child::start(subject, own_keys()).answer() * 1e3);
        }
    }
    let [ours, rocks] = times.map(|times| Figure::of(times).median);
    println!(
        "opening and a first claim after kill -9: {ours:.1} ms against RocksDB's {rocks:.1} ms: {:.2}",
        ours / rocks
    );

    let [ours, _] = subjects;
    beside_a_million("10M keys", ours, directory, Duration::ZERO);
}

/// Eight threads offer 40,000 cycles a second in batches of 20. A cycle's latency counts from when
/// it was due, so a stall counts against every cycle that it holds up.
fn latencies(subject: &mut Subject) -> Vec<Duration> {
    const PACE: Duration = Duration::from_millis(4);
    let (store, latencies) = (subject.store(8), Mutex::new(Vec::new()));
    on_threads(8, 1, || {
        let (mut caller, started) =
            (store.connect(&subject.shape), Instant::now() + PACE.mul_f64(fastrand::f64()));
        let cycle = |round| {
            let due: Instant = started + PACE * round;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            caller.cycle(&subject.fresh.take(20).collect::<Vec<_>>());
            due.elapsed()
        };
        let own: Vec<_> = (0..1_500).map(cycle).collect();
        latencies.lock().extend(own);
    });
    latencies.into_inner()
}

fn latency(directory: &Path) {
    let mut subjects = [expiring(directory, 2 * SECOND), Subject::new("RocksDB", directory)];
    subjects.iter_mut().for_each(|subject| subject.fill_to(MILLION));
    let mut all = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        for (subject, all) in subjects.iter_mut().zip(&mut all) {
            std::thread::sleep(SECOND);
            wait_for_quiet();
            all.extend(latencies(subject));
        }
    }
    for (subject, mut all) in subjects.iter().zip(all) {
        all.sort();
        let [median, p99, p999] = [500, 990, 999].map(|share| all[all.len() * share / 1000]);
        println!(
            "latency of {}: median {median:.2?}, 99% {p99:.2?}, 99.9% {p999:.2?}",
            subject.name
        );
    }
}

/// The sum of a field over the status of every thread but this one, and the bytes ever written.
fn activity() -> (u64, u64) {
    let field = |path: &Path, name: &str| {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
            .unwrap_or(0)
    };
    let others = std::fs::read_dir("/proc/self/task").unwrap().flatten().skip(1);
    let wakes =
        others.map(|task| field(&task.path().join("status"), "voluntary_ctxt_switches:")).sum();
    (wakes, field("/proc/self/io".as_ref(), "wchar:"))
}

fn idle(directory: &Path) {
    let mut subject = Subject::new(OURS, directory);
    subject.fill_to(10);
    let size = subject.store(1).as_ours().unwrap().0.ledger().stats().unwrap().disk_bytes;
    std::thread::sleep(3 * SECOND);
    let before = activity();
    std::thread::sleep(5 * SECOND);
    let after = activity();
    println!(
        "a new ledger: {} KiB; idle for 5 s: {} wake-ups, {} bytes written",
        size >> 10,
        after.0 - before.0,
        after.1 - before.1
    );
}
