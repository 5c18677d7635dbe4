//! One handle's copy of the ledger: the unflushed segments over a snapshot of the archive.

mod census;
mod cursor;
mod found;
mod pending;
mod queues;
mod state;
mod totals;

pub use self::cursor::Cursor;
pub use self::found::Found;
pub use self::pending::Locator;
pub use self::queues::Candidates;
pub use self::state::{Replica, Standing};
pub use self::totals::totals;
