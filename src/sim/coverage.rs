//! Counts of what a simulation did.

macro_rules! coverage {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// How much a run exercised, so that a simulation which does nothing cannot pass.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Coverage {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Coverage {
            /// The smallest of the counts.
            pub fn least(&self) -> u64 {
                u64::MAX$(.min(self.$name))*
            }
        }

        impl std::ops::AddAssign for Coverage {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

coverage! {
    /// Processes that were killed.
    kills,
    /// Times that the machine lost power.
    power_losses,
    /// Claims that were granted.
    grants,
    /// Grants for keys that had been expired by hand, and so have another downstream key.
    grants_after_expire,
    /// Doubts that a claim ran again.
    retries,
    /// Doubts that were too old for that.
    late_retries,
    /// Doubts that came with their failure.
    kept_failures,
    /// Results that were replayed.
    replays,
    /// Groups that several callers shared.
    mixed_groups,
    /// Listings of every key.
    listings,
    /// Keys that were swept.
    swept,
    /// Calls refused because the disk was full.
    refused_as_full,
    /// Calls that failed with the disk.
    io_errors,
    /// Calls that reported damage.
    damage_reports,
}
