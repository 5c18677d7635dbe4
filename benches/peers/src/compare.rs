//! Every store on every workload, beside the floor.

use std::time::Duration;

use crate::load::{Figure, MILLION, Subject, alternate};
use crate::stores::{ALL, FLOORS, OURS, Shape, UNSHAREABLE};
use crate::support::scratch;
use crate::{Wanted, chart};

type Row = (&'static str, fn(&mut Subject, Duration) -> Option<f64>);

/// Rows that run on one set of stores. Those that add many keys come last.
struct Table {
    shape: Shape,
    /// How many keys are stored first.
    keys: u64,
    rows: &'static [Row],
}

const USUAL: &[Row] = &[
    ("replays, recent keys", |it, time| Some(it.replays(MILLION - 10_000..MILLION, time / 4))),
    ("replays, old keys", |it, time| Some(it.replays(0..MILLION, time / 4))),
    ("replays, a rerun in order", |it, _| (it.name != "Redis").then(|| it.rerun(0..MILLION))),
    ("1 thread", |it, time| Some(it.cycles(1, 1, time))),
    ("worker loop", |it, time| Some(it.shared_syncs(time))),
    ("8 processes", |it, time| is_shareable(it).then(|| it.processes(8, false, time).0)),
    ("8 processes, a 5 ms sync", |it, time| {
        // Redis syncs in its server, which this cannot slow.
        let (rate, cores) =
            (is_shareable(it) && it.name != "Redis").then(|| it.processes(8, true, time))?;
        eprintln!("{}: {:.1}% of a core", it.name, 100.0 * cores);
        Some(rate)
    }),
    ("8 threads", |it, time| Some(it.cycles(8, 1, time))),
    ("batches of 10", |it, time| Some(it.cycles(1, 10, time))),
    ("64 threads", |it, time| Some(it.cycles(64, 1, time))),
    ("256 tasks", |it, time| Some(it.tasks(time))),
    ("batches of 256", |it, time| Some(it.cycles(1, 256, time))),
];

fn tables() -> [Table; 4] {
    let sized = |size| Shape { result: "r".repeat(size).into(), ..Shape::default() };
    [
        Table { shape: Shape::default(), keys: MILLION, rows: USUAL },
        Table {
            shape: Shape { key: |n| n.to_be_bytes().to_vec(), ..Shape::default() },
            keys: MILLION,
            rows: &[("sequential keys, batches of 256", |it, time| Some(it.cycles(1, 256, time)))],
        },
        Table {
            shape: sized(4_096),
            keys: 60_000,
            rows: &[
                ("replays, old 4 KB results", |it, time| Some(it.replays(0..60_000, time / 4))),
                ("4 KB results, batches of 64", |it, time| Some(it.cycles(1, 64, time / 2))),
            ],
        },
        Table {
            shape: sized(1 << 20),
            keys: 250,
            rows: &[("replays, old 1 MB results", |it, time| Some(it.replays(0..250, time / 4)))],
        },
    ]
}

fn is_shareable(subject: &Subject) -> bool {
    !UNSHAREABLE.contains(&subject.name)
}

/// Long enough for a flush. The stores without flushes do all their work at once.
fn time_for(name: &str) -> Duration {
    Duration::from_millis(if [OURS, "RocksDB", "fjall"].contains(&name) { 2_000 } else { 600 })
}

pub fn run(wanted: Wanted<'_>) {
    let chosen = std::env::var("STORES").ok();
    let is_chosen =
        |name: &&str| *name == OURS || chosen.as_ref().is_none_or(|it| it.contains(name));
    let names: Vec<_> = ALL.into_iter().filter(is_chosen).collect();
    println!("| thousands a second | {} | ratio | floor |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(names.len() + 2));

    let mut bars = Vec::new();
    for Table { shape, keys, rows } in tables() {
        let rows: Vec<_> = rows.iter().filter(|(row, _)| wanted(row)).collect();
        if rows.is_empty() {
            continue;
        }
        let directory = scratch();
        let mut subjects = Vec::new();
        for &name in names.iter().chain(&FLOORS) {
            let subject = subjects.push_mut(Subject::new(name, directory.path()));
            subject.shape = shape.clone();
            subject.fill_to(keys);
        }
        for &(row, workload) in rows {
            let figures =
                alternate(&mut subjects, |subject| workload(subject, time_for(subject.name)));
            bars.extend(report(row, &names, &figures));
        }
    }
    std::fs::write("target/ratios.svg", chart::svg(&bars)).unwrap();
}

/// Prints a row. The figures are ours, the peers' and the floors'.
fn report(
    row: &'static str,
    names: &[&'static str],
    figures: &[Option<Figure>],
) -> Option<chart::Bar> {
    let (stores, floors) = figures.split_at(names.len());
    let ours = stores[0].unwrap().median;
    // Replays are held against the store with the same kind of cache.
    let is_rival = |name| name != OURS && (name == "RocksDB" || !row.starts_with("replays"));
    let rivals = names.iter().zip(stores).filter(|(name, _)| is_rival(**name));
    let rivals = rivals.filter_map(|(&peer, figure)| {
        Some(chart::Bar { row, peer, ratio: ours / (*figure)?.median })
    });
    let bar = rivals.min_by(|a, b| a.ratio.total_cmp(&b.ratio));
    let floor = floors.iter().flatten().max_by(|a, b| a.median.total_cmp(&b.median)).unwrap();

    let cells: Vec<_> =
        stores.iter().map(|it| it.map(|it| it.to_string()).unwrap_or_default()).collect();
    let ratio = bar.as_ref().map(|bar| format!("{:.2}", bar.ratio)).unwrap_or_default();
    println!("| {row} | {} | {ratio} | {floor} |", cells.join(" | "));
    bar
}
