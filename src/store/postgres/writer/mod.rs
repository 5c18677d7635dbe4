//! Commits a handle's groups, one at a time. The [`Writer`] owns all that lasts between them.

mod calls;
mod commit;
mod draft;
mod import;
mod memory;

pub(crate) use self::import::import;
use self::memory::Memory;
use super::link::Link;
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Op};
use crate::store::{Failure, Group};

pub(super) struct Writer {
    memory: Memory,
    /// What attempts reported in groups that failed.
    unsaved: Vec<Op>,
}

impl Writer {
    pub(super) fn new(cache_size: usize) -> Self {
        Self { memory: Memory::new(cache_size), unsaved: Vec::new() }
    }

    pub(super) fn apply(
        &mut self,
        link: &Link,
        group: &Group<'_>,
    ) -> Result<Vec<Result<Answer>>, Failure> {
        if group.ops.is_empty() && group.tallies.is_empty() {
            return Ok(Vec::new());
        }
        let is_report = |op: &&Op| matches!(op.action, Action::Settle(..) | Action::Fail(_));
        self.save_reports(link)
            .and_then(|()| commit::commit(link, &mut self.memory, group))
            .inspect_err(|_| self.unsaved.extend(group.ops.iter().filter(is_report).cloned()))
    }

    /// Gives reports that could not be saved one more try that reaches the server, before the
    /// driver's clean-up puts their keys in doubt.
    fn save_reports(&mut self, link: &Link) -> Result<(), Failure> {
        let ops = std::mem::take(&mut self.unsaved);
        if ops.is_empty() {
            return Ok(());
        }
        match commit::commit(link, &mut self.memory, &Group { ops: &ops, ..Group::default() }) {
            Err(failure @ Failure { error: Error::Io(_), uncertain: false }) => {
                self.unsaved = ops;
                Err(failure)
            }
            _ => Ok(()),
        }
    }
}
