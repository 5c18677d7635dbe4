//! Ledger time: milliseconds that start from the wall clock and then count elapsed time.

use std::time::{Duration, SystemTime};

pub(crate) type Millis = u64;

/// A time that never comes, or a span that never ends. Sums saturate to it.
pub(crate) const NEVER: Millis = Millis::MAX;

/// Rounds up, so that no span is shortened.
pub(crate) fn millis(span: Duration) -> Millis {
    span.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(NEVER)
}

pub(crate) fn millis_since_epoch(time: SystemTime) -> Millis {
    let span = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    span.as_millis().try_into().unwrap_or(NEVER)
}

/// Clamps to the start of the year 9999, which every platform and calendar library can hold.
pub(crate) fn system_time(time: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.min(253_370_764_800_000))
}

/// What it takes to show a stored time to a person.
#[derive(Clone, Copy)]
pub(crate) struct Viewpoint {
    pub now: Millis,
    /// The wall clock less ledger time.
    pub wall_lead: i64,
}

impl Viewpoint {
    pub(crate) fn show(self, time: Millis) -> SystemTime {
        system_time(time.saturating_add_signed(self.wall_lead))
    }
}

/// One look at the machine's clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reading {
    /// Tells apart the counts of uptime: those of boots, and of time namespaces.
    pub boot_id: u64,
    /// Time since boot, sleep included.
    pub uptime: Millis,
    pub wall: Millis,
}
