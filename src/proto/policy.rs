//! The rules that a scope's operations carry to the state machine.

use super::time::{Millis, NEVER};

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub retention: Millis,
    /// How long a hold lasts without renewal.
    pub deadline: Millis,
    /// Work in doubt runs again while it has had fewer attempts than this.
    pub retry_cap: Option<u32>,
    /// It runs again only for this long after its first doubt.
    pub retry_window: Option<Millis>,
    /// How long a doubt stands before its key becomes absent.
    pub forget_after: Millis,
    /// A queued item that is released after this many attempts is set aside.
    pub delivery_cap: u32,
    pub first_delay: Millis,
    pub longest_delay: Millis,
    /// The lane that an accepted item joins.
    pub lane: Option<String>,
    /// Goes into the history of every key that the operation changes.
    pub note: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            retention: 7 * 24 * 3_600_000,
            deadline: NEVER,
            retry_cap: None,
            retry_window: None,
            forget_after: NEVER,
            delivery_cap: 25,
            first_delay: 1_000,
            longest_delay: 3_600_000,
            lane: None,
            note: String::new(),
        }
    }
}

impl Policy {
    /// An hour by default, which is well within the time that gateways remember a key.
    pub(crate) fn retry_window(&self) -> Millis {
        self.retry_window.unwrap_or(3_600_000)
    }

    /// How long a queued item waits after its `attempt`th release.
    pub(crate) fn delay_after(&self, attempt: u32) -> Millis {
        let factor = 2u64.saturating_pow(attempt.saturating_sub(1));
        self.first_delay.saturating_mul(factor).min(self.longest_delay)
    }
}
