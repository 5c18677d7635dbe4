//! What the command line must do on every store. The parent module's `new_site` picks one.

mod bulk;
mod exports;
mod finding;
#[cfg(feature = "http")]
mod responses;
mod story;

use onceledger::{Scope, State};

use super::{new_site, site};
use crate::support::{ANY, granted};

/// Puts the keys `"0"`, `"1"` and so on in doubt.
fn doubt_all(scope: &Scope, keys: std::ops::Range<u32>) {
    let mut batch = scope.ledger().batch();
    for claim in scope.claim_many(keys.map(|key| (key.to_string(), ANY))) {
        batch.leave_in_doubt(granted(claim));
    }
    batch.commit().into_iter().for_each(Result::unwrap);
}

fn count(scope: &Scope, state: State) -> usize {
    scope.list().in_states([state]).count()
}

fn downstream_key(scope: &Scope, key: &str) -> String {
    scope.get(key).unwrap().unwrap().downstream_key()
}
