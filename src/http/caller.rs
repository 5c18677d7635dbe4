//! Where a caller's keys are kept.

use crate::Fingerprint;

/// The name of the scope that holds `caller`'s keys, inside the layer's own. It is a hash, so that
/// no caller's id is stored.
pub fn caller_scope_name(caller: &str) -> String {
    let hash = Fingerprint::of_bytes(caller);
    let half = u128::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
    format!("{half:032x}")
}
