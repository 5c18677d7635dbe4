//! `sweep`, `compact`, `verify`, `backup`, `salvage` and `bench`.

use std::fs;

use onceledger::{Ledger, ManualClock};

use crate::site::Site;
use crate::support::{ANY, HOUR, WEEK, fill, granted, replayed};

#[test]
fn sweeping_clears_the_backlog_and_compacting_returns_its_space() {
    let site = Site::new();
    {
        let clock = ManualClock::new();
        let builder = Ledger::builder().clock(clock.clone()).janitor(false).segment_size(64 << 10);
        let old = builder.open(site.path("ledger")).unwrap().scope("old");
        let lasting = old.scope("lasting").retention(onceledger::FOREVER);
        for key in 0..100 {
            granted(old.claim([key], ANY)).complete(&"x".repeat(60_000)).unwrap();
            // Keys that stay keep the file from shrinking by itself when the others go.
            granted(lasting.claim([key], ANY)).complete(&"x".repeat(3_000)).unwrap();
        }
        // A journal that is left full is flushed by the next to open it, which drops expired keys.
        old.ledger().sweep().unwrap();
        clock.advance(WEEK + HOUR);
    }
    assert!(site.call("stats --json").json()["sweep_backlog"].as_u64().unwrap() > 0);
    assert_eq!(site.call("sweep").exits(0).out, "Swept 100 keys.\n");
    assert_eq!(site.call("stats --json").json()["sweep_backlog"], 0);
    let sizes = site.call("compact --json").exits(0).json();
    assert!(sizes["bytes_after"].as_u64() < sizes["bytes_before"].as_u64(), "{sizes}");
}

#[test]
fn a_live_ledger_is_verified_compacted_and_backed_up() {
    let site = Site::new();
    let scope = site.scope();
    fill(&scope, 0..200);
    let held = granted(scope.claim("held", ANY));
    assert_eq!(site.call("verify --json").exits(0).json()["sound"], true);
    site.call("compact").exits(0);
    assert_eq!(site.call("backup copy").exits(0).out, "Copied 201 keys to copy.\n");
    site.call("backup copy").exits(64).says("not empty");
    held.complete(&1).unwrap();

    let copy = Ledger::open_existing(site.path("copy")).unwrap().scope("default");
    assert_eq!(replayed::<u32>(copy.claim("199", ANY)), 199);
    assert_eq!(site.call("show held --ledger copy --json").json()["state"], "in_doubt");
}

#[test]
fn damage_is_reported_runs_nothing_and_can_be_salvaged() {
    let site = Site::new();
    site.call("run --key a -- echo intact").exits(0);
    site.call("run --key b -- echo ROTTING").exits(0);
    site.call("run --key c -- true").exits(0);
    for file in fs::read_dir(site.path("ledger")).unwrap().map(|file| file.unwrap().path()) {
        let mut bytes = fs::read(&file).unwrap();
        if let Some(at) = memchr::memmem::find(&bytes, b"ROTTING") {
            bytes[at] ^= 1;
            fs::write(file, bytes).unwrap();
        }
    }
    site.call("verify").exits(71);
    assert_eq!(site.call("run --key b -- echo ROTTING").exits(71).out, "");
    let salvaged = site.call("salvage saved --json").exits(71).json();
    assert_ne!(salvaged["damage"].as_array().unwrap().len(), 0);
    site.call("verify --ledger saved").exits(0);
    assert_eq!(site.call("show a --ledger saved --json").json()["state"], "completed");
}

#[test]
fn bench_measures_beside_a_live_ledger_and_leaves_nothing() {
    let site = Site::new();
    let ledger = site.ledger();
    let files = || fs::read_dir(site.path("ledger")).unwrap().count();
    let before = files();
    let report = site.call("bench --time 20ms --callers 2 --json").exits(0).json();
    let measurements = report["measurements"].as_array().unwrap();
    assert_eq!((measurements.len(), measurements[0]["name"].as_str()), (5, Some("sync floor")));
    for measured in measurements {
        let [rate, p50, p99] =
            ["keys_per_second", "p50_ms", "p99_ms"].map(|name| measured[name].as_f64().unwrap());
        assert!(rate > 0.0 && p50 <= p99, "{measured}");
    }
    assert_eq!((files(), ledger.list().count()), (before, 0));
}
