//! Where time comes from: the system's clocks, or one that a test moves by hand.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::disk::os;
use crate::error::Result;
use crate::proto::{Anchor, Millis, Reading, millis, millis_since_epoch};

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    System { boot_id: u64 },
    Manual(ManualClock),
}

impl Clock {
    pub(crate) fn system() -> Result<Self> {
        let boot_id = xxhash_rust::xxh3::xxh3_64(&os::boot_id()?);
        Ok(Self::System { boot_id })
    }

    /// Ledger time, from an anchor of this boot.
    pub(crate) fn now(&self, anchor: Anchor) -> Millis {
        let reading = match self {
            // The wall clock has no say within a boot, and reading it takes time.
            Self::System { .. } => Reading { uptime: os::uptime_millis(), ..anchor.reading },
            Self::Manual(_) => self.read(),
        };
        anchor.at(reading).now
    }

    pub(crate) fn read(&self) -> Reading {
        match self {
            Self::System { boot_id } => Reading {
                boot_id: *boot_id,
                uptime: os::uptime_millis(),
                wall: millis_since_epoch(SystemTime::now()),
            },
            Self::Manual(clock) => *clock.0.lock(),
        }
    }
}

/// A clock that moves only when told to, for tests of retention and deadlines.
///
/// Clones share one time. Waits and timeouts still take real time.
///
/// ```
/// use std::time::Duration;
/// use onceledger::{Fingerprint, Ledger, ManualClock, Outcome};
///
/// let clock = ManualClock::new();
/// let ledger = Ledger::builder().clock(clock.clone()).temporary()?;
/// let emails = ledger.scope("emails");
/// emails.run("welcome-7", Fingerprint::NONE, |_| anyhow::Ok(Outcome::Done(())))?;
///
/// clock.advance(Duration::from_hours(7 * 24));
/// assert!(emails.get("welcome-7")?.is_none());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Reading>>);

impl ManualClock {
    /// A clock that stands at the present time.
    pub fn new() -> Self {
        Self::starting_at(SystemTime::now())
    }

    /// A clock that stands at `wall`.
    pub fn starting_at(wall: SystemTime) -> Self {
        let wall = millis_since_epoch(wall);
        Self(Arc::new(Mutex::new(Reading {
            // Clocks that start at different times must look like different boots.
            boot_id: wall.rotate_left(20),
            uptime: 0,
            wall,
        })))
    }

    /// Lets time pass, as it does while a machine works or sleeps.
    pub fn advance(&self, by: Duration) {
        let mut reading = self.0.lock();
        reading.uptime = reading.uptime.saturating_add(millis(by));
        reading.wall = reading.wall.saturating_add(millis(by));
    }

    /// What the wall clock shows.
    pub fn wall(&self) -> SystemTime {
        crate::proto::system_time(self.0.lock().wall)
    }

    /// Steps the wall clock while no time passes, as an administrator or NTP might.
    pub fn set_wall(&self, wall: SystemTime) {
        self.0.lock().wall = millis_since_epoch(wall);
    }

    /// Starts a new boot, after which only the wall clock tells how much time has passed.
    pub fn reboot(&self) {
        let mut reading = self.0.lock();
        reading.boot_id = reading.boot_id.wrapping_add(1);
        reading.uptime = 0;
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}
