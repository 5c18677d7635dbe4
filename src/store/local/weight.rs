//! What a record counts for against the size cap.

/// The most that a settled record of this size takes in redb, with its index entry.
pub fn weight(size: usize) -> u64 {
    let size = size as u64 + 32;
    size + size / 7
}

/// An unsettled record is also filed in a few lists.
pub fn unsettled_weight(size: usize) -> u64 {
    weight(size) + 192
}
