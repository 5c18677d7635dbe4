use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use metrics::{
    Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder,
    SharedString, Unit,
};
use onceledger::{Fingerprint, Ledger, ManualClock};
use parking_lot::Mutex;

use crate::break_the_janitor;
use crate::support::{ANY, HOUR, Scratch, eventually, fill, granted};

/// Each series by its name and labels; a histogram counts its samples.
#[derive(Clone, Default)]
struct Meters(Arc<Mutex<BTreeMap<String, u64>>>);

struct Series(Meters, String);

impl CounterFn for Series {
    fn increment(&self, by: u64) {
        *self.0.0.lock().entry(self.1.clone()).or_default() += by;
    }

    fn absolute(&self, value: u64) {
        self.0.0.lock().insert(self.1.clone(), value);
    }
}

impl HistogramFn for Series {
    fn record(&self, seconds: f64) {
        assert!(seconds >= 0.0);
        self.increment(1);
    }
}

impl Meters {
    fn series(&self, key: &Key) -> Arc<Series> {
        let labels = key.labels().map(|label| [" ", label.key(), "=", label.value()].concat());
        Arc::new(Series(self.clone(), key.name().to_owned() + &labels.collect::<String>()))
    }

    /// What `work` reports from this thread, out of reach of the other tests.
    fn during(work: impl FnOnce()) -> BTreeMap<String, u64> {
        let meters = Self::default();
        metrics::with_local_recorder(&meters, work);
        meters.0.lock().clone()
    }

    /// What every other thread reports from now on.
    fn in_background() -> Self {
        static INSTALLED: Once = Once::new();
        static METERS: std::sync::LazyLock<Meters> = std::sync::LazyLock::new(Meters::default);
        INSTALLED.call_once(|| assert!(metrics::set_global_recorder(METERS.clone()).is_ok()));
        METERS.clone()
    }

    fn read(&self, series: &str) -> u64 {
        self.0.lock().get(series).copied().unwrap_or(0)
    }
}

impl Recorder for Meters {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.series(key))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.series(key))
    }
}

#[test]
fn claims_and_settles_are_counted_by_outcome_and_top_level_scope() {
    let scope = Ledger::temporary().unwrap().scope("charges").scope("tenant");
    let mut seen = Meters::during(|| {
        fill(&scope, 0..3);
        granted(scope.claim("refused", ANY)).refuse(&0).unwrap();
        granted(scope.claim("released", ANY)).release().unwrap();
        granted(scope.claim("unknown", ANY)).leave_in_doubt().unwrap();
        let held = granted(scope.claim("dropped", ANY));
        drop(scope.claim_many(["0", "1", "dropped", "unknown"].map(|key| (key, ANY))));
        drop(scope.claim("0", Fingerprint::of_bytes("other")));
        drop(scope.accept("queued", ANY));
        drop(held);
    });
    seen.remove("onceledger_sync_seconds");
    let expected = [
        ("claims", "granted", 7),
        ("claims", "replayed", 2),
        ("claims", "duplicate", 1),
        ("claims", "in_doubt", 1),
        ("claims", "mismatch", 1),
        ("claims", "accepted", 1),
        ("settles", "completed", 3),
        ("settles", "refused", 1),
        ("settles", "released", 1),
        ("settles", "unknown", 1),
        ("settles", "dropped", 1),
    ];
    let series = |(name, outcome, count)| {
        (format!("onceledger_{name}_total scope=charges outcome={outcome}"), count)
    };
    assert_eq!(seen, BTreeMap::from(expected.map(series)));
}

#[test]
fn syncs_are_timed_and_a_replay_needs_none() {
    let scope = Ledger::builder().janitor(false).temporary().unwrap().scope("s");
    let background = Meters::in_background();
    let before = background.read("onceledger_sync_seconds");
    let own = Meters::during(|| fill(&scope, 0..1)).remove("onceledger_sync_seconds");
    assert!(own.unwrap_or(0) + background.read("onceledger_sync_seconds") - before >= 2);
    let replay = Meters::during(|| drop(scope.claim("0", ANY)));
    assert_eq!(replay.get("onceledger_sync_seconds"), None);
}

#[test]
fn keys_swept_by_hand_are_counted() {
    let clock = ManualClock::new();
    let ledger = Ledger::builder().clock(clock.clone()).janitor(false).temporary().unwrap();
    fill(&ledger.scope("s").retention(HOUR), 0..30);
    clock.advance(2 * HOUR);
    let seen = Meters::during(|| assert_eq!(ledger.sweep().unwrap(), 30));
    assert_eq!(seen.get("onceledger_swept_total"), Some(&30));
}

#[test]
#[cfg_attr(windows, ignore = "Windows lets nobody rename an open ledger's files")]
fn the_janitors_sweeps_and_errors_are_counted() {
    let meters = Meters::in_background();
    let ledger = Ledger::temporary().unwrap();
    fill(&ledger.scope("s").retention(std::time::Duration::ZERO), 0..2000);
    eventually("sweeps are counted", || meters.read("onceledger_swept_total") >= 2000);

    let scratch = Scratch::new();
    let _ledger = break_the_janitor(&scratch, "");
    eventually("errors are counted", || meters.read("onceledger_janitor_errors_total") > 0);
}
