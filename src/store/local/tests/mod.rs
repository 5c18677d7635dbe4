//! The store on a simulated disk, in the mishaps that the seeded simulation does not stage.

mod listing;

use std::sync::Arc;
use std::time::Duration;

use super::{Config, LocalStore};
use crate::clock::{Clock, ManualClock};
use crate::disk::simulated::Machine;
use crate::error::Result;
use crate::proto::{Action, Answer, Fingerprint, Op, Payload, ScopePath, Ticket, Verdict};
use crate::store::{DirectoryOptions, Group, Options, Store};

fn config(clock: &ManualClock, seed: u64) -> Config {
    let options = Options::new(Clock::Manual(clock.clone()), u128::from(seed).to_le_bytes());
    let options = Options { busy_timeout: Duration::ZERO, ..options };
    let sizes = DirectoryOptions { segment_size: 4096, cache_size: 64 << 10, ..Default::default() };
    Config::new(options, sizes)
}

fn open(machine: &Arc<Machine>, clock: &ManualClock) -> Result<LocalStore> {
    let process = machine.spawn();
    let config = config(clock, process.id);
    LocalStore::open(Arc::new(process), config, true)
}

fn op(store: &LocalStore, key: u32, action: Action) -> Op {
    let name = ScopePath::default().join("s").unwrap().name(&key.to_le_bytes()).unwrap();
    let ticket = Ticket { owner: store.owner(), serial: key.into() };
    Op { name, ticket, action, policy: Arc::default(), examine_after: 0 }
}

fn apply(store: &LocalStore, op: Op) -> Result<Answer> {
    let group = Group { ops: &[op], ..Group::default() };
    store.apply(&group).map_err(|failure| failure.error)?.remove(0)
}

fn ask(store: &LocalStore, key: u32, action: Action) -> Result<Answer> {
    apply(store, op(store, key, action))
}

fn claim(store: &LocalStore, key: u32) -> Result<Answer> {
    ask(store, key, Action::Claim(Fingerprint::NONE, None))
}

fn complete(store: &LocalStore, key: u32, size: usize) {
    assert!(matches!(claim(store, key), Ok(Answer::Granted(_))));
    ask(store, key, Action::Settle(Verdict::Completed, Payload::raw(vec![7; size]))).unwrap();
}
