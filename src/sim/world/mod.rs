//! The machine, its processes and its clock, and the schedule of all that happens to them.

mod calls;
mod finish;
mod observer;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::client::Client;
use super::coverage::Coverage;
use super::dice::Dice;
use super::model::gist;
use super::oracle::{Explained, Oracle};
use super::time::Time;
use crate::clock::{Clock, ManualClock};
use crate::disk::simulated::{Crash, Machine};
use crate::error::Result;
use crate::proto::{Answer, Op};
use crate::store::local::Config;
use crate::store::{DirectoryOptions, Options};

const ROOMY: usize = usize::MAX / 2;

/// Each run has only some kinds of fault, since one kind can mask another.
struct Faults {
    crashes_in_64: usize,
    io_odds: u32,
    sync_odds: u32,
    fills: bool,
    rots: bool,
}

pub(super) struct World {
    pub machine: Arc<Machine>,
    pub oracle: Mutex<Oracle>,
    dice: Dice,
    faults: Faults,
    config: Config,
    pub time: Mutex<Time>,
    /// How many of the power losses have been followed by a reboot.
    boots: AtomicU64,
    clients: [Mutex<Option<Client>>; 3],
    /// How many processes are in the middle of a step.
    depth: AtomicU32,
    is_rotten: AtomicBool,
    is_traced: bool,
    pub coverage: Mutex<Coverage>,
    /// A failed check, kept here because the store contains panics.
    verdict: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

pub(super) fn config(clock: &ManualClock, seed: u64) -> Config {
    let options = Options::new(Clock::Manual(clock.clone()), u128::from(seed).to_le_bytes());
    Config {
        segment_size: 2048,
        cache_size: 64 << 10,
        idle_after: Duration::ZERO,
        ..Config::new(
            Options { busy_timeout: Duration::ZERO, ..options },
            DirectoryOptions::default(),
        )
    }
}

impl World {
    pub(super) fn run(dice: Dice, steps: usize) -> Coverage {
        let time = Time::new(&dice);
        let world = Arc::new(Self {
            machine: Machine::new(dice.noise()),
            oracle: Mutex::new(Oracle::new()),
            faults: Faults {
                crashes_in_64: dice.pick(&[1, 4, 12]),
                io_odds: dice.pick(&[0, 0, 400, 100]),
                sync_odds: dice.pick(&[0, 0, 40, 10]),
                fills: dice.one_in(3),
                rots: dice.one_in(8),
            },
            config: Config {
                segment_size: dice.pick(&[1024, 2048, 8192]),
                sweep_step: dice.pick(&[1, 3, 100]),
                hash_mask: dice.pick(&[u64::MAX, 0xFF, 1 << 63 | 1]),
                ..config(&time.clock, dice.noise())
            },
            dice,
            time: Mutex::new(time),
            boots: AtomicU64::new(0),
            clients: Default::default(),
            depth: AtomicU32::new(0),
            is_rotten: AtomicBool::new(false),
            is_traced: std::env::var_os("SIM_TRACE").is_some(),
            coverage: Mutex::default(),
            verdict: Mutex::default(),
        });
        let interrupted = Arc::downgrade(&world);
        *world.machine.interruption.lock() = Some(Arc::new(move || {
            if let Some(world) = interrupted.upgrade() {
                world.interrupt();
            }
        }));
        for _ in 0..steps {
            world.step();
            world.pass_verdict();
        }
        world.finish();
        world.pass_verdict();
        let state = world.machine.state();
        Coverage { kills: state.kills, power_losses: state.power_losses, ..*world.coverage.lock() }
    }

    pub(super) fn guard<T>(&self, check: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(check))
            .map_err(|panic| *self.verdict.lock() = Some(panic))
            .ok()
    }

    pub(super) fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            eprintln!("{:2$}{}", "", line(), 2 * self.depth.load(Relaxed) as usize);
        }
    }

    fn pass_verdict(&self) {
        if let Some(panic) = self.verdict.lock().take() {
            resume_unwind(panic);
        }
    }

    pub(super) fn decided(&self, ops: &[Op], answers: &[Result<Answer>]) -> Explained {
        let mut oracle = self.oracle.lock();
        let live_owners = oracle.live_owners(&self.machine.state().alive);
        let moment = self.time.lock().moment(live_owners).expect("the time has been seen");
        for (op, answer) in ops.iter().zip(answers) {
            let Op { name, ticket, action, .. } = op;
            self.trace(|| {
                format!(
                    "at {}, {ticket:?} asks {action:?} of {:?}: {:?}",
                    moment.now,
                    name.view().key(),
                    gist(answer)
                )
            });
        }
        oracle.decided(ops, answers, &moment)
    }

    fn step(self: &Arc<Self>) {
        self.tidy_up();
        // The oracle's work doubles with each group of unknown fate, so faults pause until some are known.
        let is_calm = self.oracle.lock().uncertainty() > 24;
        self.set_faults(!is_calm);
        match self.dice.below(64) {
            _ if is_calm => self.act(),
            roll if roll < self.faults.crashes_in_64 => {
                let crash = self.dice.pick(&[Crash::PowerLoss, Crash::PowerLoss, Crash::Kill]);
                let within = self.dice.pick(&[4, 16, 64, 256]);
                let calls = self.dice.below(within).try_into().unwrap();
                self.machine.state().fuse.get_or_insert((crash, calls));
            }
            12..=15 => {
                self.time.lock().pass(self.dice.pick(&[1, 50, 100, 2_000, 40_000, 3_600_000]));
            }
            16 if self.has_keys() => self.time.lock().step_wall_clock(&self.dice),
            17 => self.machine.state().evict(),
            18 | 19 if self.faults.fills => {
                self.machine.state().free = self.dice.pick(&[0, 4096, 30_000, ROOMY]);
            }
            20 if self.faults.rots => self.rot(),
            // What was just answered must already be durable.
            21 | 22 => {
                self.act();
                self.machine.state().crash(Crash::PowerLoss, 0);
            }
            _ => self.act(),
        }
    }

    pub(super) fn is_head_sound(&self) -> bool {
        self.faults.io_odds == 0 && !self.is_rotten.load(Relaxed)
    }

    fn has_keys(&self) -> bool {
        self.coverage.lock().grants > 0
    }

    fn set_faults(&self, on: bool) {
        let mut state = self.machine.state();
        state.io_failure_odds = self.faults.io_odds * u32::from(on);
        state.sync_failure_odds = self.faults.sync_odds * u32::from(on);
        state.fuse = state.fuse.filter(|_| on);
    }

    /// Buries the dead, and boots the machine again if it lost power.
    fn tidy_up(&self) {
        let (alive, power_losses) = {
            let state = self.machine.state();
            (state.alive.clone(), state.power_losses)
        };
        for client in &self.clients {
            client.lock().take_if(|client| !alive.contains(&client.process));
        }
        if self.boots.swap(power_losses, Relaxed) != power_losses {
            self.trace(|| "the machine reboots".to_owned());
            self.time.lock().reboot(&self.dice, self.has_keys());
        }
        self.oracle.lock().simplify();
    }

    /// Now and then, lets another process take a step in the middle of this call to the disk.
    fn interrupt(self: &Arc<Self>) {
        let is_running =
            |world: &Self| world.machine.state().power_losses == world.boots.load(Relaxed);
        if (1..3).contains(&self.depth.load(Relaxed))
            && self.dice.noise_below(40) == 0
            && is_running(self)
        {
            // A decision under way could see that process both alive and dead.
            let spared = std::mem::replace(&mut self.machine.state().spare_processes, true);
            self.guard(|| self.act());
            self.machine.state().spare_processes = spared;
        }
    }

    /// Flips a bit, once later frames vouch for all that was acknowledged: rot in the very last
    /// sync is the one kind that cannot be seen.
    fn rot(&self) {
        let is_vouched =
            |client: &Client| client.store.vouch().and_then(|()| client.store.vouch()).is_ok();
        self.machine.state().free = ROOMY;
        if self.clients[0].lock().as_ref().is_some_and(is_vouched) {
            self.is_rotten.store(true, Relaxed);
            self.trace(|| "a bit flips".to_owned());
            let mut state = self.machine.state();
            let names = state.names();
            let name = &names[self.dice.below(names.len())];
            let used: Vec<_> = (0..)
                .zip(state.contents(name))
                .filter(|(_, byte)| **byte != 0)
                .map(|(at, _)| at)
                .collect();
            if !used.is_empty() {
                state.flip(name, used[self.dice.noise_below(used.len())], 1 << self.dice.below(8));
            }
        }
    }
}
