//! When each kind of upkeep is due.

use std::sync::Arc;

use crate::proto::{Millis, NEVER};
use crate::store::Effort;
use crate::store::local::journal::Segment;
use crate::store::local::replica::{Replica, Standing};

/// How often an unused snapshot is looked for, and the least time between routine sweeps.
pub const TICK: Millis = 1_000;
/// Other processes and a laptop's sleep can make work due without a word.
pub const LONGEST_REST: Millis = 60_000;

/// Garbage may wait for about a hundredth of its retention, so that it goes in batches.
fn routine_due(garbage_at: Millis, retention: Millis) -> Millis {
    garbage_at.saturating_add((retention / 100).clamp(TICK, 600 * TICK))
}

pub fn sweep_due(replica: &Replica, effort: Effort) -> Millis {
    let due = replica.catalog.runs().iter().map(|run| match effort {
        Effort::Minimal => NEVER,
        Effort::Routine => routine_due(run.ripe, run.shortest_retention()),
        Effort::Thorough => run.due,
    });
    due.min().unwrap_or(NEVER)
}

pub fn forgetting_due(replica: &Replica, effort: Effort) -> Millis {
    match effort {
        Effort::Minimal => NEVER,
        Effort::Routine => routine_due(replica.next_forgetting(), 0),
        Effort::Thorough => replica.next_forgetting(),
    }
}

/// When the current segment should be sealed though it is not full, so that its garbage can go.
pub fn seal_due(replica: &Replica, last_seal: Millis, effort: Effort, lacks_room: bool) -> Millis {
    let current = &replica.current;
    let garbage_at = if lacks_room && current.has_changes() { 0 } else { current.garbage_at };
    match effort {
        Effort::Minimal => NEVER,
        Effort::Routine if lacks_room => garbage_at.max(last_seal + TICK),
        Effort::Routine => routine_due(garbage_at.max(last_seal), 0),
        Effort::Thorough => garbage_at,
    }
}

/// The segment to flush now, if there is one.
pub fn flush_due(replica: &Replica, effort: Effort) -> Option<Arc<Segment>> {
    let is_needed = effort != Effort::Minimal || !replica.can_seal();
    replica.sealed.front().filter(|_| is_needed && replica.standing != Standing::Stale).cloned()
}
