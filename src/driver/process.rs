//! Noticing a fork. The child shares its parent's file locks, and has none of its threads.

#[derive(Debug)]
pub(super) struct Process {
    id: u32,
    guard: forkguard::Guard,
    /// A byte that is zero in a child, where the system can arrange that. It spares a system call.
    mark: Option<Mark>,
}

impl Process {
    pub(super) fn current() -> Self {
        Self { id: std::process::id(), guard: forkguard::Guard::default(), mark: mark() }
    }

    pub(super) fn has_forked(&self) -> bool {
        match &self.mark {
            // Some emulators only pretend to wipe it.
            Some(mark) => mark[0] == 0 || self.seems_forked(),
            None => std::process::id() != self.id,
        }
    }

    /// Makes no system call, but misses a fork that bypasses libc. It is only good enough for reads.
    pub(super) fn seems_forked(&self) -> bool {
        // Asking resets a guard, so a copy is asked.
        self.guard.clone().detected_fork()
    }
}

#[cfg(target_os = "linux")]
type Mark = memmap2::MmapMut;

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the advice has no safe interface")]
fn mark() -> Option<Mark> {
    use rustix::mm::{Advice, madvise};

    let mut mark = Mark::map_anon(1).ok()?;
    mark[0] = 1;
    // SAFETY: the page is this mapping's alone, and zeros are as valid in it as any bytes.
    unsafe { madvise(mark.as_mut_ptr().cast(), 1, Advice::LinuxWipeOnFork) }.ok()?;
    Some(mark)
}

#[cfg(not(target_os = "linux"))]
type Mark = [u8; 1];

#[cfg(not(target_os = "linux"))]
fn mark() -> Option<Mark> {
    None
}
