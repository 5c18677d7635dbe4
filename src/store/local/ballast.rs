//! Space kept back for a full disk, where redb needs room even to delete.

use std::io;

use crate::disk::Disk;

pub(super) const FILE: &str = "ballast";

/// The file holds nothing but zeros, so it is made again whenever it is short or missing.
pub(super) fn fill(disk: &dyn Disk, segment_size: u64) -> io::Result<()> {
    let file = disk.create(FILE)?;
    file.write_zeros(file.len()?, (4 * segment_size).min(1 << 20))
}

pub(super) fn release(disk: &dyn Disk) -> io::Result<()> {
    disk.create(FILE)?.set_len(0)
}
