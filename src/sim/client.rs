//! One simulated process: a real store behind real group commit, making random calls.

use std::sync::Arc;

use super::dice::Dice;
use super::world::World;
use crate::driver::{Committer, Heard, block_on};
use crate::error::{Error, Result};
use crate::proto::{
    Action, Answer, Cause, Fingerprint, NEVER, Name, Op, Payload, Policy, ScopePath, Ticket,
    Verdict,
};
use crate::store::local::LocalStore;
use crate::store::{Failure, Group, Store};

pub(super) const KEYS: u8 = 12;

/// Shows the oracle all that passes between group commit and the store.
fn watch(
    world: &World,
    process: u64,
    store: &LocalStore,
    group: &Group<'_>,
) -> Result<Vec<Result<Answer>>, Failure> {
    let mut explained = None;
    let applied = store.commit(group, |answers, now| {
        explained = world.guard(|| world.decided(group.ops, answers, now));
    });
    let is_heard = !group.skip_sync && world.machine.state().alive.contains(&process);
    if let (Ok(_), Some(explained), true) = (&applied, explained, is_heard) {
        world.guard(|| world.oracle.lock().acknowledged(&explained));
    }
    applied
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
    pub(super) fn new(world: &Arc<World>, process: u64, store: LocalStore) -> Self {
        let store = Arc::new(store);
        let (world, watched) = (Arc::downgrade(world), store.clone());
        let apply =
            move |group: &Group<'_>| watch(&world.upgrade().unwrap(), process, &watched, group);
        let committer = Arc::new(Committer::new(Box::new(apply), Arc::new(|| {})));
        Self { process, store, committer, held: Vec::new(), serial: 0 }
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
            ..Policy::default()
        };
        if !self.held.is_empty() && dice.one_in(2) {
            let Held { name, ticket, is_doubt } =
                self.held.swap_remove(dice.below(self.held.len().min(256)));
            let action = match (dice.below(8), is_doubt) {
                (0, _) => Action::Settle(Verdict::Refused, payload(dice)),
                (1 | 2, true) => Action::Retry,
                (3, true) => Action::DidNotHappen,
                (4, true) => Action::Cancel,
                (1, false) => Action::Release,
                (2, false) => Action::Abandon(Cause::Dropped),
                _ => Action::Settle(Verdict::Completed, payload(dice)),
            };
            return Op { ticket, ..self.op(name, action, policy) };
        }
        let key = name(dice.below(KEYS.into()).try_into().unwrap());
        let fingerprint =
            if dice.one_in(10) { Fingerprint::of_bytes("other") } else { Fingerprint::NONE };
        match dice.below(16) {
            0 | 1 => self.op(key, Action::Get, policy),
            2..=4 => self.op(key, Action::Expire, policy),
            5 => self.op(key, Action::Examine, policy),
            6 => self.op(key, Action::Accept(fingerprint, Some(payload(dice))), policy),
            7 => self.op(scope().queue_name(), Action::Take { limit: 2, nested: false }, policy),
            _ => self.op(key, Action::Claim(fingerprint, None), policy),
        }
    }

    /// Submits a group, and keeps the holds that it gives.
    pub(super) fn ask(&mut self, ops: Vec<Op>) -> Vec<Heard> {
        let heard = block_on(self.committer.submit(ops, true));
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

    /// Drops an attempt or a doubt, which is visible at once and synced later.
    pub(super) fn drop_hold(&mut self) {
        if let Some(Held { name, ticket, .. }) = self.held.pop() {
            let op =
                Op { ticket, ..self.op(name, Action::Abandon(Cause::Dropped), Policy::default()) };
            self.committer.let_go(vec![op], true);
        }
    }

    pub(super) fn get_all(&mut self) -> Vec<Heard> {
        let ops = (0..KEYS).map(|key| self.op(name(key), Action::Get, Policy::default())).collect();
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
