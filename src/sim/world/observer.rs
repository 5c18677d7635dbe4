//! Shows the oracle all that passes between a client's group commit and its store.

use super::World;
use crate::proto::Answer;
use crate::sim::client::{Applied, Observer};
use crate::store::Group;
use crate::store::local::LocalStore;

impl Observer for World {
    fn commit(
        &self,
        process: u64,
        store: &LocalStore,
        group: &Group<'_>,
        is_awaited: bool,
    ) -> Applied {
        let mut decided = None;
        let applied = store.commit(group, |answers, time| {
            decided = self.guard(|| {
                self.time.lock().check(time, self.is_head_sound(), self.faults.sync_odds > 0);
                (self.decided(group.ops, answers), time)
            });
        });
        let is_heard = (is_awaited || !group.skip_sync) && self.is_alive(process);
        if let (Ok(answers), Some((explained, time)), true) = (&applied, decided, is_heard) {
            self.guard(|| self.oracle.lock().acknowledged(&explained));
            if answers.iter().any(|answer| matches!(answer, Ok(Answer::Granted(_) | Answer::Done)))
            {
                self.time.lock().note_write(time);
            }
        }
        applied
    }

    fn is_alive(&self, process: u64) -> bool {
        self.machine.state().alive.contains(&process)
    }
}
