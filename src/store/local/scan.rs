//! Listing, a page at a time, with nothing held between pages.
//!
//! Records move while they are listed: from unsettled to settled, and from the journal to the
//! archive. So keys that are unsettled at the start are followed by hash, and of the others only
//! records older than the start are listed, in the order that the archive keeps them.

use std::sync::Arc;

use super::LocalStore;
use super::archive::{self, Place};
use super::journal::Kind;
use super::pending::Locator;
use super::replica::Replica;
use crate::error::Result;
use crate::proto::{Entry, Record, State, observe};
use crate::store::{Filter, Pages};

const PAGE_RECORDS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

pub(super) struct Cursor {
    start: u64,
    /// Newest first, so that popping gives the oldest.
    unsettled: Vec<Locator>,
    /// The settled records of a class that were still in the journal when its rows ran out.
    recent: Vec<Locator>,
    /// The next row to read; `None` after the last class.
    row: Option<Place>,
}

impl Cursor {
    pub(super) fn new(replica: &Replica, filter: &Filter) -> Self {
        let mut unsettled = replica.pending.candidates(|state| filter.wants(state));
        unsettled.sort_unstable();
        unsettled.dedup_by_key(|&mut (hash, _)| hash);
        unsettled.sort_unstable_by_key(|&(_, stamp)| std::cmp::Reverse(stamp));
        let wants_settled = filter.wants(State::Completed) || filter.wants(State::Refused);
        Self {
            start: replica.current.next_stamp,
            unsettled,
            recent: Vec::new(),
            row: wants_settled.then(|| Place::new(0, 0)),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.unsettled.is_empty() && self.recent.is_empty() && self.row.is_none()
    }

    pub(super) fn page(&mut self, store: &LocalStore, replica: &Replica) -> Result<Vec<Vec<u8>>> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for _ in 0..PAGE_RECORDS {
            let listed = page.len();
            if let Some((hash, _)) = self.unsettled.pop() {
                let found = replica.find_all(hash, self.start)?.into_iter();
                let found = found
                    .filter(|found| found.kind == Kind::Unsettled || found.stamp >= self.start);
                page.extend(found.map(|found| found.bytes().to_vec()));
            } else if let Some((hash, stamp)) = self.recent.pop() {
                let found =
                    replica.find_all(hash, stamp)?.into_iter().find(|found| found.stamp == stamp);
                page.extend(found.map(|found| found.bytes().to_vec()));
            } else if let Some(place) = self.row {
                page.extend(self.next_row(store, replica, place)?);
            }
            bytes += page[listed..].iter().map(Vec::len).sum::<usize>();
            if bytes >= PAGE_BYTES || self.is_done() {
                break;
            }
        }
        Ok(page)
    }

    fn next_row(
        &mut self,
        store: &LocalStore,
        replica: &Replica,
        place: Place,
    ) -> Result<Option<Vec<u8>>> {
        let (class, live) = (place.class(), replica.catalog.live(place.class()));
        let sequence = place.sequence().max(live.start);
        if sequence < live.end {
            self.row = Some(Place::new(class, sequence + 1));
            let Some((stamp, bytes)) = replica.snapshot()?.settled(Place::new(class, sequence))?
            else {
                return Ok(None);
            };
            let name = Record::decode_brief(&bytes)?.name;
            let is_latest = replica.find_recent(store.hash(name), name).is_none();
            if stamp < self.start {
                return Ok(is_latest.then(|| bytes.to_vec()));
            }
        }

        // Stamps grow along a class, so its rows are done. What is not yet flushed comes next.
        let mut next_class = replica.catalog.next_class(class);
        for change in replica.segments().flat_map(super::journal::Segment::net_changes) {
            if change.kind == Kind::Settled && change.stamp < self.start {
                match archive::class_of(Record::decode_brief(change.body)?.retention) {
                    same if same == class => self.recent.push((change.hash, change.stamp)),
                    later if later > class => {
                        next_class = Some(next_class.map_or(later, |next| next.min(later)));
                    }
                    _ => {}
                }
            }
        }
        self.recent.sort_unstable_by_key(|&(_, stamp)| std::cmp::Reverse(stamp));
        self.row = next_class.map(|class| Place::new(class, 0));
        Ok(None)
    }
}

impl LocalStore {
    pub(super) fn entries(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        let mut cursor: Option<Cursor> = None;
        let next_page = move || {
            if cursor.as_ref().is_some_and(Cursor::is_done) {
                return None;
            }
            Some(self.read(|replica, now| {
                let cursor = cursor.get_or_insert_with(|| Cursor::new(replica, &filter));
                let mut entries = Vec::new();
                for bytes in cursor.page(&self, replica)? {
                    let record = Record::decode(&bytes)?;
                    if record.name.scope().starts_with(filter.scope.as_bytes()) {
                        let facts = self.facts(Some(&record), now)?;
                        let mut record = Some(record);
                        observe(&mut record, &facts);
                        let record = record.filter(|record| filter.wants(record.state()));
                        entries.extend(record.map(|record| record.entry(facts.viewpoint())));
                    }
                }
                Ok(entries)
            }))
        };
        Box::new(std::iter::from_fn(next_page))
    }
}

#[cfg(test)]
mod tests {
    use super::{Arc, LocalStore};
    use crate::disk::Directory;
    use crate::driver::Alarm;
    use crate::{Claim, Fingerprint, Ledger};

    #[test]
    fn listing_loads_none_of_the_index() {
        let scratch = tempfile::tempdir().unwrap();
        let options = Ledger::builder().segment_size(4096).janitor(false);
        let scope = options.clone().open(scratch.path()).unwrap().scope("s");
        for key in 0..=u8::MAX {
            let Ok(Claim::Granted(attempt)) = scope.claim([key], Fingerprint::NONE) else {
                panic!("a new key was not granted");
            };
            if key % 2 == 0 { attempt.complete(&key) } else { attempt.leave_in_doubt() }.unwrap();
        }
        scope.ledger().sweep().unwrap();
        drop(scope);

        let disk = Arc::new(Directory::open(scratch.path(), 0o600).unwrap());
        let store = Arc::new(
            LocalStore::open(
                disk,
                super::super::Config::new(
                    options.store_options().unwrap(),
                    crate::store::DirectoryOptions::default(),
                ),
                false,
            )
            .unwrap(),
        );
        let ledger = options.start(store.clone(), Alarm::new(), None).unwrap();
        assert_eq!(ledger.list().map(Result::unwrap).count(), 256);
        assert!(store.replica.read().index.is_unloaded());
        assert!(ledger.scope("s").get([0]).unwrap().is_some());
        assert!(!store.replica.read().index.is_unloaded());
    }
}
