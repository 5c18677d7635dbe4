//! The files under a ledger. The journal and redb both reach the disk through these traits only.

mod bell;
mod filesystem;
pub(crate) mod os;
mod overlay;
mod patience;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
#[cfg(any(windows, test))]
mod probing;
mod read_only;
mod real;
#[cfg(any(test, fuzzing))]
pub(crate) mod simulated;
mod traits;

pub(crate) use bell::Bell;
pub(crate) use overlay::Overlay;
pub(crate) use patience::Patience;
pub(crate) use read_only::ReadOnly;
pub(crate) use real::{Access, Directory};
pub(crate) use traits::{ByteRange, Disk, File, Sharing, Whereabouts, byte};
