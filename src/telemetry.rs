//! What the ledger reports through the `metrics` facade. Without that feature, nothing.

use std::time::Duration;

/// Counts one event under a top-level scope. Nested scopes often name users, so they stay out.
#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn count(metric: &'static str, scope: &std::sync::Arc<str>, outcome: &'static str) {
    #[cfg(feature = "metrics")]
    metrics::counter!(metric, "scope" => scope.clone(), "outcome" => outcome).increment(1);
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn synced(took: Duration) {
    #[cfg(feature = "metrics")]
    metrics::histogram!("onceledger_sync_seconds").record(took);
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn add(metric: &'static str, amount: u64) {
    #[cfg(feature = "metrics")]
    metrics::counter!(metric).increment(amount);
}
