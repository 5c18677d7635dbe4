//! The workloads. Each runs for a set time, and gives its rate a second.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use onceledger::{Claim, Fingerprint};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use crate::stores::{self, Caller, Shape, Store};
use crate::support::{Fresh, key, on_threads};

pub const MILLION: u64 = 1_000_000;

/// A store with keys in it.
pub struct Subject {
    pub name: &'static str,
    pub path: PathBuf,
    pub shape: Shape,
    pub fresh: Arc<Fresh>,
    store: Option<(Arc<dyn Store>, u64)>,
}

impl Subject {
    pub fn new(name: &'static str, directory: &Path) -> Self {
        Self {
            name,
            path: directory.join(name),
            shape: Shape::default(),
            fresh: Arc::default(),
            store: None,
        }
    }

    pub fn with(mut self, store: impl Store + 'static) -> Self {
        self.store = Some((Arc::new(store), 1));
        self
    }

    /// Opens it again only if its best settings differ for this many callers; 0 means processes.
    pub fn store(&mut self, callers: u64) -> Arc<dyn Store> {
        let tuning = match self.name {
            "RocksDB" => callers.clamp(1, 2),
            "redb" => callers.min(1),
            _ => 1,
        };
        self.store.take_if(|(_, tuned)| *tuned != tuning);
        self.store
            .get_or_insert_with(|| (stores::open(self.name, &self.path, tuning, true), tuning))
            .0
            .clone()
    }

    pub fn close(&mut self) {
        self.store = None;
    }

    pub fn stored(&self) -> u64 {
        self.fresh.take(0).start
    }

    pub fn fill_to(&mut self, keys: u64) {
        if stores::FLOORS.contains(&self.name) {
            drop(self.store(1));
            self.fresh.take(keys - self.stored());
            return;
        }
        let batch = if ["SQLite", "LMDB", "redb"].contains(&self.name) { 100_000 } else { 1_000 };
        let batch = (batch * 128 / self.shape.result.len().max(128) as u64).max(1);
        let mut caller = self.store(1).connect(&self.shape);
        while self.stored() < keys {
            caller.cycle(&self.fresh.take(batch.min(keys - self.stored())).collect::<Vec<_>>());
        }
    }

    /// Has each of `threads` threads repeat `work`, which gives how much it did.
    fn repeat(
        &mut self,
        threads: u64,
        time: Duration,
        work: impl Fn(&mut dyn Caller) -> u64 + Sync,
    ) -> f64 {
        let store = self.store(threads);
        let callers =
            Mutex::new((0..threads).map(|_| store.connect(&self.shape)).collect::<Vec<_>>());
        let (total, spent) = (Mutex::new(0), Mutex::new(Vec::new()));
        let took = on_threads(threads, 1, || {
            let (mut caller, started, mut done) =
                (callers.lock().pop().unwrap(), Instant::now(), 0);
            while started.elapsed() < time {
                done += work(&mut *caller);
            }
            *total.lock() += done;
            spent.lock().push(caller);
        });
        total.into_inner() as f64 / took.as_secs_f64()
    }

    pub fn cycles(&mut self, threads: u64, batch: u64, time: Duration) -> f64 {
        let fresh = self.fresh.clone();
        self.repeat(threads, time, |caller| {
            caller.cycle(&fresh.take(batch).collect::<Vec<_>>());
            batch
        })
    }

    pub fn replays(&mut self, keys: Range<u64>, time: Duration) -> f64 {
        read_files(&self.path);
        self.repeat(2, time, |caller| {
            (0..16).map(|_| caller.replay(fastrand::u64(keys.clone()))).count() as u64
        })
    }

    /// One caller replays every key, in the order that they were stored.
    pub fn rerun(&mut self, keys: Range<u64>) -> f64 {
        read_files(&self.path);
        let (mut caller, started) = (self.store(1).connect(&self.shape), Instant::now());
        keys.map(|n| caller.replay(n)).count() as f64 / started.elapsed().as_secs_f64()
    }

    /// One message at a time, with its settle in the same sync as the next one's claim.
    pub fn shared_syncs(&mut self, time: Duration) -> f64 {
        let (store, started, first) = (self.store(1), Instant::now(), self.stored());
        let mut messages =
            std::iter::from_fn(|| (started.elapsed() < time).then(|| self.fresh.take(1).start));
        if let Some(ours) = store.as_ours() {
            crate::wide::worker_loop(&ours.0, messages, &self.shape.result);
        } else {
            let (mut caller, mut held) = (store.connect(&self.shape), None);
            loop {
                let next = messages.next();
                caller.commit(held.as_slice(), next.as_slice());
                held = next;
                if held.is_none() {
                    break;
                }
            }
        }
        (self.stored() - first) as f64 / started.elapsed().as_secs_f64()
    }

    /// 256 tasks. A peer is called through one thread that gathers the tasks' writes into batches,
    /// which is several times as fast as tokio's blocking pool.
    pub fn tasks(&mut self, time: Duration) -> f64 {
        let store = self.store(1);
        let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
        let (sender, receiver) = mpsc::unbounded_channel();
        let gatherer = store.connect(&self.shape);
        let gatherer = std::thread::spawn(move || gather(gatherer, receiver));

        let (started, first) = (Instant::now(), self.stored());
        let spawn = |_| {
            let (store, fresh, sender, result) =
                (store.clone(), self.fresh.clone(), sender.clone(), self.shape.result.clone());
            runtime.spawn(async move {
                while started.elapsed() < time {
                    let n = fresh.take(1).start;
                    if let Some(ours) = store.as_ours() {
                        let key = key(n);
                        let Ok(Claim::Granted(attempt)) =
                            ours.0.claim_async(key, Fingerprint::of_bytes(key)).await
                        else {
                            panic!("a new key was not granted");
                        };
                        attempt.complete_async(&*result).await.unwrap();
                        continue;
                    }
                    for is_done in [false, true] {
                        let (reply, replied) = oneshot::channel();
                        sender.send((n, is_done, reply)).unwrap();
                        replied.await.unwrap();
                    }
                }
            })
        };
        let tasks: Vec<_> = (0..256).map(spawn).collect();
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        let rate = (self.stored() - first) as f64 / started.elapsed().as_secs_f64();
        drop(sender);
        gatherer.join().unwrap();
        rate
    }
}

fn gather(
    mut caller: Box<dyn Caller>,
    mut requests: mpsc::UnboundedReceiver<(u64, bool, oneshot::Sender<()>)>,
) {
    let mut group = Vec::new();
    while requests.blocking_recv_many(&mut group, 256) > 0 {
        let keys = |wanted| {
            group
                .iter()
                .filter(|(_, is_done, _)| *is_done == wanted)
                .map(|(n, ..)| *n)
                .collect::<Vec<_>>()
        };
        caller.commit(&keys(true), &keys(false));
        group.drain(..).for_each(|(.., reply)| reply.send(()).unwrap());
    }
}

/// Brings a store's files into the page cache, which some machines empty within seconds.
pub fn read_files(path: &Path) {
    for entry in std::fs::read_dir(path).unwrap().flatten() {
        if entry.path().is_dir() {
            read_files(&entry.path());
        } else if let Ok(mut file) = std::fs::File::open(entry.path()) {
            std::io::copy(
                &mut std::io::BufReader::with_capacity(1 << 20, &mut file),
                &mut std::io::sink(),
            )
            .unwrap();
        }
    }
}

/// The median of some rates, and half their range as a share of it.
#[derive(Clone, Copy)]
pub struct Figure {
    pub median: f64,
    spread: f64,
}

impl Figure {
    pub fn of(mut rates: Vec<f64>) -> Self {
        rates.sort_by(f64::total_cmp);
        let median = rates[rates.len() / 2];
        Self { median, spread: (rates[rates.len() - 1] - rates[0]) / 2.0 / median }
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let decimals = if self.median < 1e3 { 2 } else { usize::from(self.median < 1e5) };
        write!(f, "{:.decimals$} ±{:.0}%", self.median / 1e3, self.spread * 100.0)
    }
}

/// Measures each subject in turn, five times over.
pub fn alternate<S>(
    subjects: &mut [S],
    mut measure: impl FnMut(&mut S) -> Option<f64>,
) -> Vec<Option<Figure>> {
    let mut rates = vec![Vec::new(); subjects.len()];
    for _ in 0..std::env::var("TURNS").map_or(5, |turns| turns.parse().unwrap()) {
        for (subject, rates) in subjects.iter_mut().zip(&mut rates) {
            wait_for_quiet();
            rates.extend(measure(subject));
        }
    }
    rates.into_iter().map(|rates| (!rates.is_empty()).then(|| Figure::of(rates))).collect()
}

pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Lets the last store's background work end, so that the next one does not pay for it.
pub fn wait_for_quiet() {
    for _ in 0..1_000 {
        let before = cpu_time();
        std::thread::sleep(Duration::from_millis(30));
        if cpu_time() - before < Duration::from_millis(2) {
            return;
        }
    }
}
