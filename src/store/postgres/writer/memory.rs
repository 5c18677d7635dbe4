//! What one commit of a handle leaves to the next.

use std::collections::HashMap;

use crate::store::postgres::link::Moment;
use crate::store::postgres::schema::{Id, Row};

#[derive(Default)]
pub(super) struct Memory {
    /// The number of the handle's latest commit.
    pub serial: i64,
    /// When that commit was begun, if it was sent and never answered.
    pub unanswered: Option<Moment>,
    /// Whether the last take set doubts aside.
    pub met_spent: bool,
    /// The rows of the keys that this handle holds, as it wrote them.
    held: HashMap<Id, Row>,
    held_bytes: usize,
    capacity: usize,
}

impl Memory {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub(super) fn recall(&self, id: &[u8]) -> Option<Row> {
        self.held.get(id).cloned()
    }

    pub(super) fn forget(&mut self, id: &[u8]) {
        self.held_bytes -= self.held.remove(id).map_or(0, |row| row.size());
    }

    pub(super) fn remember(&mut self, id: Id, row: Row) {
        self.forget(&id);
        if self.held_bytes + row.size() > self.capacity {
            // Forgetting only costs round trips, and clears out keys that others have taken over.
            (self.held, self.held_bytes) = (HashMap::new(), 0);
        } else {
            self.held_bytes += row.size();
            self.held.insert(id, row);
        }
    }
}
