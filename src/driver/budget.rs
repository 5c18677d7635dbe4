//! Bounds the memory that blocking callers spend on encoding large results.
//!
//! Async callers cannot wait here, since a result is submitted as soon as it is given.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

const BUDGET: usize = 32 << 20;
/// Smaller results are not counted: a thread's own stack is larger.
const SMALL: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct Budget {
    spent: Mutex<usize>,
    returned: Condvar,
}

/// Bytes of the budget, until it is dropped.
pub(crate) struct Share(Arc<Budget>, usize);

impl Budget {
    /// Waits until `bytes` fit. A result that is larger than the whole budget goes alone.
    pub(crate) fn share(self: &Arc<Self>, bytes: usize) -> Option<Share> {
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
