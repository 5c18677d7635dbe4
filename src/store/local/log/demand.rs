//! What callers and upkeep tell each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::Error;

pub struct Demand {
    wake: Arc<dyn Fn() + Send + Sync>,
    lacked_room: AtomicBool,
    lacked_reserve: AtomicBool,
    was_used: AtomicBool,
    /// Why the last flush failed, if it did. Callers who would wait for a flush get this instead.
    pub flush_error: Mutex<Option<Error>>,
}

impl Demand {
    pub(super) fn new(wake: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self {
            wake,
            lacked_room: false.into(),
            lacked_reserve: false.into(),
            was_used: false.into(),
            flush_error: None.into(),
        }
    }

    /// Says that upkeep may be due sooner than it expects.
    pub(super) fn wake(&self) {
        (self.wake)();
    }

    pub(super) fn note_lack_of_room(&self) {
        if !self.lacked_room.swap(true, Relaxed) {
            self.wake();
        }
    }

    /// Whether something was refused for lack of room since this was last asked.
    pub fn take_lack_of_room(&self) -> bool {
        self.lacked_room.swap(false, Relaxed)
    }

    pub(super) fn note_lack_of_reserve(&self) {
        self.lacked_reserve.store(true, Relaxed);
    }

    /// Whether a key was refused because the ballast could not grow, since this was last asked.
    pub fn take_lack_of_reserve(&self) -> bool {
        self.lacked_reserve.swap(false, Relaxed)
    }

    pub fn note_use(&self) {
        // It is checked first, so that readers do not fight over the cache line.
        if !self.was_used.load(Relaxed) {
            self.was_used.store(true, Relaxed);
        }
    }

    /// Whether a caller has used the replica since this was last asked.
    pub fn take_use(&self) -> bool {
        self.was_used.swap(false, Relaxed)
    }
}
