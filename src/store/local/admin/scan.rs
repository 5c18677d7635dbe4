//! Listing keys as they are now, with nothing held between pages.

use crate::error::Result;
use crate::proto::{Entry, Record, observe};
use crate::store::Filter;
use crate::store::local::log::Log;
use crate::store::local::replica::Cursor;

pub struct Scan {
    filter: Filter,
    /// `None` until the first page is read.
    cursor: Option<Cursor>,
}

impl Scan {
    pub fn new(filter: Filter) -> Self {
        Self { filter, cursor: None }
    }

    pub fn next_page(&mut self, log: &Log) -> Option<Result<Vec<Entry>>> {
        if self.cursor.as_ref().is_some_and(Cursor::is_done) {
            return None;
        }
        let filter = &self.filter;
        Some(log.read(|replica, time| {
            let cursor = match &mut self.cursor {
                Some(cursor) => cursor,
                unstarted => unstarted.insert(Cursor::new(replica, filter)?),
            };
            let mut entries = Vec::new();
            for bytes in cursor.page(replica)? {
                let record = Record::decode(&bytes)?;
                if record.name.scope().starts_with(filter.scope.as_bytes()) {
                    let facts = log.storage.facts(Some(&record), time)?;
                    let mut record = Some(record);
                    observe(&mut record, &facts);
                    let record = record.filter(|record| filter.wants(record.state()));
                    entries.extend(record.map(|record| record.entry(facts.viewpoint())));
                }
            }
            Ok(entries)
        }))
    }
}
