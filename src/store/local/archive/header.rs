//! Views of the archive's file with another header, for what redb has no call to do.
//!
//! The offsets are those of redb's documented file format, version 3.

use std::io;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use crate::disk::{File, Overlay};

const FLAGS: usize = 9;
/// "Recovery required" and "primary unflushed". A writer that dies leaves them set.
const OPEN_FLAGS: u8 = 2 | 8;
/// Two slots follow, for the latest commit and the one before.
const SLOTS: usize = 64;
const SLOT: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Header([u8; SLOTS + 2 * SLOT]);

impl Header {
    pub fn read(file: &dyn File) -> io::Result<Self> {
        let mut bytes = [0; _];
        file.read(0, &mut bytes).map(|()| Self(bytes))
    }

    /// Shows redb's own tables in place of ours.
    pub fn with_system_tables(mut self) -> Self {
        for slot in self.0[SLOTS..].as_chunks_mut::<SLOT>().0 {
            let (fields, checksum) = slot.split_at_mut(SLOT - 16);
            // A damaged slot stays as it is, for redb to refuse.
            if *checksum == XxHash3_128::oneshot(fields).to_le_bytes() {
                // Whether each tree has a root, and then the roots: ours first.
                fields[1] = fields[2];
                fields.copy_within(40..72, 8);
                checksum.copy_from_slice(&XxHash3_128::oneshot(fields).to_le_bytes());
            }
        }
        self
    }

    /// The file under this header, as if its last writer had closed it. A commit's pages are
    /// synced before a header names it, so readers need no repair.
    pub fn over(mut self, file: Arc<dyn File>) -> io::Result<Overlay> {
        self.0[FLAGS] &= !OPEN_FLAGS;
        let overlay = Overlay::new(file)?;
        overlay.write(0, &self.0).map(|()| overlay)
    }
}
