//! Noticing a fork. The child shares its parent's file locks, and has none of its threads.

#[derive(Debug)]
pub(super) struct Process {
    id: u32,
    guard: forkguard::Guard,
}

impl Process {
    pub(super) fn current() -> Self {
        Self { id: std::process::id(), guard: forkguard::Guard::default() }
    }

    pub(super) fn has_forked(&self) -> bool {
        std::process::id() != self.id
    }

    /// Makes no system call, but misses a fork that bypasses libc. It is only good enough for reads.
    pub(super) fn seems_forked(&self) -> bool {
        // Asking resets a guard, so a copy is asked.
        self.guard.clone().detected_fork()
    }
}
