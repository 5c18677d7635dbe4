//! What a record counts for against the size cap.

/// Roughly what a record of this size takes in redb, which gives large rows a power of two.
pub fn weight(size: usize) -> u64 {
    let size = size as u64 + 48;
    if size > 1024 { size.next_power_of_two() } else { size + size / 4 }
}
