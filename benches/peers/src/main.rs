//! onceledger beside its peers, at equal durability, in one run.
//!
//! The suites are `peers`, `growth` and `wide`; with none, all three run. A second argument keeps
//! only the rows whose name contains it, or any of its parts between `|`.
//! `STORES` narrows the peers, as in `STORES=RocksDB,fjall`,
//! and `TURNS` sets how often each is measured.

mod chart;
mod child;
mod compare;
mod growth;
mod load;
mod shared_memory;
mod slow_disk;
mod stores;
#[path = "../../support/mod.rs"]
mod support;
mod wide;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (suite, rest) =
        arguments.split_first().map_or(("", &[][..]), |(suite, rest)| (suite, rest));
    if suite == "child" {
        return child::main(rest);
    }
    let wanted = |row: &str| {
        rest.first().is_none_or(|filter| filter.split('|').any(|part| row.contains(part)))
    };
    let suites: [(_, fn(Wanted<'_>)); 3] =
        [("peers", compare::run), ("growth", growth::run), ("wide", wide::run)];
    assert!(suite.is_empty() || suites.iter().any(|(name, _)| *name == suite), "no such suite");
    for (_, run) in suites.into_iter().filter(|(name, _)| suite.is_empty() || *name == suite) {
        run(&wanted);
    }
}

type Wanted<'a> = &'a dyn Fn(&str) -> bool;
