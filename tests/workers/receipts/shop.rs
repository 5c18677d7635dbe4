//! A business table that shows work done twice as two rows.

use std::path::Path;
use std::sync::Arc;

use onceledger::receipt::{Database, Ending, Receipts};
use onceledger::{Ctx, Ledger, ManualClock, Outcome};
use redb::{ReadableDatabase, ReadableTableMetadata, TableDefinition};

use crate::support::{ANY, Scratch};

pub type Placed = anyhow::Result<Outcome<u64, anyhow::Error>>;

pub trait Shop: Database {
    fn open(path: &Path) -> Self;

    /// Adds a row, and gives the number of rows.
    fn add_row(transaction: &Self::Transaction<'_>) -> u64;

    fn rows(&self) -> u64;

    fn place(transaction: &Self::Transaction<'_>) -> Placed {
        Ok(Outcome::Done(Self::add_row(transaction)))
    }

    fn receipts(&self) -> Vec<Vec<u8>> {
        let mut ids = Vec::new();
        let list = |transaction: &Self::Transaction<'_>| {
            ids = Self::receipt_ids(transaction, &[], u16::MAX).unwrap();
            Ending::RollBack
        };
        self.in_transaction(list).unwrap();
        ids
    }
}

const ORDERS: TableDefinition<u64, ()> = TableDefinition::new("orders");

impl Shop for redb::Database {
    fn open(path: &Path) -> Self {
        Self::create(path).unwrap()
    }

    fn add_row(transaction: &redb::WriteTransaction) -> u64 {
        let mut orders = transaction.open_table(ORDERS).unwrap();
        let row = orders.len().unwrap() + 1;
        orders.insert(row, ()).unwrap();
        row
    }

    fn rows(&self) -> u64 {
        self.begin_read().unwrap().open_table(ORDERS).map_or(0, |orders| orders.len().unwrap())
    }
}

#[cfg(feature = "rusqlite")]
impl Shop for onceledger::receipt::Sqlite {
    fn open(path: &Path) -> Self {
        let connection = rusqlite::Connection::open(path).unwrap();
        let schema = "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS orders (item UNIQUE)";
        connection.execute_batch(schema).unwrap();
        Self::new(connection).unwrap()
    }

    fn add_row(transaction: &rusqlite::Transaction<'_>) -> u64 {
        transaction.execute("INSERT INTO orders DEFAULT VALUES", ()).unwrap();
        transaction.last_insert_rowid().cast_unsigned()
    }

    fn rows(&self) -> u64 {
        let count = |row: &rusqlite::Row<'_>| row.get::<_, u32>(0);
        self.connection().query_row("SELECT count(*) FROM orders", (), count).unwrap().into()
    }
}

/// A shop and its ledger, whose clock stands still.
pub struct Till<S> {
    pub orders: Receipts<S>,
    pub clock: ManualClock,
    pub scratch: Scratch,
}

impl<S: Shop> Till<S> {
    pub fn new() -> Self {
        let (scratch, clock) = (Scratch::new(), ManualClock::new());
        let ledger = Ledger::builder().clock(clock.clone()).max_payload(100).open(scratch.ledger());
        let shop = Arc::new(S::open(&scratch.join("shop")));
        Self { orders: Receipts::new(&ledger.unwrap().scope("orders"), shop), clock, scratch }
    }

    #[track_caller]
    pub fn order(&self, key: &str) -> u64 {
        self.orders.run(key, ANY, |transaction, _| S::place(transaction)).unwrap().value
    }

    pub fn transact(&self, ctx: &Ctx) -> Outcome<u64, anyhow::Error> {
        self.orders.transact(ctx, |transaction| S::place(transaction)).unwrap()
    }

    pub fn rows(&self) -> u64 {
        self.orders.database().rows()
    }
}
