//! Where time comes from: the system's clocks, or one that a test moves by hand.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use crate::disk::os;
use crate::proto::{Reading, SameBoot, Timeline, millis, millis_since_epoch};

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    System { boot_id: u64, has_boot_id: bool },
    Manual(ManualClock),
}

impl Clock {
    /// A sandbox may hide the boot id. Ledger time then leans on the wall clock, with probation.
    pub(crate) fn system() -> Self {
        let id = os::boot_id().ok();
        let has_boot_id = id.is_some();
        let boot_id = XxHash3_64::oneshot(&[id.unwrap_or_default(), os::uptime_offset()].concat());
        Self::System { boot_id, has_boot_id }
    }

    /// Brings a timeline up to now. `is_watched` says that a handle has been open since its time.
    pub(crate) fn advance(&self, timeline: Timeline, is_watched: bool) -> Timeline {
        let same_boot = match self {
            _ if is_watched => SameBoot::Certainly,
            Self::System { has_boot_id: false, .. } => SameBoot::Perhaps,
            _ => SameBoot::Probably,
        };
        timeline.at(self.read(), same_boot)
    }

    /// A timeline that this handle has advanced, as of now. `None` if more has happened than the
    /// passing of time, which all handles must then hear of.
    pub(crate) fn extrapolate(&self, timeline: Timeline) -> Option<Timeline> {
        let reading = self.read();
        Some(timeline.at_uptime(reading.uptime))
            .filter(|later| *later == timeline.at(reading, SameBoot::Certainly))
    }

    /// The same for replays, which cannot afford to read the wall clock. It has no say in what has
    /// expired, so the cost is that they hear of its steps late.
    pub(crate) fn extrapolate_by_uptime(&self, timeline: Timeline) -> Option<Timeline> {
        match self {
            Self::System { .. } => {
                Some(timeline.at_uptime(os::uptime_millis())).filter(|later| !later.is_trial_over())
            }
            Self::Manual(_) => self.extrapolate(timeline),
        }
    }

    pub(crate) fn read(&self) -> Reading {
        match self {
            Self::System { boot_id, .. } => Reading {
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
            boot_id: wall.rotate_left(20).max(1),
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
    /// That time expires nothing until the clock has advanced by an hour.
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
