//! Receipts in SQLite, which runs one write transaction at a time.

use std::ops::DerefMut;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use super::database::Database;
use super::error::DatabaseError;
use super::table::Ending;

const SET_UP: &str = "
    PRAGMA synchronous = EXTRA;
    PRAGMA fullfsync = ON;
    CREATE TABLE IF NOT EXISTS main.onceledger_receipts (
        id BLOB PRIMARY KEY NOT NULL,
        receipt BLOB NOT NULL
    ) WITHOUT ROWID;
";

/// A SQLite connection that holds receipts, in the table `onceledger_receipts`.
///
/// ```
/// use std::sync::Arc;
/// use onceledger::receipt::{Receipts, Sqlite};
/// use onceledger::{Fingerprint, Ledger, Outcome};
///
/// # let dir = tempfile::tempdir()?;
/// let shop = Sqlite::new(rusqlite::Connection::open(dir.path().join("shop.db"))?)?;
/// shop.connection().execute("CREATE TABLE orders (item TEXT)", ())?;
///
/// let orders = Receipts::new(&Ledger::temporary()?.scope("orders"), Arc::new(shop));
/// let ran = orders.run("order-7", Fingerprint::of("tea")?, |transaction, _ctx| {
///     transaction.execute("INSERT INTO orders VALUES (?1)", ["tea"])?;
///     anyhow::Ok(Outcome::Done(transaction.last_insert_rowid()))
/// })?;
/// assert_eq!(ran.value, 1);
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
pub struct Sqlite(Mutex<Connection>);

impl Sqlite {
    /// Makes the table if there is none, and has the connection sync every commit. With less, a
    /// power cut could undo work that the ledger calls completed.
    ///
    /// # Errors
    ///
    /// SQLite's.
    pub fn new(connection: Connection) -> rusqlite::Result<Self> {
        connection.execute_batch(SET_UP)?;
        Ok(Self(Mutex::new(connection)))
    }

    /// The connection, for your other queries. Receipts wait until it is dropped, so do not ask
    /// for it inside the work, nor keep it while you claim.
    pub fn connection(&self) -> impl DerefMut<Target = Connection> + '_ {
        self.0.lock()
    }
}

impl Database for Sqlite {
    type Transaction<'a> = Transaction<'a>;

    fn in_transaction(
        &self,
        body: impl FnOnce(&Transaction<'_>) -> Ending,
    ) -> Result<(), DatabaseError> {
        let mut connection = self.0.lock();
        // A deferred transaction would read without the write lock.
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        Ok(match body(&transaction) {
            Ending::Commit => transaction.commit(),
            // It rolls back, unless SQLite has done so already.
            Ending::RollBack => transaction.finish(),
        }?)
    }

    fn lock_receipt(
        transaction: &Transaction<'_>,
        id: &[u8],
    ) -> Result<Option<Vec<u8>>, DatabaseError> {
        let select = "SELECT receipt FROM main.onceledger_receipts WHERE id = ?1";
        Ok(transaction.query_row(select, [id], |row| row.get(0)).optional()?)
    }

    fn insert_receipt(
        transaction: &Transaction<'_>,
        id: &[u8],
        receipt: &[u8],
    ) -> Result<(), DatabaseError> {
        // Some errors roll the whole transaction back. If the work ignored one, the receipt would
        // commit by itself, without the work.
        if transaction.is_autocommit() {
            return Err("the transaction ended before its receipt was written".into());
        }
        transaction
            .execute("INSERT INTO main.onceledger_receipts VALUES (?1, ?2)", [id, receipt])?;
        Ok(())
    }

    fn remove_receipt(transaction: &Transaction<'_>, id: &[u8]) -> Result<(), DatabaseError> {
        transaction.execute("DELETE FROM main.onceledger_receipts WHERE id = ?1", [id])?;
        Ok(())
    }

    fn receipt_ids(
        transaction: &Transaction<'_>,
        after: &[u8],
        limit: u16,
    ) -> Result<Vec<Vec<u8>>, DatabaseError> {
        let select = "SELECT id FROM main.onceledger_receipts WHERE id > ?1 ORDER BY id LIMIT ?2";
        let mut select = transaction.prepare(select)?;
        Ok(select.query_map((after, limit), |row| row.get(0))?.collect::<Result<_, _>>()?)
    }
}
