//! Asking who holds a lock on Windows, where the only way is to take it for a moment.
//!
//! Such probes take turns at a gate, so that one is never mistaken for a holder. redb does the
//! same, but blocks at its gate for as long as a frozen process stands in it.

use std::io;
use std::time::Duration;

use super::patience::Patience;
use super::traits::{ByteRange, Sharing, byte};

/// One of the bytes that redb leaves to its backends.
const GATE: u64 = (1 << 62) + 897;
/// A probe takes microseconds, so whoever has held the gate for this long is frozen.
const GATE_TIMEOUT: Duration = Duration::from_millis(500);

/// Locks that can be tried, but not asked about.
pub(super) trait Probe {
    fn try_once(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool>;
    fn release(&self, range: ByteRange) -> io::Result<()>;

    fn acquire(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
        // A first failure may only mean that someone was probing.
        Ok(self.try_once(range, sharing)? || self.at_gate(|| self.try_once(range, sharing))?)
    }

    fn probe(&self, range: ByteRange) -> io::Result<bool> {
        self.at_gate(|| {
            let is_free = self.try_once(range, Sharing::Exclusive)?;
            if is_free { self.release(range).map(|()| false) } else { Ok(true) }
        })
    }

    fn at_gate(&self, work: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let mut patience = Patience::new(GATE_TIMEOUT);
        while !self.try_once(byte(GATE), Sharing::Exclusive)? {
            patience.pause()?;
        }
        let answer = work();
        self.release(byte(GATE)).and(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::simulated::Machine;
    use crate::disk::{Disk, File};

    impl Probe for Box<dyn File> {
        fn try_once(&self, range: ByteRange, sharing: Sharing) -> io::Result<bool> {
            self.try_lock(range, sharing)
        }

        fn release(&self, range: ByteRange) -> io::Result<()> {
            self.unlock(range)
        }
    }

    #[test]
    fn a_peer_that_is_frozen_in_mid_probe_gives_busy() {
        let disk = Machine::new(0).spawn();
        let [ours, theirs] = [(); 2].map(|()| disk.create("file").unwrap());
        assert!(!ours.probe(byte(7)).unwrap() && theirs.acquire(byte(7), Sharing::Shared).unwrap());
        assert!(
            ours.probe(byte(7)).unwrap() && !ours.acquire(byte(7), Sharing::Exclusive).unwrap()
        );

        assert!(theirs.try_once(byte(GATE), Sharing::Exclusive).unwrap());
        assert_eq!(ours.probe(byte(7)).unwrap_err().kind(), io::ErrorKind::WouldBlock);
        assert!(ours.acquire(byte(8), Sharing::Exclusive).unwrap());
    }
}
