//! How a directory's ledger time follows the machine's clocks, any of which can be wrong.
//!
//! Within one boot, ledger time is uptime, and steps of the wall clock change only the times that
//! are shown. Across boots only the wall clock can tell how much time has passed, so that *gap* is
//! on probation: new records are dated after it, but nothing expires by it until the wall clock
//! has stood by it for an hour. If the clock is put back meanwhile, the gap shrinks.

use bincode::{Decode, Encode};

use super::machine::Facts;
use super::time::{Millis, NEVER, Reading};

/// The start of 2027. A wall clock that shows an earlier date has not been set.
const RELEASE: Millis = 1_798_761_600_000;
const PROBATION: Millis = 3_600_000;
/// Two clocks are read one after the other, and drift. They agree if they are this close.
const SLACK: Millis = 1_000;

/// The part of a [`Timeline`] that is stored with every write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Anchor {
    pub boot_id: u64,
    pub uptime: Millis,
    /// The wall time that `proven` stands for. It is before [`RELEASE`] if that is unknown.
    pub wall: Millis,
    /// Ledger time, without any gap that is on probation.
    pub proven: Millis,
}

impl Anchor {
    pub(crate) fn words(self) -> [u64; 4] {
        [self.boot_id, self.uptime, self.wall, self.proven]
    }

    pub(crate) fn from_words([boot_id, uptime, wall, proven]: [u64; 4]) -> Self {
        Self { boot_id, uptime, wall, proven }
    }
}

/// What it proves when a reading has the same boot id as the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SameBoot {
    /// A handle has been open since, so it is the same boot of the same machine.
    Certainly,
    /// Nothing has been open, and the ledger may have moved to a clone of its machine.
    Probably,
    /// The system gives no boot id, so there may have been a reboot.
    Perhaps,
}

/// Ledger time as of one reading of the clocks.
///
/// Only its anchor is durable. Losing the rest starts a probation again, which is always safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timeline {
    anchor: Anchor,
    /// What the wall clock shows, right or wrong.
    wall: Millis,
    /// All the time that only the wall clock vouches for.
    gap: Millis,
    /// The part of the gap whose hour is running. Later gaps wait for their own.
    on_trial: Millis,
    trial_left: Millis,
    /// The ledger time of the last gap that could not be measured, or [`NEVER`].
    unknown_gap_at: Millis,
}

impl Timeline {
    pub(crate) const WORDS: usize = 9;

    /// For a ledger that starts with this reading.
    pub(crate) fn starting(reading: Reading) -> Self {
        let Reading { boot_id, uptime, wall } = reading;
        Self::from_anchor(Anchor { boot_id, uptime, wall, proven: wall })
    }

    pub(crate) fn from_anchor(anchor: Anchor) -> Self {
        Self { anchor, wall: anchor.wall, unknown_gap_at: NEVER, ..Self::default() }
    }

    /// The timeline of a copy, which goes on from its original's time.
    pub(crate) fn copied(reading: Reading, proven: Millis, gap: Millis) -> Self {
        let mut copy = Self::starting(reading);
        (copy.anchor.proven, copy.anchor.wall) = (proven, reading.wall.saturating_sub(gap));
        Self { gap, ..copy }.judge_gap()
    }

    pub(crate) fn words(self) -> [u64; Self::WORDS] {
        let [a, b, c, d] = self.anchor.words();
        [a, b, c, d, self.wall, self.gap, self.on_trial, self.trial_left, self.unknown_gap_at]
    }

    pub(crate) fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [anchor @ .., wall, gap, on_trial, trial_left, unknown_gap_at] = words;
        Self { anchor: Anchor::from_words(anchor), wall, gap, on_trial, trial_left, unknown_gap_at }
    }

    pub(crate) fn anchor(self) -> Anchor {
        self.anchor
    }

    /// The time by which keys expire and items fall due.
    pub(crate) fn proven(self) -> Millis {
        self.anchor.proven
    }

    pub(crate) fn gap(self) -> Millis {
        self.gap
    }

    pub(crate) fn facts<'a>(self) -> Facts<'a> {
        let now = add(self.proven(), self.gap);
        let lead = self.wall.checked_signed_diff(now).unwrap_or(i64::MIN);
        Facts {
            unproven: now.saturating_sub(self.proven()),
            unknown_gap_at: Some(self.unknown_gap_at).filter(|&at| at != NEVER),
            // A ledger and its copy would otherwise show one event at slightly different times.
            wall_lead: if lead.unsigned_abs() > SLACK { lead } else { 0 },
            ..Facts::at(now)
        }
    }

    /// The same timeline at a later uptime of its boot, as if nothing else had happened.
    pub(crate) fn at_uptime(self, uptime: Millis) -> Self {
        let mut later = self.after(uptime.saturating_sub(self.anchor.uptime));
        later.anchor.uptime = uptime;
        later
    }

    /// Whether the end of a probation is due to move the time on.
    pub(crate) fn is_trial_over(self) -> bool {
        self.on_trial > 0 && self.trial_left == 0 && self.is_credible(self.wall)
    }

    /// The timeline as of a later reading, from any boot of any machine.
    pub(crate) fn at(self, reading: Reading, same_boot: SameBoot) -> Self {
        // A new ledger has no anchor yet.
        if self.anchor == Anchor::default() {
            return Self::starting(reading);
        }
        let has_same_id = reading.boot_id == self.anchor.boot_id;
        let by_wall = reading.wall.saturating_sub(self.wall);
        let clocks_agree = |elapsed| {
            add(self.wall, elapsed).abs_diff(reading.wall) <= SLACK
                // Boots that never set their clock agree with each other, and prove nothing.
                && (has_same_id || reading.wall >= RELEASE)
        };
        let mut later = match (reading.uptime.checked_sub(self.anchor.uptime), same_boot) {
            (Some(elapsed), _) if clocks_agree(elapsed) => self.after(elapsed),
            (Some(elapsed), SameBoot::Certainly) if has_same_id => {
                self.after(elapsed).step_to(reading.wall)
            }
            (Some(elapsed), SameBoot::Probably) if has_same_id => {
                let mut later = self.after(elapsed.min(by_wall)).step_to(reading.wall);
                // What is not counted now must not join a later gap, and age keys written since.
                later.anchor.wall = later.anchor.wall.max(self.after(elapsed).anchor.wall);
                later
            }
            _ => self.leap_to(reading.wall),
        };
        (later.anchor.boot_id, later.anchor.uptime) = (reading.boot_id, reading.uptime);
        later.judge_gap()
    }

    /// For a timeline that was rebuilt from its anchor. A gap may have been lost with the rest, and
    /// a wrong wall clock cannot tell, so no later gap can be measured from here.
    pub(crate) fn after_loss(mut self) -> Self {
        if self.anchor.wall >= RELEASE && !self.is_credible(self.wall) {
            self.anchor.wall = 0;
        }
        self
    }

    /// Time has certainly passed.
    fn after(mut self, elapsed: Millis) -> Self {
        self.anchor.proven = add(self.anchor.proven, elapsed);
        if self.anchor.wall >= RELEASE {
            self.anchor.wall = add(self.anchor.wall, elapsed);
        }
        self.wall = add(self.wall, elapsed);
        self.trial_left = self.trial_left.saturating_sub(elapsed);
        self
    }

    /// The wall clock was set while no time passed. That can take a gap back, but never add one.
    fn step_to(mut self, wall: Millis) -> Self {
        self.wall = wall;
        if self.is_credible(wall) {
            self.gap = self.gap.min(wall.saturating_sub(self.anchor.wall));
            self.anchor.wall = wall.saturating_sub(self.gap);
        }
        self
    }

    /// Only the wall clock tells how much time has passed.
    fn leap_to(mut self, wall: Millis) -> Self {
        // It may have been off in either direction before, so take what lets less time pass.
        let before = self.anchor.wall.max(self.proven());
        if self.anchor.wall >= RELEASE && add(wall, SLACK) >= before {
            self.gap = wall.saturating_sub(before);
            let trial_ends = add(self.wall, self.trial_left);
            self.trial_left = trial_ends.saturating_sub(wall).min(PROBATION);
        } else {
            (self.gap, self.unknown_gap_at) = (0, self.proven());
        }
        // Keys will be written at an unknown time, so no later gap can be measured from here.
        self.anchor.wall = if self.is_credible(wall) { wall.saturating_sub(self.gap) } else { 0 };
        self.wall = wall;
        self
    }

    /// Proves the part of the gap that has stood its hour, and starts the hour of the rest.
    fn judge_gap(mut self) -> Self {
        self.on_trial = self.on_trial.min(self.gap);
        if self.is_trial_over() {
            self.anchor.proven = add(self.anchor.proven, self.on_trial);
            self.anchor.wall = add(self.anchor.wall, self.on_trial);
            self.gap -= std::mem::take(&mut self.on_trial);
        }
        if self.on_trial == 0 {
            (self.on_trial, self.trial_left) = (self.gap, if self.gap > 0 { PROBATION } else { 0 });
        }
        self
    }

    fn is_credible(self, wall: Millis) -> bool {
        wall >= RELEASE && add(wall, SLACK) >= self.proven()
    }
}

/// No time that has come is [`NEVER`].
fn add(time: Millis, span: Millis) -> Millis {
    time.saturating_add(span).min(NEVER - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 24 * PROBATION;
    const START: Millis = RELEASE + 100 * DAY;

    /// A ledger of a system with no boot id, read by one short-lived process after another.
    fn without_boot_id(readings: &[(Millis, Millis)]) -> Timeline {
        readings.iter().fold(Timeline::default(), |timeline, &(uptime, wall)| {
            timeline.at(Reading { boot_id: 0, uptime, wall: START + wall }, SameBoot::Perhaps)
        })
    }

    #[test]
    fn without_a_boot_id_time_that_both_clocks_show_counts_at_once() {
        assert_eq!(without_boot_id(&[(5, 0), (5 + DAY, DAY + 9)]).proven(), START + DAY);
    }

    #[test]
    fn without_a_boot_id_a_reboot_is_a_gap_whatever_the_uptime() {
        for uptime in [0, 2 * DAY] {
            let mut readings = vec![(DAY, 0), (uptime, 8 * DAY)];
            assert_eq!(without_boot_id(&readings).proven(), START);
            readings.push((uptime + PROBATION, 8 * DAY + PROBATION));
            assert_eq!(without_boot_id(&readings).proven(), START + 8 * DAY + PROBATION);
        }
    }

    #[test]
    fn time_that_a_set_back_clock_hid_is_not_counted_against_later_keys() {
        let reading = |boot_id, uptime, wall| Reading { boot_id, uptime, wall };
        // To a date that cannot be right, and to one that could be.
        for wrong in [0, START - DAY, START + DAY] {
            let written = Timeline::starting(reading(1, 0, START))
                .at(reading(1, 5 * DAY, wrong), SameBoot::Probably);
            let a_day_later = written.at(reading(2, 0, START + 6 * DAY), SameBoot::Probably);
            assert_eq!(a_day_later.facts().now, written.facts().now + DAY);
        }
    }

    #[test]
    fn the_jitter_of_the_wall_clock_does_not_wear_a_gap_away() {
        let jittery = (0..10_000).map(|tick| (tick, 8 * DAY + tick + tick % 2));
        let readings: Vec<_> = [(DAY, 0)].into_iter().chain(jittery).collect();
        assert_eq!(without_boot_id(&readings).gap(), 8 * DAY);
    }

    /// A damaged page that passes its checksum, or a test's clock, can hold anything.
    #[test]
    fn no_values_overflow() {
        let mut rng = fastrand::Rng::with_seed(14);
        let mut value = || [0, 1, RELEASE, START, NEVER - 1, NEVER][rng.usize(..6)];
        for same_boot in [SameBoot::Certainly, SameBoot::Probably, SameBoot::Perhaps].repeat(9_000)
        {
            let timeline = Timeline::from_words(std::array::from_fn(|_| value()));
            let reading = Reading { boot_id: value(), uptime: value(), wall: value() };
            assert!(timeline.at(reading, same_boot).facts().now < NEVER);
        }
    }
}
