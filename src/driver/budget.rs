//! Bounds the memory that callers spend on encoding large results.
//!
//! A blocking caller holds a share until its result is written. An async one holds none, since a
//! future that is not being polled would keep it from the others. It waits for the queue to shorten.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

pub(super) const BUDGET: usize = 32 << 20;
/// Smaller results are not counted: a thread's own stack is larger.
pub(super) const SMALL: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Budget {
    spent: Mutex<usize>,
    returned: Condvar,
}

/// Bytes of the budget, until it is dropped.
pub(crate) struct Share(Arc<Budget>, usize);

impl Budget {
    /// Waits until `bytes` fit. A result that is larger than the whole budget goes alone.
    pub(super) fn share(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        (bytes > SMALL).then(|| {
            let mut spent = self.spent.lock();
            self.returned.wait_while(&mut spent, |spent| *spent > 0 && *spent + bytes > BUDGET);
            *spent += bytes;
            Share(self.clone(), bytes)
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        *self.0.spent.lock() -= self.1;
        self.0.returned.notify_all();
    }
}
