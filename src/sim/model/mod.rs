//! The contract as a map, written apart from the state machine so that the two can disagree.

mod gist;
mod key;

use std::collections::BTreeMap;

pub(super) use self::gist::gist;
pub(super) use self::key::Moment;
use self::key::{Key, predict};
use crate::error::Result;
use crate::proto::{Action, Answer, Downstream, Grant, Op};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Model {
    keys: BTreeMap<u8, Key>,
    /// How often each key has been expired by hand, which its downstream key depends on.
    generations: BTreeMap<u8, u32>,
    last_token: u64,
}

impl Model {
    /// Applies an operation, if the contract allows it to have been answered so.
    pub(super) fn allows(&mut self, op: &Op, answer: &Result<Answer>, moment: &Moment) -> bool {
        let Some(gist) = gist(answer) else { return true };
        let Some(&id) = op.name.view().key().first() else {
            return self.allows_on_queue(op, answer, moment);
        };
        let is_saved = !matches!(answer, Ok(Answer::ResultDropped));
        let stored = self.keys.get(&id);
        let present = stored.and_then(|key| key.seen_at(moment));
        let swept = stored.is_some_and(|key| key.may_be_gone(moment)).then_some(None);
        let allowed = [present].into_iter().chain(swept).find_map(|seen| {
            let mut key = seen.clone();
            (predict(&mut key, op, is_saved, moment) == gist).then_some((key != seen, key))
        });
        match allowed {
            Some((true, Some(key))) => drop(self.keys.insert(id, key)),
            Some((true, None)) => drop(self.keys.remove(&id)),
            Some((false, _)) => {}
            None => return false,
        }
        match answer {
            Ok(Answer::Granted(grant)) => self.allows_grant(id, grant),
            Ok(Answer::InDoubt(found)) => self.has_downstream_key(id, &found.grant),
            Ok(Answer::Done) if matches!(op.action, Action::Expire) => {
                *self.generations.entry(id).or_default() += 1;
                true
            }
            _ => true,
        }
    }

    fn allows_grant(&mut self, id: u8, grant: &Grant) -> bool {
        std::mem::replace(&mut self.last_token, grant.token) < grant.token
            && self.has_downstream_key(id, grant)
    }

    /// A downstream key is made from the key, these two, and nothing else.
    fn has_downstream_key(&self, id: u8, grant: &Grant) -> bool {
        let generation = self.generations.get(&id).copied().unwrap_or(0);
        grant.terms.downstream == Downstream::Generation(generation)
            && self.keys.get(&id).is_some_and(|key| key.fingerprint == grant.terms.fingerprint)
    }

    fn allows_on_queue(&mut self, op: &Op, answer: &Result<Answer>, moment: &Moment) -> bool {
        let Ok(Answer::Taken(taken)) = answer else { return false };
        if matches!(op.action, Action::Cancel) {
            self.keys.values_mut().for_each(|key| key.give_back(op, moment));
            return true;
        }
        taken.iter().all(|(name, grant)| {
            let id = name.view().key()[0];
            self.keys.get_mut(&id).is_some_and(|key| key.take(op, moment))
                && self.allows_grant(id, grant)
        })
    }
}
