//! Counts of what a simulation did.

/// How much a run exercised, so that a simulation which does nothing cannot pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    /// Processes that were killed.
    pub kills: u64,
    /// Times that the machine lost power.
    pub power_losses: u64,
    /// Claims that were granted.
    pub grants: u64,
    /// Results that were replayed.
    pub replays: u64,
    /// Keys that were swept.
    pub swept: u64,
    /// Calls refused because the disk was full.
    pub refused_as_full: u64,
    /// Calls that failed with the disk.
    pub io_errors: u64,
    /// Calls that reported damage.
    pub damage_reports: u64,
}

impl std::ops::AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.kills += other.kills;
        self.power_losses += other.power_losses;
        self.grants += other.grants;
        self.replays += other.replays;
        self.swept += other.swept;
        self.refused_as_full += other.refused_as_full;
        self.io_errors += other.io_errors;
        self.damage_reports += other.damage_reports;
    }
}
