//! Work on a ledger as a whole: making, migrating, listing, copying, verifying and salvaging it.

mod copy;
mod create;
mod migrate;
mod salvage;
mod scan;
mod verify;

pub use self::copy::{export, import};
pub use self::create::open_files;
pub use self::salvage::salvage;
pub use self::scan::Scan;
pub use self::verify::verify;
