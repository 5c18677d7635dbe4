//! The store on a simulated disk, in the mishaps that the seeded simulation does not stage.

mod forgetting;
mod full_disk;
mod listing;
mod lists;
mod migration;
mod mishaps;
mod salvage;
mod space;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Config, LocalStore};
use crate::clock::{Clock, ManualClock};
use crate::disk::simulated::{Crash, Machine};
use crate::disk::{Disk, ReadOnly};
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Entry, Fingerprint, Op, Payload, ScopePath, State, Ticket, Verdict,
};
use crate::store::{DirectoryOptions, Effort, Filter, Group, Options, Store};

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

fn open_read_only(machine: &Arc<Machine>, clock: &ManualClock) -> Result<LocalStore> {
    LocalStore::open(Arc::new(ReadOnly(machine.spawn())), config(clock, 0), false)
}

/// The contents of each file.
type Image = BTreeMap<String, Vec<u8>>;

fn image_of(machine: &Machine) -> Image {
    let state = machine.state();
    state.names().into_iter().map(|name| (name.clone(), state.contents(&name).to_vec())).collect()
}

fn machine_with(image: &Image, seed: u64) -> Arc<Machine> {
    let machine = Machine::new(seed);
    let disk = machine.spawn();
    for (name, bytes) in image {
        let file = disk.create(name).unwrap();
        file.write(0, bytes).and_then(|()| file.sync()).unwrap();
    }
    disk.sync().unwrap();
    machine
}

fn list(store: impl Into<Arc<LocalStore>>) -> Vec<Entry> {
    store.into().scan(Filter::default()).flat_map(Result::unwrap).collect()
}

/// Does all the upkeep that can be done, and gives the number of keys that it swept.
fn sweep(store: &LocalStore) -> Result<u64> {
    let progress = store.maintain(Effort::Thorough)?;
    Ok(progress.swept + if progress.rest.is_zero() { sweep(store)? } else { 0 })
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
