//! Group commit under shuttle, which picks the order in which threads run.
//!
//! The production files are compiled a second time here, on shuttle's locks and threads.

#![allow(clippy::duplicate_mod, dead_code)]

#[path = "commit.rs"]
mod commit;
#[path = "slot.rs"]
mod slot;
#[path = "spinner.rs"]
mod spinner;

/// `parking_lot`'s interface over shuttle's primitives.
mod sync {
    pub mod thread {
        pub use shuttle::thread::{Thread, current, park, yield_now};

        /// A timeout can come at any point of a schedule.
        pub fn park_timeout(_: std::time::Duration) {
            shuttle::thread::yield_now();
        }
    }

    #[derive(Default)]
    pub struct Mutex<T>(shuttle::sync::Mutex<T>);
    pub struct MutexGuard<'a, T>(Option<shuttle::sync::MutexGuard<'a, T>>);
    pub struct Condvar(shuttle::sync::Condvar);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok().map(|guard| MutexGuard(Some(guard)))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap()))
        }
    }

    impl<T> std::ops::Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().unwrap()
        }
    }

    impl<T> std::ops::DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().unwrap()
        }
    }

    impl Condvar {
        pub fn new() -> Self {
            Self(shuttle::sync::Condvar::new())
        }

        pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            guard.0 = Some(self.0.wait(guard.0.take().unwrap()).unwrap());
        }

        pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: std::time::Duration) {
            shuttle::thread::yield_now();
            let _ = (self, guard);
        }

        pub fn notify_one(&self) {
            self.0.notify_one();
        }
    }

    /// The schedule decides how much time has passed, so that it replays.
    #[derive(Clone, Copy)]
    pub struct Instant;

    impl Instant {
        pub fn now() -> Self {
            Self
        }

        #[expect(clippy::unused_self)]
        pub fn elapsed(self) -> std::time::Duration {
            use shuttle::rand::Rng;
            std::time::Duration::from_micros(
                [0, 20, 600][shuttle::rand::thread_rng().gen_range(0..3)],
            )
        }
    }
}

use std::collections::BTreeMap;
use std::sync::Arc;

use shuttle::future::block_on;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

use self::commit::{Apply, Committer};
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Cause, Facts, Fingerprint, Op, Payload, Record, ScopePath, State, Ticket,
    Verdict, Write, decide,
};
use crate::store::{Failure, Group};

/// The real state machine over a map.
#[derive(Default)]
struct Memory {
    records: BTreeMap<Vec<u8>, Vec<u8>>,
    /// How many groups are to fail after taking effect.
    failures: u32,
}

struct Rig {
    memory: Arc<sync::Mutex<Memory>>,
    committer: Arc<Committer>,
    helper: thread::JoinHandle<()>,
}

impl Memory {
    fn step(&mut self, op: &Op) -> Result<Answer> {
        let name = op.name.view();
        let stored = self.records.get(name.key()).cloned();
        let facts = Facts { holder_lives: true, ..Facts::at(1) };
        let mut record = stored.as_ref().map(|bytes| Record::decode(bytes).unwrap());
        let decision = decide(name, &mut record, op, &facts);
        match decision.write {
            Write::Nothing => {}
            Write::Delete(_) => drop(self.records.remove(name.key())),
            Write::Put(record) => record.encode(
                self.records.entry(name.key().to_vec()).insert_entry(Vec::new()).into_mut(),
            ),
        }
        decision.answer
    }
}

impl Rig {
    fn new(failures: u32) -> Self {
        let memory = Arc::new(sync::Mutex::new(Memory { failures, ..Memory::default() }));
        let shared = memory.clone();
        let apply: Apply = Box::new(move |group: &Group<'_>| {
            let mut memory = shared.try_lock().expect("two groups were applied at once");
            thread::yield_now();
            let answers = group.ops.iter().map(|op| memory.step(op)).collect();
            match memory.failures.checked_sub(1) {
                Some(left) => {
                    memory.failures = left;
                    Err(Failure::uncertain(Error::Busy))
                }
                None => Ok(answers),
            }
        });
        let committer = Arc::new(Committer::new(apply, Arc::new(|| {})));
        let served = committer.clone();
        Self { memory, committer, helper: thread::spawn(move || served.serve()) }
    }

    /// Shuts down as the driver does, and gives the state of each key.
    fn finish(self) -> Vec<State> {
        self.committer.close();
        self.helper.join().unwrap();
        self.memory.lock().failures = 0;
        self.committer.tidy().unwrap();
        self.memory
            .lock()
            .records
            .values()
            .map(|bytes| Record::decode(bytes).unwrap().state())
            .collect()
    }

    fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Committer>) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let committer = self.committer.clone();
        thread::spawn(move || work(&committer))
    }
}

fn op(key: u8, serial: u64, action: Action) -> Vec<Op> {
    let name = ScopePath::default().join("s").unwrap().name(&[key]).unwrap();
    vec![Op {
        name,
        ticket: Ticket { owner: 1, serial },
        action,
        policy: Arc::default(),
        examine_after: 0,
    }]
}

fn claim(key: u8, serial: u64) -> Vec<Op> {
    op(key, serial, Action::Claim(Fingerprint::NONE, None))
}

fn complete(key: u8, serial: u64) -> Vec<Op> {
    op(key, serial, Action::Settle(Verdict::Completed, Payload::unavailable()))
}

fn ask(committer: &Arc<Committer>, ops: Vec<Op>, blocking: bool) -> Result<Answer> {
    let ticket = ops[0].ticket;
    let mut reply = committer.submit(ops, blocking);
    let (op, answer) = block_on(&mut reply).remove(0);
    reply.accept();
    assert_eq!(op.ticket, ticket, "a caller heard another's answer");
    answer
}

fn explore(scenario: fn()) {
    let config = || {
        let mut config = shuttle::Config::new();
        config.failure_persistence = shuttle::FailurePersistence::Print;
        config
    };
    Runner::new(RandomScheduler::new_from_seed(1, 1_000), config()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(1, 3, 1_000), config()).run(scenario);
}

#[test]
fn blocking_and_async_callers_all_hear_and_one_wins() {
    explore(|| {
        let rig = Rig::new(0);
        let race = |serial| {
            rig.spawn(move |committer| {
                let blocking = serial % 2 == 0;
                let won =
                    matches!(ask(committer, claim(0, serial), blocking), Ok(Answer::Granted(_)));
                won && ask(committer, complete(0, serial), blocking).is_ok()
            })
        };
        let callers = [0, 1, 2, 3].map(race);
        assert_eq!(callers.map(|caller| u32::from(caller.join().unwrap())).iter().sum::<u32>(), 1);
        assert_eq!(rig.finish(), [State::Completed]);
    });
}

#[test]
fn a_cancelled_claim_is_undone_before_its_callers_next() {
    explore(|| {
        let rig = Rig::new(0);
        let other = rig.spawn(|committer| drop(ask(committer, claim(1, 9), true)));
        drop(rig.committer.submit(claim(0, 1), false));
        assert!(
            matches!(ask(&rig.committer, claim(0, 2), true), Ok(Answer::Granted(grant)) if grant.attempt == 1)
        );
        drop(rig.committer.submit(claim(2, 3), false));
        other.join().unwrap();
        assert_eq!(rig.finish(), [State::InProgress; 2]);
    });
}

#[test]
fn shutdown_finishes_what_was_submitted() {
    explore(|| {
        let rig = Rig::new(0);
        let callers = [0, 1].map(|key| {
            rig.spawn(move |committer| {
                ask(committer, claim(key, 1), key == 0).unwrap();
                match key {
                    0 => drop(committer.submit(complete(key, 1), false)),
                    _ => committer.let_go(op(key, 1, Action::Abandon(Cause::Dropped)), false),
                }
            })
        });
        for caller in callers {
            caller.join().unwrap();
        }
        assert_eq!(rig.finish(), [State::Completed, State::InDoubt]);
    });
}

#[test]
fn failed_groups_leave_no_key_held() {
    explore(|| {
        let rig = Rig::new(2);
        let callers = [0, 1, 2].map(|key| {
            rig.spawn(move |committer| {
                let is_granted = ask(committer, claim(key, 1), key > 0).is_ok();
                if is_granted {
                    let _ = ask(committer, complete(key, 1), key > 0);
                }
                usize::from(is_granted)
            })
        });
        let granted = callers.map(|caller| caller.join().unwrap()).iter().sum();
        assert_eq!(rig.finish(), vec![State::Completed; granted]);
    });
}
