//! Every store on every workload, with a million keys stored first.

use std::time::{Duration, Instant};

use crate::load::{Figure, MILLION, Subject, alternate};
use crate::stores::{ALL, OURS, SHAREABLE};
use crate::support::{Floor, scratch};
use crate::{Wanted, chart};

type Workload = fn(&mut Subject, Duration) -> Option<f64>;

/// Each row's name, its goal as a ratio, and how to run it. Those that add many keys come last.
const ROWS: [(&str, Option<f64>, Workload); 12] = [
    ("replays, all keys", Some(2.0), |subject, time| Some(subject.replays(0..MILLION, time / 2))),
    ("replays, last 10,000 keys", Some(2.0), |subject, time| {
        Some(subject.replays(MILLION - 10_000..MILLION, time / 2))
    }),
    ("1 thread", Some(1.1), |subject, time| Some(subject.cycles(1, 1, time))),
    ("worker loop", Some(2.0), |subject, time| {
        Some(if subject.name == OURS {
            subject.shared_syncs(time)
        } else {
            subject.cycles(1, 1, time)
        })
    }),
    ("worker loop, peers sharing syncs too", None, |subject, time| {
        Some(subject.shared_syncs(time))
    }),
    ("8 processes", Some(2.0), |subject, time| {
        SHAREABLE.contains(&subject.name).then(|| subject.processes(8, time))
    }),
    ("8 threads", Some(2.0), |subject, time| Some(subject.cycles(8, 1, time))),
    ("batches of 10", Some(1.25), |subject, time| Some(subject.cycles(1, 10, time))),
    ("64 threads", Some(2.5), |subject, time| Some(subject.cycles(64, 1, time))),
    ("256 tasks, peers on the blocking pool", None, |subject, time| {
        Some(subject.tasks(false, time))
    }),
    ("256 tasks, peers behind a batching thread", Some(5.0), |subject, time| {
        Some(subject.tasks(true, time))
    }),
    ("batches of 256", Some(3.0), |subject, time| Some(subject.cycles(1, 256, time))),
];

/// Long enough for onceledger to flush, which takes a lone caller longest. The stores without
/// flushes do all their work at once.
fn time_for(name: &str, row: &str) -> Duration {
    Duration::from_millis(match name {
        OURS | "RocksDB" | "fjall" if row == "1 thread" || row.starts_with("worker") => 4_000,
        OURS | "RocksDB" | "fjall" => 2_000,
        _ => 700,
    })
}

pub fn run(wanted: Wanted<'_>) {
    let directory = scratch();
    let chosen = std::env::var("STORES").ok();
    let names = ALL
        .into_iter()
        .filter(|&name| name == OURS || chosen.as_ref().is_none_or(|chosen| chosen.contains(name)));
    let mut subjects: Vec<_> = names.map(|name| Subject::new(name, directory.path())).collect();
    subjects.iter_mut().for_each(|subject| subject.fill_to(MILLION));
    let names: Vec<_> = subjects.iter().map(|subject| subject.name).collect();
    println!("| thousands a second | {} | ratio | goal | of floor |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(names.len() + 3));

    let (mut floor, mut bars) = (Floor::new(directory.path()), Vec::new());
    for (row, goal, workload) in ROWS.into_iter().filter(|(row, ..)| wanted(row)) {
        let batch =
            [("1 thread", 1.0), ("batches of 10", 10.0)].into_iter().find(|(name, _)| *name == row);
        let mut floors = Vec::new();
        let figures = alternate(&mut subjects, |subject| {
            if let (OURS, Some((_, batch))) = (subject.name, batch) {
                let started = Instant::now();
                (0..5_000).for_each(|_| floor.cycle());
                floors.push(5_000.0 * batch / started.elapsed().as_secs_f64());
            }
            workload(subject, time_for(subject.name, row))
        });

        // Replays are held against the store with the same kind of cache.
        let rivals = names
            .iter()
            .zip(&figures)
            .skip(1)
            .filter(|(name, _)| !row.starts_with("replays") || **name == "RocksDB");
        let best = rivals
            .filter_map(|(name, figure)| Some((*name, figure.as_ref()?.median)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let ours = figures[0].unwrap().median;
        let cells: Vec<_> = figures
            .iter()
            .map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default())
            .collect();
        let ratio = best.map(|(_, best)| format!("{:.2}", ours / best)).unwrap_or_default();
        let of_floor = batch
            .map(|_| format!("{:.0}%", 100.0 * ours / Figure::of(floors).median))
            .unwrap_or_default();
        println!(
            "| {row} | {} | {ratio} | {} | {of_floor} |",
            cells.join(" | "),
            goal.map(|goal| goal.to_string()).unwrap_or_default()
        );
        bars.extend(best.map(|(peer, best)| chart::Bar { row, peer, ratio: ours / best, goal }));
    }
    std::fs::write("target/ratios.svg", chart::svg(&bars)).unwrap();
}
