//! What group commit synchronises with. Its tests swap in a scheduler that they control.

pub(super) use std::thread;
pub(super) use std::time::Instant;

pub(super) use parking_lot::{Condvar, Mutex, MutexGuard};
