//! Counting what became of the rows.

use std::fmt;

use serde::Serialize;

use crate::exit::Exit;

#[derive(Clone, Copy)]
pub enum RowState {
    Done,
    Skipped,
    Refused,
    InDoubt,
    Released,
    InProgress,
    Mismatched,
    Bad,
}

#[derive(Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// In a dry run, the rows that would be done.
    #[serde(skip_serializing_if = "Option::is_none")]
    would_run: Option<u64>,
    done: u64,
    skipped: u64,
    refused: u64,
    in_doubt: u64,
    released: u64,
    in_progress: u64,
    mismatched: u64,
    bad: u64,
}

impl Tally {
    pub fn of_dry_run() -> Self {
        Self { would_run: Some(0), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default() || *self == Self::of_dry_run()
    }

    pub fn add(&mut self, state: RowState) {
        *match state {
            RowState::Done => self.would_run.as_mut().unwrap_or(&mut self.done),
            RowState::Skipped => &mut self.skipped,
            RowState::Refused => &mut self.refused,
            RowState::InDoubt => &mut self.in_doubt,
            RowState::Released => &mut self.released,
            RowState::InProgress => &mut self.in_progress,
            RowState::Mismatched => &mut self.mismatched,
            RowState::Bad => &mut self.bad,
        } += 1;
    }

    /// The status for the rows that most need a person.
    pub fn exit(&self) -> Exit {
        if self.in_doubt > 0 {
            Exit::IN_DOUBT
        } else if self.refused + self.mismatched + self.bad > 0 {
            Exit::FAILED
        } else if self.released + self.in_progress > 0 {
            Exit::RELEASED
        } else {
            Exit::OK
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { done, skipped, refused, in_doubt, .. } = self;
        match self.would_run {
            Some(rows) => write!(f, "{rows} would run"),
            None => write!(f, "{done} done"),
        }?;
        write!(f, ", {skipped} skipped, {refused} refused, {in_doubt} in doubt")?;
        let rarer = [
            (self.released, "released"),
            (self.in_progress, "in progress"),
            (self.mismatched, "mismatched"),
            (self.bad, "bad"),
        ];
        let mut seen = rarer.into_iter().filter(|(count, _)| *count > 0);
        seen.try_for_each(|(count, state)| write!(f, ", {count} {state}"))
    }
}
