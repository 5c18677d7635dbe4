//! What one commit of a handle leaves to the next.

use std::collections::HashMap;

use super::lease::Moment;
use super::row::{Id, Row};
use crate::proto::Op;

const REMEMBERED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Writer {
    pub serial: i64,
    /// The rows of the keys that this handle holds, as it wrote them.
    held: HashMap<Id, Row>,
    held_bytes: usize,
    /// A commit that was sent, and not answered.
    pub unanswered: Option<(i64, Moment)>,
    /// The settles of groups that failed.
    pub unsaved: Vec<Op>,
}

impl Writer {
    pub(super) fn recall(&self, id: &[u8]) -> Option<Row> {
        self.held.get(id).cloned()
    }

    pub(super) fn forget(&mut self, id: &[u8]) {
        self.held_bytes -= self.held.remove(id).map_or(0, |row| row.size());
    }

    pub(super) fn remember(&mut self, id: Id, row: Row) {
        self.forget(&id);
        if self.held_bytes + row.size() > REMEMBERED_BYTES {
            // Forgetting only costs round trips, and clears out keys that others have taken over.
            (self.held, self.held_bytes) = (HashMap::new(), 0);
        } else {
            self.held_bytes += row.size();
            self.held.insert(id, row);
        }
    }
}
