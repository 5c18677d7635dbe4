//! Work that is one transaction in your own database, exactly once, with no operator.
//!
//! The ledger cannot share a commit with another database. So the work's transaction also writes a
//! *receipt*, and the ledger is settled afterwards. A crash in between resolves itself: a receipt
//! means that the work is done, and none means that it is safe to run. A receipt also settles a key
//! that the ledger has lost, as after restoring a backup.
//!
//! ```
//! use std::sync::Arc;
//! use onceledger::receipt::Receipts;
//! use onceledger::{Fingerprint, Ledger, Outcome};
//! use redb::{ReadableTable, TableDefinition};
//!
//! const BALANCES: TableDefinition<&str, u64> = TableDefinition::new("balances");
//!
//! # let dir = tempfile::tempdir()?;
//! let database = Arc::new(redb::Database::create(dir.path().join("bank.redb"))?);
//! let deposits = Receipts::new(&Ledger::temporary()?.scope("deposits"), database);
//!
//! for _delivery in 0..2 {
//!     let ran = deposits.run("deposit-7", Fingerprint::of(&("ann", 450))?, |transaction, _ctx| {
//!         let mut balances = transaction.open_table(BALANCES)?;
//!         let balance = balances.get("ann")?.map_or(0, |old| old.value()) + 450;
//!         balances.insert("ann", balance)?;
//!         anyhow::Ok(Outcome::Done(balance))
//!     })?;
//!     assert_eq!(ran.value, 450);
//! }
//! # anyhow::Ok(())
//! ```
//!
//! [`Receipts`] works with redb as it is, with SQLite under the feature `rusqlite`, and with others
//! through [`Database`]. With the feature `sqlx`, `PgReceipts` does the same in async transactions
//! on PostgreSQL.

mod blocking;
mod database;
mod error;
mod prune;
mod record;
mod redb;
#[cfg(feature = "rusqlite")]
mod sqlite;
#[cfg(feature = "sqlx")]
mod sqlx;
mod table;
mod transact;

pub use self::blocking::Receipts;
pub use self::database::Database;
pub use self::error::{DatabaseError, Error};
#[cfg(feature = "rusqlite")]
pub use self::sqlite::Sqlite;
#[cfg(feature = "sqlx")]
pub use self::sqlx::PgReceipts;
pub use self::table::Ending;
