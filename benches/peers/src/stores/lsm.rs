//! RocksDB and fjall. Neither has a cheap conditional write, so keys are locked in stripes.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::{CACHE, Peer, Row, Table};

struct Stripes(Vec<Mutex<()>>, RandomState);

impl Stripes {
    fn new() -> Arc<Self> {
        Arc::new(Self((0..1 << 16).map(|_| Mutex::new(())).collect(), RandomState::new()))
    }

    fn lock(&self, rows: &[Row]) -> Vec<MutexGuard<'_, ()>> {
        let mut stripes: Vec<_> =
            rows.iter().map(|(key, _)| self.1.hash_one(key) as usize % self.0.len()).collect();
        stripes.sort_unstable();
        stripes.dedup();
        stripes.into_iter().map(|stripe| self.0[stripe].lock()).collect()
    }
}

struct Rocks(Arc<rocksdb::DB>, Arc<Stripes>);

pub(super) fn rocks(path: &Path, callers: u64, warms_up: bool) -> Peer {
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.optimize_for_point_lookup((CACHE >> 20) as u64);
    options.set_compression_type(rocksdb::DBCompressionType::None);
    options.set_recycle_log_file_num(4);
    // With more threads than cores, spinning and parallel inserts only cost time.
    options.set_enable_write_thread_adaptive_yield(callers <= 1);
    options.set_allow_concurrent_memtable_write(callers <= 1);
    let (database, stripes) =
        (Arc::new(rocksdb::DB::open(&options, path).unwrap()), Stripes::new());
    if warms_up {
        // Logs are only recycled once some have been filled, and until then each sync grows a file.
        (0..3 * 70).for_each(|_| database.put("warm-up", vec![0; 1 << 20]).unwrap());
        database.flush().unwrap();
    }
    Peer::new(move || Rocks(database.clone(), stripes.clone()))
}

impl Table for Rocks {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let _locked = self.1.lock(new);
        assert!(new.iter().all(|(key, _)| self.0.get_pinned(key).unwrap().is_none()));
        let (mut batch, mut options) =
            (rocksdb::WriteBatch::default(), rocksdb::WriteOptions::default());
        done.iter().chain(new).for_each(|(key, row)| batch.put(key, row));
        options.set_sync(true);
        self.0.write_opt(batch, &options).unwrap();
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        check(&self.0.get_pinned(key).unwrap().unwrap());
    }
}

struct Fjall(fjall::Database, fjall::Keyspace, Arc<Stripes>);

pub(super) fn fjall(path: &Path) -> Peer {
    let builder = fjall::Database::builder(path).cache_size(CACHE as u64);
    let database = builder.journal_compression(fjall::CompressionType::None).open().unwrap();
    let (keyspace, stripes) =
        (database.keyspace("keys", fjall::KeyspaceCreateOptions::default).unwrap(), Stripes::new());
    Peer::new(move || Fjall(database.clone(), keyspace.clone(), stripes.clone()))
}

impl Table for Fjall {
    fn write(&mut self, done: &[Row], new: &[Row]) {
        let _locked = self.2.lock(new);
        assert!(new.iter().all(|(key, _)| !self.1.contains_key(key).unwrap()));
        let mut batch = self.0.batch().durability(Some(fjall::PersistMode::SyncData));
        done.iter().chain(new).for_each(|(key, row)| batch.insert(&self.1, &key[..], &row[..]));
        batch.commit().unwrap();
    }

    fn read(&mut self, key: &[u8], check: &mut dyn FnMut(&[u8])) {
        check(&self.1.get(key).unwrap().unwrap());
    }
}
