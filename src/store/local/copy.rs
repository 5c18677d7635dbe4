//! Copies a whole ledger out as of one moment, and into a new directory.

use std::sync::Arc;

use super::journal::{Change, Kind, Replaces};
use super::pending::Summary;
use super::replica::Replica;
use super::scan::Cursor;
use super::session::Session;
use super::{Config, LocalStore, create};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::proto::{Anchor, Record};
use crate::store::{Counters, Export, Filter};

impl LocalStore {
    pub(super) fn freeze(&self) -> Result<Export<'_>> {
        // The shared index forgets what later sweeps delete, so the copy has its own.
        let (replica, now) = self
            .read(|replica, now| Ok((Replica { index: Arc::default(), ..replica.clone() }, now)))?;
        let mut cursor = Cursor::new(&replica, &Filter::default());
        Ok(Export {
            now,
            next_token: replica.current.next_stamp,
            counters: self.totals_of(&replica, now)?.scopes,
            records: Box::new(std::iter::from_fn(move || {
                (!cursor.is_done()).then(|| cursor.page(self, &replica))
            })),
        })
    }
}

/// Makes a ledger from an export, and gives its number of keys. Until it is whole, it has no
/// identity and does not open.
pub(crate) fn import(disk: Arc<dyn Disk>, config: Config, export: Export<'_>) -> Result<u64> {
    let (file, identity) = create::create_unpublished(&disk, &config)?;
    let store = LocalStore::attach(disk, config, file, identity)?;
    let write = |fill: &mut dyn FnMut(&mut Session<'_>) -> Result<()>| {
        let mut writer = store.writer.lock();
        let mut session = store.session(&mut writer)?;
        session.rotate_if_full()?;
        fill(&mut session)?;
        session.finish()?;
        drop(writer);
        store.flush_sealed()
    };

    write(&mut |session| {
        session.time = Anchor { now: export.now, ..session.time };
        session.replica.current.next_stamp = export.next_token.max(1);
        // A change carries the stamp into the journal, even if there are no keys.
        session.push_tally(b"", Counters::default())?;
        export.counters.0.iter().try_for_each(|(scope, counters)| {
            // Keys are counted as they are stored.
            session.push_tally(scope, Counters { completed: 0, refused: 0, ..*counters })
        })
    })?;
    let mut keys = 0;
    for page in export.records {
        let page = page?;
        write(&mut |session| {
            for body in &page {
                let record = Record::decode(body)?;
                if record.expires() > export.now {
                    session.insert(&record, body)?;
                    keys += u64::from(!record.name.is_mark());
                }
            }
            Ok(())
        })?;
    }
    store.flush_all()?;
    store.vouch()?;
    identity.publish(store.head.file())?;
    Ok(keys)
}

impl Session<'_> {
    fn insert(&mut self, record: &Record<'_>, body: &[u8]) -> Result<()> {
        let hash = self.store.hash(record.name);
        let summary = Summary::of(record, hash, body.len(), self.store.journal.seed);
        let change = Change {
            kind: if summary.is_some() { Kind::Unsettled } else { Kind::Settled },
            hash,
            stamp: self.replica.current.next_stamp,
            replaces: Replaces::Nothing,
            body,
        };
        let reserve = summary.map_or(0, |summary| summary.reserve as usize);
        if !self.make_spare_room(change.size() + reserve)? {
            return Err(Error::Full);
        }
        self.push(&change, summary, record.expires())
    }
}
