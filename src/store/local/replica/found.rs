//! The latest stored version of a key, borrowed from wherever it lies.

use crate::proto::NameRef;
use crate::store::local::archive::{Place, RecordBytes, UNSETTLED};
use crate::store::local::files::Position;
use crate::store::local::journal::{Change, Kind, Replaces};

pub struct Found<'a> {
    pub kind: Kind,
    pub stamp: u64,
    /// Where the journal holds it; the very start if it is read from the archive.
    pub position: Position,
    source: Source<'a>,
}

enum Source<'a> {
    Journal(&'a [u8]),
    Archive(RecordBytes),
}

impl<'a> Found<'a> {
    pub fn in_journal((change, position): (Change<'a>, Position)) -> Self {
        let Change { kind, stamp, body, .. } = change;
        Self { kind, stamp, position, source: Source::Journal(body) }
    }

    pub fn in_archive((place, bytes): (Place, RecordBytes)) -> Self {
        let kind = if place.class() == UNSETTLED { Kind::Unsettled } else { Kind::Settled };
        let (position, source) = (Position::default(), Source::Archive(bytes));
        Self { kind, stamp: place.stamp(), position, source }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.source {
            Source::Journal(bytes) => bytes,
            Source::Archive(row) => row,
        }
    }

    pub fn name(&self) -> Option<NameRef<'_>> {
        NameRef::split(self.bytes()).map(|(name, _)| name)
    }

    pub fn as_replaced(&self) -> Replaces {
        match self.kind {
            Kind::Settled => Replaces::Settled,
            Kind::Unsettled => Replaces::Unsettled { stamp: self.stamp },
            Kind::Delete | Kind::Tally => Replaces::Nothing,
        }
    }
}
