//! The stores, each written as a careful user would, and synced before it answers.

mod btrees;
mod floor;
mod ledger;
mod lsm;
mod server;

use std::path::Path;
use std::sync::Arc;

use onceledger::Fingerprint;

pub use self::ledger::Ours;
use crate::support::key;

pub const OURS: &str = "onceledger";
pub const ALL: [&str; 7] = [OURS, "RocksDB", "fjall", "SQLite", "LMDB", "redb", "Redis"];
/// The floor, when a sync waits for every caller and when it waits for half. The better one counts.
pub const FLOORS: [&str; 2] = ["floor", "half-floor"];
/// Those that only one process can open.
pub const UNSHAREABLE: [&str; 2] = ["RocksDB", "fjall"];
/// Ours by default. LMDB and Redis have no cache to limit.
const CACHE: usize = 16 << 20;

/// What a workload looks like.
#[derive(Clone)]
pub struct Shape {
    pub key: fn(u64) -> Vec<u8>,
    pub result: Arc<str>,
}

impl Default for Shape {
    fn default() -> Self {
        Self { key: |n| key(n).to_vec(), result: crate::support::RESULT.into() }
    }
}

pub trait Store: Send + Sync {
    /// One caller's connection.
    fn connect(&self, shape: &Shape) -> Box<dyn Caller>;

    fn as_ours(&self) -> Option<&Ours> {
        None
    }
}

pub trait Caller: Send {
    /// With one sync, completes the keys in `done` and claims those in `new`.
    fn commit(&mut self, done: &[u64], new: &[u64]);
    /// Claims a key that is completed, and checks its result.
    fn replay(&mut self, key: u64);

    fn cycle(&mut self, keys: &[u64]) {
        self.commit(&[], keys);
        self.commit(keys, &[]);
    }
}

/// `callers` is how many threads will write at once. `serves` is false in a child process.
pub fn open(name: &str, path: &Path, callers: u64, serves: bool) -> Arc<dyn Store> {
    std::fs::create_dir_all(path).unwrap();
    match name {
        OURS => Arc::new(Ours::open(onceledger::Ledger::builder(), path)),
        "RocksDB" => Arc::new(lsm::rocks(path, callers, serves)),
        "fjall" => Arc::new(lsm::fjall(path)),
        "SQLite" => Arc::new(btrees::sqlite(path)),
        "LMDB" => Arc::new(btrees::lmdb(path)),
        "redb" => Arc::new(btrees::redb(path, !serves || callers == 0)),
        "Redis" => Arc::new(server::redis(path, serves)),
        "floor" => Arc::new(floor::open(path, 1)),
        "half-floor" => Arc::new(floor::open(path, 2)),
        _ => panic!("no store is called {name}"),
    }
}

/// A key, and its state, fingerprint, time and result.
type Row = (Vec<u8>, Vec<u8>);

/// What an idempotency table needs of a key-value store.
trait Table: Send + 'static {
    /// Durably writes the rows of `done`, and those of `new` after checking that they are absent.
    fn write(&mut self, done: &[Row], new: &[Row]);
    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8]));
}

/// A peer: a way to connect to its table.
struct Peer(Box<dyn Fn() -> Box<dyn Table> + Send + Sync>);

impl Peer {
    fn new<T: Table>(connect: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self(Box::new(move || Box::new(connect())))
    }
}

impl Store for Peer {
    fn connect(&self, shape: &Shape) -> Box<dyn Caller> {
        Box::new(PeerCaller {
            table: self.0(),
            shape: shape.clone(),
            fingerprints: Default::default(),
        })
    }
}

struct PeerCaller {
    table: Box<dyn Table>,
    shape: Shape,
    /// The keys that are claimed, oldest first, so that completing one hashes nothing again.
    fingerprints: std::collections::VecDeque<(u64, Vec<u8>, Fingerprint)>,
}

fn row(state: u8, fingerprint: Fingerprint, result: &str) -> Vec<u8> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    [&[state][..], fingerprint.as_bytes(), &now.to_le_bytes(), result.as_bytes()].concat()
}

impl Caller for PeerCaller {
    fn commit(&mut self, done: &[u64], new: &[u64]) {
        let mut complete = |n: &u64| {
            let at = self.fingerprints.iter().position(|(claimed, ..)| claimed == n).unwrap();
            let (_, key, fingerprint) = self.fingerprints.remove(at).unwrap();
            (key, row(1, fingerprint, &self.shape.result))
        };
        let done: Vec<_> = done.iter().map(&mut complete).collect();
        let claim = |&n: &u64| {
            let key = (self.shape.key)(n);
            let fingerprint = Fingerprint::of_bytes(&key);
            self.fingerprints.push_back((n, key.clone(), fingerprint));
            (key, row(0, fingerprint, ""))
        };
        let new: Vec<_> = new.iter().map(claim).collect();
        self.table.write(&done, &new);
    }

    fn replay(&mut self, n: u64) {
        let key = (self.shape.key)(n);
        let fingerprint = Fingerprint::of_bytes(&key);
        self.table.read(&key, &mut |row| {
            assert!(row[0] == 1 && row[1..33] == fingerprint.as_bytes()[..]);
            assert_eq!(str::from_utf8(&row[41..]).unwrap().len(), self.shape.result.len());
        });
    }
}
