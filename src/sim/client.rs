//! One simulated process: a real store behind real group commit, making random calls.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::dice::Dice;
use crate::driver::{Committer, Heard, Reply, block_on};
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Cause, Fingerprint, NEVER, Name, Op, Payload, Policy, ScopePath, Ticket,
    Verdict,
};
use crate::store::local::LocalStore;
use crate::store::{Failure, Filter, Group, Store};

pub(super) const KEYS: u8 = 12;

pub(super) type Applied = Result<Vec<Result<Answer>>, Failure>;

/// The world, as a client needs it.
pub(super) trait Observer: Send + Sync {
    /// Commits a group for `process`, and checks its answers.
    fn commit(
        &self,
        process: u64,
        store: &LocalStore,
        group: &Group<'_>,
        is_awaited: bool,
    ) -> Applied;
    fn is_alive(&self, process: u64) -> bool;
}

/// Stands between group commit and the store, and shows the oracle all that passes.
struct Witness {
    world: Weak<dyn Observer>,
    process: u64,
    store: Arc<LocalStore>,
    /// Whether a caller waits for the group. Its answers must then be durable, whatever group
    /// commit asked of the store.
    is_awaited: AtomicBool,
}

impl Witness {
    fn apply(&self, group: &Group<'_>) -> Applied {
        let world = self.world.upgrade().unwrap();
        world.commit(self.process, &self.store, group, self.is_awaited.load(Relaxed))
    }

    fn is_alive(&self) -> bool {
        self.world.upgrade().unwrap().is_alive(self.process)
    }
}

struct Held {
    name: Name,
    ticket: Ticket,
    is_doubt: bool,
}

pub(super) struct Client {
    pub process: u64,
    pub store: Arc<LocalStore>,
    pub committer: Arc<Committer>,
    witness: Arc<Witness>,
    held: Vec<Held>,
    serial: u64,
}

fn scope() -> ScopePath {
    ScopePath::default().join("s").unwrap()
}

pub(super) fn name(key: u8) -> Name {
    scope().name(&[key]).unwrap()
}

fn payload(dice: &Dice) -> Payload {
    let words = dice.pick(&[1, 1, 1, 1, 20, 20, 100, 700]);
    Payload::raw(dice.noise().to_le_bytes().repeat(words))
}

impl Client {
    pub(super) fn new(
        world: &Arc<impl Observer + 'static>,
        process: u64,
        store: LocalStore,
    ) -> Self {
        let store = Arc::new(store);
        let witness = Arc::new(Witness {
            world: Arc::downgrade(world) as _,
            process,
            store: store.clone(),
            is_awaited: AtomicBool::new(false),
        });
        let watching = witness.clone();
        let apply = move |group: &Group<'_>| watching.apply(group);
        let committer = Arc::new(Committer::new(Box::new(apply), Arc::new(|| {})));
        // Its helper then returns once it has led all that is queued, so this thread can play it.
        committer.close();
        Self { process, store, committer, witness, held: Vec::new(), serial: 0 }
    }

    pub(super) fn op(&mut self, name: Name, action: Action, policy: Policy) -> Op {
        self.serial += 1;
        let ticket = Ticket { owner: self.store.owner(), serial: self.serial };
        let policy = Arc::new(Policy { first_delay: 0, delivery_cap: u32::MAX, ..policy });
        Op { name, ticket, action, policy, examine_after: 0 }
    }

    pub(super) fn random_op(&mut self, dice: &Dice) -> Op {
        let policy = Policy {
            retention: dice.pick(&[0, 50, 60, 1_000, 30_000, NEVER, NEVER]),
            deadline: dice.pick(&[NEVER, NEVER, NEVER, 100]),
            forget_after: dice.pick(&[NEVER, NEVER, NEVER, 100, 30_000]),
            ..Policy::default()
        };
        if !self.held.is_empty() && dice.one_in(2) {
            let Held { name, ticket, is_doubt } =
                self.held.swap_remove(dice.below(self.held.len().min(256)));
            let action = match (dice.below(10), is_doubt) {
                (0, _) => Action::Settle(Verdict::Refused, payload(dice)),
                (1 | 2, true) => Action::Retry,
                (3, true) => Action::DidNotHappen,
                (4, true) => Action::Cancel,
                (1, false) => Action::Release,
                (2, false) => Action::Abandon(Cause::Dropped),
                (3 | 4, false) => Action::Fail(payload(dice)),
                (5, _) => Action::Settle(Verdict::Correctable, payload(dice)),
                _ => Action::Settle(Verdict::Completed, payload(dice)),
            };
            return Op { ticket, ..self.op(name, action, policy) };
        }
        let key = name(dice.below(KEYS.into()).try_into().unwrap());
        let fingerprint =
            if dice.one_in(6) { Fingerprint::of_bytes("other") } else { Fingerprint::NONE };
        match dice.below(16) {
            0 | 1 => self.op(key, Action::Get, policy),
            2..=4 => self.op(key, Action::Expire, policy),
            5 => self.op(key, Action::Examine, policy),
            6 => self.op(key, Action::Accept(fingerprint, Some(payload(dice))), policy),
            7 => self.op(scope().queue_name(), Action::Take { limit: 2, nested: false }, policy),
            8..=10 => {
                let retry_window = Some(dice.pick(&[100, 3_600_000, NEVER]));
                let policy = Policy { retry_cap: Some(3), retry_window, ..policy };
                self.op(key, Action::Claim(fingerprint, None), policy)
            }
            _ => self.op(key, Action::Claim(fingerprint, None), policy),
        }
    }

    pub(super) fn ask(&mut self, ops: Vec<Op>) -> Vec<Heard> {
        let reply = self.committer.submit(ops, false);
        self.hear(vec![reply])
    }

    /// Several callers share one group. Some wait, some give up, and some only drop a hold.
    pub(super) fn ask_in_company(&mut self, dice: &Dice) -> Vec<Heard> {
        let mut replies = Vec::new();
        for _ in 0..2 + dice.below(3) {
            match dice.below(4) {
                0 => {
                    let dropped = self.dropped_hold().into_iter().collect();
                    self.committer.let_go_as_if_blocking(dropped);
                }
                roll => {
                    let op = self.random_op(dice);
                    let reply = self.committer.submit(vec![op], false);
                    replies.extend((roll > 1).then_some(reply));
                }
            }
        }
        self.hear(replies)
    }

    /// Leads what is queued as one group, and keeps the holds that it gives.
    fn hear(&mut self, replies: Vec<Reply>) -> Vec<Heard> {
        self.witness.is_awaited.store(!replies.is_empty(), Relaxed);
        self.committer.serve();
        self.witness.is_awaited.store(false, Relaxed);
        let mut heard = Vec::new();
        for mut reply in replies {
            heard.extend(block_on(&mut reply));
            reply.accept();
        }
        for (op, answer) in &heard {
            let held =
                |name: &Name, is_doubt| Held { name: name.clone(), ticket: op.ticket, is_doubt };
            match answer {
                Ok(Answer::Granted(_)) => self.held.push(held(&op.name, false)),
                Ok(Answer::InDoubt(_)) => self.held.push(held(&op.name, true)),
                Ok(Answer::Taken(taken)) => {
                    self.held.extend(taken.iter().map(|(name, _)| held(name, false)));
                }
                _ => {}
            }
        }
        heard
    }

    fn dropped_hold(&mut self) -> Option<Op> {
        let Held { name, ticket, .. } = self.held.pop()?;
        Some(Op { ticket, ..self.op(name, Action::Abandon(Cause::Dropped), Policy::default()) })
    }

    /// Drops an attempt or a doubt, which is visible at once and synced later.
    pub(super) fn drop_hold(&mut self) {
        if let Some(op) = self.dropped_hold() {
            self.committer.let_go(vec![op], true);
        }
    }

    /// Lists the ledger, and gives that as the answers to a `Get` of every key.
    pub(super) fn list(&mut self) -> Result<Option<Vec<Heard>>> {
        // An empty group shows the oracle the time, and syncs nothing.
        let told = Group { skip_sync: true, ..Group::default() };
        self.witness.apply(&told).map_err(|failure| failure.error)?;
        let pages = self.store.clone().scan(Filter::default());
        let entries = pages.collect::<Result<Vec<_>>>()?.concat();
        if !self.witness.is_alive() {
            return Ok(None);
        }
        let answers = (0..KEYS).map(|key| {
            let mut listed = entries.iter().filter(|entry| entry.key() == [key]);
            let answer =
                listed.next().map_or(Answer::Nothing, |entry| Answer::Found(entry.clone().into()));
            assert!(listed.next().is_none(), "key {key} is listed twice");
            Ok(answer)
        });
        Ok(Some(self.get_ops().into_iter().zip(answers).collect()))
    }

    fn get_ops(&mut self) -> Vec<Op> {
        (0..KEYS).map(|key| self.op(name(key), Action::Get, Policy::default())).collect()
    }

    pub(super) fn get_all(&mut self) -> Vec<Heard> {
        let ops = self.get_ops();
        self.ask(ops)
    }

    /// Completes or replays every key. It fails if any key is stuck.
    pub(super) fn finish_every_key(&mut self) -> Result<()> {
        let take = self.op(
            scope().queue_name(),
            Action::Take { limit: usize::MAX, nested: false },
            Policy::default(),
        );
        self.ask(vec![take]).remove(0).1?;
        for key in 0..KEYS {
            let examine = self.op(name(key), Action::Examine, Policy::default());
            self.ask(vec![examine]).remove(0).1?;
        }
        self.settle_all()?;
        for (op, answer) in self.get_all() {
            if let Answer::Found(entry) = answer? {
                assert!(entry.state.is_settled(), "{:?} is stuck: {entry:?}", op.name.view().key());
            }
        }
        Ok(())
    }

    pub(super) fn settle_all(&mut self) -> Result<()> {
        while let Some(Held { name, ticket, .. }) = self.held.pop() {
            let settle = Action::Settle(Verdict::Completed, Payload::raw(*b"finished"));
            let op = Op { ticket, ..self.op(name, settle, Policy::default()) };
            match self.ask(vec![op]).remove(0).1 {
                Ok(_) | Err(Error::Superseded) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
