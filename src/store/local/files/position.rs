//! Places in the journal.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// Counted from 1, and never reused.
    pub segment: u64,
    pub offset: u64,
}

/// The end of the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tail {
    /// Changes whenever recovery drops frames that a handle may have seen.
    pub epoch: u64,
    pub position: Position,
}
