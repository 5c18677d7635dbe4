//! Space kept back for a full disk, where redb needs room even to delete.

use std::io;

use super::names::BALLAST;
use crate::disk::{Disk, File, Sharing, byte};

const LENT: u64 = 1 << 32;

/// The file holds nothing but zeros, so it is made again whenever it is short or missing.
pub fn fill(disk: &dyn Disk, segment_size: u64) -> io::Result<()> {
    let file = disk.create(BALLAST)?;
    if file.is_locked(byte(LENT))? {
        return Err(io::ErrorKind::StorageFull.into());
    }
    file.write_zeros(file.len()?, (4 * segment_size).min(1 << 20))
}

/// Frees the space for as long as the result is held. Otherwise refused callers, who keep trying
/// to grow the journal, would take it back first.
pub fn release(disk: &dyn Disk) -> io::Result<Box<dyn File>> {
    let file = disk.create(BALLAST)?;
    file.try_lock(byte(LENT), Sharing::Shared)?;
    file.set_len(0)?;
    Ok(file)
}
