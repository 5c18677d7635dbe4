//! What the ledger remembers of a key that was expired by hand.

use super::downstream::Downstream;
use super::name::NameRef;
use super::payload::{Blob, Fingerprint};
use super::record::{Phase, Record};

/// What a deleted record leaves for the next use of its key. A store keeps it for good, as a
/// settled record under [`NameRef::mark_name`].
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    downstream: Downstream,
    /// The request that keeps a format-1 downstream key.
    request: Fingerprint,
}

impl Mark {
    /// The work is to run again on purpose, so the outside system must not recognise it.
    pub(super) fn after_expiring(record: &Record<'_>) -> Self {
        let generation = record.downstream.generation().saturating_add(1);
        Self { downstream: Downstream::Generation(generation), request: Fingerprint::NONE }
    }

    /// The next attempt must have the same downstream key. Only a format-1 key needs a mark for it.
    pub(super) fn after_freeing(record: &Record<'_>) -> Option<Self> {
        (record.downstream == Downstream::Format1).then(|| Self::from_record(record))
    }

    pub(super) fn downstream_for(self, request: &Fingerprint) -> Downstream {
        match self.downstream {
            Downstream::Format1 if !request.matches(&self.request) => Downstream::Generation(0),
            downstream => downstream,
        }
    }

    pub(crate) fn from_record(record: &Record<'_>) -> Self {
        Self { downstream: record.downstream, request: record.fingerprint }
    }

    pub(crate) fn to_record(self, mark_name: NameRef<'_>) -> Record<'_> {
        let phase = Phase::Completed(Blob::UNAVAILABLE);
        Record { downstream: self.downstream, ..Record::new(mark_name, self.request, phase) }
    }
}
