//! Bounded waiting for something that another process controls.

use std::time::{Duration, Instant};
use std::{io, thread};

use super::traits::{ByteRange, File, Sharing};

/// Polls, because a process that blocks on a file lock cannot time out, and starves behind peers
/// that never block.
pub(crate) struct Patience {
    timeout: Duration,
    started: Option<Instant>,
}

impl Patience {
    /// About as long as a fast disk takes to sync. Longer waits sleep, and leave the core free.
    const YIELD_FOR: Duration = Duration::from_micros(250);

    pub(crate) fn new(timeout: Duration) -> Self {
        Self { timeout, started: None }
    }

    /// Waits a little. Fails with `WouldBlock` once the timeout has passed.
    pub(crate) fn pause(&mut self) -> io::Result<()> {
        let waited = self.started.get_or_insert_with(Instant::now).elapsed();
        if waited >= self.timeout {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        if waited < Self::YIELD_FOR {
            thread::yield_now();
        } else {
            thread::sleep((waited / 4).min(Duration::from_millis(2)));
        }
        Ok(())
    }

    pub(crate) fn lock(
        mut self,
        file: &dyn File,
        range: ByteRange,
        sharing: Sharing,
    ) -> io::Result<()> {
        while !file.try_lock(range, sharing)? {
            self.pause()?;
        }
        Ok(())
    }
}
