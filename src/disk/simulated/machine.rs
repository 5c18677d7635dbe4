//! The simulated machine: its files, locks and faults, and its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::inode::Inode;
use crate::disk::traits::{Sharing, Whereabouts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Crash {
    /// The process dies, and the page cache lives.
    Kill,
    PowerLoss,
}

pub(super) struct Lock {
    pub(super) inode: usize,
    pub(super) opening: u64,
    pub(super) process: u64,
    pub(super) range: RangeInclusive<u64>,
    pub(super) sharing: Sharing,
}

pub(crate) struct State {
    pub(super) rng: Rng,
    pub(super) inodes: Vec<Inode>,
    pub(super) names: BTreeMap<String, usize>,
    pub(super) durable_names: BTreeMap<String, usize>,
    pub(super) locks: Vec<Lock>,
    pub(super) next_id: u64,
    pub(super) stopwatch: Duration,
    pub alive: BTreeSet<u64>,
    /// The space left on the disk.
    pub free: usize,
    /// One in how many reads and writes fails, and one in how many syncs; 0 for none.
    pub io_failure_odds: u32,
    pub sync_failure_odds: u32,
    /// A crash, and after how many more calls to the disk it strikes the caller.
    pub fuse: Option<(Crash, u32)>,
    /// Whether a fuse that kills is held back.
    pub spare_processes: bool,
    /// What has become of the directory, as every process that has it open sees it.
    pub whereabouts: Whereabouts,
    /// Whether processes have descriptors left to open files with.
    pub can_open: bool,
    pub kills: u64,
    pub power_losses: u64,
}

impl State {
    pub(crate) fn crash(&mut self, crash: Crash, process: u64) {
        if crash == Crash::Kill {
            self.kills += 1;
            return self.exit(process);
        }
        self.power_losses += 1;
        self.alive.clear();
        self.locks.clear();
        let names: BTreeSet<_> =
            self.names.keys().chain(self.durable_names.keys()).cloned().collect();
        for name in names.into_iter().filter(|_| self.rng.bool()) {
            match self.names.get(&name) {
                Some(&inode) => self.durable_names.insert(name, inode),
                None => self.durable_names.remove(&name),
            };
        }
        self.names.clone_from(&self.durable_names);
        for inode in &mut self.inodes {
            inode.lose_power(&mut self.rng);
        }
    }

    pub(crate) fn exit(&mut self, process: u64) {
        self.alive.remove(&process);
        self.locks.retain(|lock| lock.process != process);
    }

    pub(crate) fn evict(&mut self) {
        self.inodes.iter_mut().for_each(Inode::evict);
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.names.keys().cloned().collect()
    }

    pub(crate) fn contents(&self, name: &str) -> &[u8] {
        &self.inodes[self.names[name]].cache
    }

    pub(crate) fn flip(&mut self, name: &str, at: usize, bits: u8) {
        self.inodes[self.names[name]].flip(at, bits);
    }

    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        odds > 0 && self.rng.u32(..odds) == 0
    }
}

type Interruption = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct Machine {
    pub(super) state: Mutex<State>,
    /// Called before each call to the disk. Other processes can run inside it.
    pub interruption: Mutex<Option<Interruption>>,
}

impl Machine {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let state = State {
            rng: Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            locks: Vec::new(),
            next_id: 1,
            stopwatch: Duration::ZERO,
            alive: BTreeSet::new(),
            free: usize::MAX / 2,
            io_failure_odds: 0,
            sync_failure_odds: 0,
            fuse: None,
            spare_processes: false,
            whereabouts: Whereabouts::InPlace,
            can_open: true,
            kills: 0,
            power_losses: 0,
        };
        Arc::new(Self { state: Mutex::new(state), interruption: Mutex::default() })
    }

    /// Another machine with a copy of this one's files, and no processes.
    pub(crate) fn duplicate(&self) -> Arc<Self> {
        let (copy, original) = (Self::new(0), self.state());
        let mut state = copy.state();
        state.inodes.clone_from(&original.inodes);
        state.names.clone_from(&original.names);
        state.durable_names.clone_from(&original.durable_names);
        state.next_id = original.next_id;
        drop(state);
        copy
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The ledger's directory, as a new process sees it.
    pub(crate) fn spawn(self: &Arc<Self>) -> Process {
        let mut state = self.state();
        state.next_id += 1;
        let id = state.next_id;
        state.alive.insert(id);
        Process { machine: self.clone(), id }
    }
}

#[derive(Clone)]
pub(crate) struct Process {
    pub(super) machine: Arc<Machine>,
    pub id: u64,
}

impl Process {
    /// Every call starts here. A dead process's calls fail and do nothing, until it unwinds.
    pub(super) fn enter(&self) -> io::Result<MutexGuard<'_, State>> {
        let interruption = self.machine.interruption.lock().clone();
        if let Some(interrupt) = interruption {
            interrupt();
        }
        let mut state = self.machine.state();
        state.stopwatch += Duration::from_micros(1);
        if state.alive.contains(&self.id) {
            match state.fuse.take() {
                Some((Crash::Kill, calls)) if state.spare_processes => {
                    state.fuse = Some((Crash::Kill, calls));
                }
                Some((crash, 0)) => state.crash(crash, self.id),
                fuse => state.fuse = fuse.map(|(crash, calls)| (crash, calls - 1)),
            }
        }
        if state.alive.contains(&self.id) {
            Ok(state)
        } else {
            Err(io::Error::other("the process is dead"))
        }
    }

    /// For calls that can fail.
    pub(super) fn enter_io(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.enter()?;
        let odds = state.io_failure_odds;
        if state.one_in(odds) { Err(failure()) } else { Ok(state) }
    }
}

pub(super) fn failure() -> io::Error {
    io::Error::other("a simulated I/O error")
}
