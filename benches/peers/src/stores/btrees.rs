//! SQLite, LMDB and plain redb: one transaction for each commit.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use heed::types::Bytes;
use parking_lot::Mutex;
use redb::ReadableDatabase;
use redb::ReadableTable;

use super::{CACHE, Peer, Row, Table};

/// The lock queues this process's writers, which SQLite would leave to sleep and retry.
struct Sqlite(rusqlite::Connection, Arc<Mutex<()>>);

pub(super) fn sqlite(path: &Path) -> Peer {
    let (path, writers) = (path.join("keys.sqlite"), Arc::new(Mutex::new(())));
    Peer::new(move || {
        let connection = rusqlite::Connection::open(&path).unwrap();
        connection.busy_timeout(Duration::from_secs(60)).unwrap();
        let setup = format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -{};
             CREATE TABLE IF NOT EXISTS keys (key BLOB PRIMARY KEY, row BLOB NOT NULL) WITHOUT ROWID",
            CACHE >> 10
        );
        connection.execute_batch(&setup).unwrap();
        Sqlite(connection, writers.clone())
    })
}

impl Table for Sqlite {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let _turn = self.1.lock();
        let transaction =
            self.0.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate).unwrap();
        for (sql, rows) in [
            ("UPDATE keys SET row = ?2 WHERE key = ?1", done),
            ("INSERT OR IGNORE INTO keys VALUES (?1, ?2)", new),
        ] {
            let mut statement = transaction.prepare_cached(sql).unwrap();
            assert!(rows.iter().all(|(key, row)| statement.execute((key, row)).unwrap() == 1));
        }
        transaction.commit().unwrap();
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        let mut statement = self.0.prepare_cached("SELECT row FROM keys WHERE key = ?1").unwrap();
        statement
            .query_row([key], |row| row.get_ref(0).map(|row| check(row.as_blob().unwrap())))
            .unwrap();
    }
}

struct Lmdb(heed::Env, heed::Database<'static, Bytes, Bytes>);

pub(super) fn lmdb(path: &Path) -> Peer {
    // SAFETY: nothing but LMDB touches these files.
    let environment =
        unsafe { heed::EnvOpenOptions::new().map_size(64 << 30).max_readers(1024).open(path) }
            .unwrap();
    let created = environment.create_databases_and_commit(
        environment.write_txn().unwrap(),
        |opener, transaction| {
            opener.create_database(transaction, None).map(heed::CommitOrAbort::<_, ()>::Commit)
        },
    );
    let table = created.unwrap().unwrap_commit();
    Peer::new(move || Lmdb(environment.clone(), table))
}

impl Table for Lmdb {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let mut transaction = self.0.write_txn().unwrap();
        done.iter().for_each(|(key, row)| self.1.put(&mut transaction, key, row).unwrap());
        assert!(
            new.iter().all(|(key, row)| self
                .1
                .get_or_put(&mut transaction, key, row)
                .unwrap()
                .is_none())
        );
        transaction.commit().unwrap();
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        check(self.1.get(&self.0.read_txn().unwrap(), key).unwrap().unwrap());
    }
}

const KEYS: redb::TableDefinition<&[u8], &[u8]> = redb::TableDefinition::new("keys");

struct Redb(Arc<redb::Database>);

pub(super) fn redb(path: &Path, is_shared: bool) -> Peer {
    let mode = if is_shared {
        redb::ConcurrencyMode::MultiWriter
    } else {
        redb::ConcurrencyMode::ExclusiveWriter
    };
    let database = redb::Database::builder()
        .set_concurrency_mode(mode)
        .set_cache_size(CACHE)
        .create(path.join("keys.redb"));
    let database = Arc::new(database.unwrap());
    Peer::new(move || Redb(database.clone()))
}

impl Table for Redb {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let transaction = self.0.begin_write().unwrap();
        let mut table = transaction.open_table(KEYS).unwrap();
        done.iter().for_each(|(key, row)| drop(table.insert(&key[..], &row[..]).unwrap()));
        assert!(new.iter().all(|(key, row)| table.insert(&key[..], &row[..]).unwrap().is_none()));
        drop(table);
        transaction.commit().unwrap();
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        check(
            self.0
                .begin_read()
                .unwrap()
                .open_table(KEYS)
                .unwrap()
                .get(key)
                .unwrap()
                .unwrap()
                .value(),
        );
    }
}
