//! How a store finds the keys that an operation on a scope's queue applies to.

use bincode::{Decode, Encode};

use super::op::{Action, Op};
use super::record::{Phase, Record, Ticket};
use super::time::Millis;

/// Where a record stands in its scope's queue. Stores index records by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum QueuePlace {
    Waiting {
        due: Millis,
    },
    /// Taken, or in doubt. It can be retried at `due`, or as soon as its holder is dead.
    Started {
        due: Millis,
        holder: Option<Ticket>,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Selection {
    /// Items that are due, oldest first. With `doubts`, started items that can be retried lead.
    Due {
        limit: usize,
        doubts: bool,
        nested: bool,
    },
    HeldBy(Ticket),
}

impl Selection {
    /// Whether an operation on the queue of `scope` reaches an item in `of_item`.
    pub(crate) fn covers(self, scope: &[u8], of_item: &[u8]) -> bool {
        match self {
            Self::Due { nested: false, .. } => of_item == scope,
            Self::Due { .. } | Self::HeldBy(_) => of_item.starts_with(scope),
        }
    }

    /// Whether an item that stands in `lane` is selected. `holder_lives` is asked only if the
    /// answer depends on it.
    pub(crate) fn selects<E>(
        self,
        lane: QueuePlace,
        now: Millis,
        holder_lives: impl FnOnce(Ticket) -> Result<bool, E>,
    ) -> Result<bool, E> {
        Ok(match (self, lane) {
            (Self::HeldBy(ticket), QueuePlace::Started { holder, .. }) => holder == Some(ticket),
            (Self::Due { .. }, QueuePlace::Waiting { due }) => due <= now,
            (Self::Due { doubts: true, .. }, QueuePlace::Started { due, holder }) => {
                due <= now || !holder.map_or(Ok(true), holder_lives)?
            }
            _ => false,
        })
    }
}

#[cfg(feature = "postgres")]
impl QueuePlace {
    /// Selected items are taken in the order of this, and then in the order that they were written.
    pub(crate) fn rank(self) -> Option<Millis> {
        match self {
            Self::Started { .. } => None,
            Self::Waiting { due } => Some(due),
        }
    }
}

impl Op {
    /// For an operation on a queue, the records to apply it to.
    pub(crate) fn selection(&self) -> Option<Selection> {
        match self.action {
            Action::Take { limit, nested } => {
                Some(Selection::Due { limit, doubts: self.policy.retry_cap.is_some(), nested })
            }
            Action::Cancel if self.name.view().key().is_empty() => {
                Some(Selection::HeldBy(self.ticket))
            }
            _ => None,
        }
    }
}

impl Record<'_> {
    pub(crate) fn queue_place(&self) -> Option<QueuePlace> {
        if !self.queued {
            return None;
        }
        match (self.phase, self.hold()) {
            (Phase::Accepted { due }, _) => Some(QueuePlace::Waiting { due }),
            (Phase::InDoubt { doubt, .. }, _) if doubt.cause.is_set_aside() => None,
            (_, Some(hold)) => {
                Some(QueuePlace::Started { due: hold.deadline, holder: Some(hold.ticket) })
            }
            (Phase::InDoubt { doubt, .. }, None) => {
                Some(QueuePlace::Started { due: doubt.due, holder: None })
            }
            _ => None,
        }
    }
}
