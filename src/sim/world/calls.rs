//! What a process does with its turn, and which errors it may meet.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::World;
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Cause, Policy};
use crate::sim::client::{Client, KEYS, name};
use crate::store::local::LocalStore;
use crate::store::{Effort, Store};

impl World {
    pub(super) fn act(self: &Arc<Self>) {
        let Some(mut slot) = self.clients[self.dice.pick(&[0, 0, 1, 2])].try_lock() else { return };
        let is_alone = self.depth.fetch_add(1, Relaxed) == 0;
        let process = slot.as_ref().map(|client| client.process);
        let outcome = match slot.as_mut() {
            None => self.open().map(|client| *slot = Some(client)),
            Some(_) if is_alone && self.dice.one_in(50) => {
                slot.take().map_or(Ok(()), |client| self.close(client))
            }
            Some(client) => self.call(client),
        };
        self.depth.fetch_sub(1, Relaxed);
        self.trace(|| format!("process {process:?}: {outcome:?}"));
        if let Err(error) = outcome {
            self.excuse(&error, process, is_alone);
        }
    }

    pub(super) fn open(self: &Arc<Self>) -> Result<Client> {
        if self.oracle.lock().live_owners(&self.machine.state().alive).is_empty() {
            self.time.lock().note_closed();
        }
        let process = self.machine.spawn();
        let id = process.id;
        let store = LocalStore::open(Arc::new(process), self.config.clone(), true);
        let store = store.inspect_err(|_| self.machine.state().exit(id))?;
        self.oracle.lock().processes.insert(store.owner(), id);
        Ok(Client::new(self, id, store))
    }

    fn close(&self, client: Client) -> Result<()> {
        let (process, closed) = (client.process, client.store.close());
        // Its holds end part-way through the drop, which no other process may see.
        let depth = self.depth.swap(0, Relaxed);
        drop(client);
        self.depth.store(depth, Relaxed);
        self.machine.state().exit(process);
        closed
    }

    fn call(&self, client: &mut Client) -> Result<()> {
        let heard = match self.dice.below(32) {
            0..=6 => {
                let effort = self.dice.pick(&[
                    Effort::Routine,
                    Effort::Thorough,
                    Effort::Thorough,
                    Effort::Minimal,
                ]);
                self.time.lock().note_upkeep();
                self.trace(|| format!("{effort:?} upkeep"));
                let swept = client.store.maintain(effort)?.swept;
                self.coverage.lock().swept += swept;
                return client.committer.tidy();
            }
            7 => {
                client.drop_hold();
                return Ok(());
            }
            8 | 9 => {
                self.peek(client);
                return Ok(());
            }
            10 | 11 => client.get_all(),
            12 | 13 => return self.list(client),
            14..=17 => {
                self.coverage.lock().mixed_groups += 1;
                client.ask_in_company(&self.dice)
            }
            _ => {
                let ops = (0..self.dice.pick(&[1, 1, 2, 6]))
                    .map(|_| client.random_op(&self.dice))
                    .collect();
                client.ask(ops)
            }
        };
        let mut outcome = Ok(());
        for (op, answer) in heard {
            match (op.action, answer) {
                (Action::Settle(..) | Action::Fail(_) | Action::Release, Err(Error::Full))
                    if self.faults.sync_odds + self.faults.io_odds == 0 =>
                {
                    panic!("a full disk kept a held key from settling");
                }
                (action, Ok(Answer::Granted(grant))) => {
                    let mut coverage = self.coverage.lock();
                    coverage.grants += 1;
                    coverage.retries +=
                        u64::from(matches!(action, Action::Claim(..)) && grant.terms.is_retry);
                    coverage.grants_after_expire +=
                        u64::from(grant.terms.downstream.generation() > 0);
                }
                (_, Ok(Answer::InDoubt(found))) => {
                    let mut coverage = self.coverage.lock();
                    coverage.kept_failures += u64::from(found.failure.is_some());
                    coverage.late_retries +=
                        u64::from(found.status.cause == Some(Cause::TooLateToRetry));
                }
                (_, Ok(Answer::Settled(..))) => self.coverage.lock().replays += 1,
                (_, Ok(_) | Err(Error::Superseded | Error::Unsettled)) => {}
                (_, Err(error)) => outcome = Err(error),
            }
        }
        outcome
    }

    /// A listing must rest on durable state, like any other answer.
    fn list(&self, client: &mut Client) -> Result<()> {
        client.drop_hold();
        // A listing is not of one moment if others write meanwhile.
        let depth = self.depth.swap(0, Relaxed);
        let listed = client.list();
        self.depth.store(depth, Relaxed);
        if let Some(heard) = listed? {
            let (ops, answers): (Vec<_>, Vec<_>) = heard.into_iter().unzip();
            self.coverage.lock().listings += 1;
            let explained = self.decided(&ops, &answers);
            self.oracle.lock().acknowledged(&explained);
        }
        Ok(())
    }

    /// The fast path answers at once, with no sync of its own.
    fn peek(&self, client: &mut Client) {
        let ops = [client.op(
            name(self.dice.below(KEYS.into()).try_into().unwrap()),
            Action::Get,
            Policy::default(),
        )];
        let depth = self.depth.swap(0, Relaxed);
        let answer =
            client.store.peek(&ops[0], self.dice.one_in(2)).filter(|_| self.time.lock().is_seen());
        self.depth.store(depth, Relaxed);
        if let Some(answer) = answer {
            let explained = self.decided(&ops, &[Ok(answer)]);
            self.oracle.lock().acknowledged(&explained);
        }
    }

    /// Every error must have a cause that the simulation supplied.
    fn excuse(&self, error: &Error, process: Option<u64>, is_alone: bool) {
        let is_dead = process.is_none_or(|process| !self.machine.state().alive.contains(&process));
        let is_rotten = self.is_rotten.load(Relaxed);
        let mut coverage = self.coverage.lock();
        let is_excused = match error {
            Error::Damaged(_) => {
                coverage.damage_reports += 1;
                is_rotten
            }
            Error::Full => {
                coverage.refused_as_full += 1;
                self.faults.fills
            }
            Error::Io(_) => {
                coverage.io_errors += 1;
                is_dead
                    || !is_alone
                    || self.faults.fills
                    || self.faults.io_odds + self.faults.sync_odds > 0
            }
            Error::Busy => !is_alone,
            _ => false,
        };
        assert!(is_excused || is_rotten, "an error with no cause: {error:?}");
    }
}
