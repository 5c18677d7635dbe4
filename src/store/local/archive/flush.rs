//! Moves a sealed segment into the archive.

use std::collections::BTreeMap;

use super::catalog::{Place, UNSETTLED, class_of};
use super::edit::Edit;
use super::index::Index;
use super::lists::{Lists, View};
use super::runs::Arrival;
use crate::error::Result;
use crate::proto::{Malformed, Millis, NEVER, Record};
use crate::store::local::journal::{Change, Kind, Replaces, Segment};

impl Edit<'_> {
    /// Gives the number of records that had expired, and so were not kept.
    pub fn flush(&mut self, segment: &Segment, index: &Index, now: Millis) -> Result<u64> {
        if segment.number != self.meta.flushed + 1 {
            // Another process got there first.
            return Ok(0);
        }
        let (base, mut lists) = (self.base.clone(), Lists::default());
        let view = View { snapshot: &base, segments: vec![segment] };
        let (mut dropped, mut superseded) = (0, Vec::new());
        let mut classes = BTreeMap::<u8, Vec<Arrival<'_>>>::new();
        for change in segment.net_changes() {
            let Change { hash, stamp, body, .. } = change;
            lists.apply(&view, &change)?;
            match change.replaces {
                Replaces::Nothing => {}
                Replaces::Unsettled { stamp } => superseded.push(Place::new(UNSETTLED, stamp)),
                // A sweep may have taken it since.
                Replaces::Settled => {
                    let found = index.find(&base, hash, change.name().ok_or(Malformed)?)?;
                    superseded.extend(found.map(|(place, _)| place));
                }
            }
            if change.kind == Kind::Delete {
                continue;
            }

            let record = Record::decode_brief(body)?;
            // A forgotten doubt stays until it is deleted in the journal, where replicas see that.
            let (class, expires) = match change.kind {
                Kind::Settled => (class_of(record.retention), record.expires()),
                _ => (UNSETTLED, NEVER),
            };
            if expires <= now {
                dropped += 1;
                continue;
            }
            self.added(&record, body.len());
            let arrival = Arrival { place: Place::new(class, stamp), hash, expires, record: body };
            classes.entry(class).or_default().push(arrival);
        }
        self.remove(superseded)?;
        classes.values().try_for_each(|arrivals| self.append(arrivals))?;
        lists.store(self)?;
        for (scope, counters) in &segment.tallies.0 {
            self.counters.add(scope, *counters);
        }
        self.meta.flushed = segment.number;
        self.meta.next_stamp = segment.next_stamp;
        self.meta.anchor = segment.anchor;
        Ok(dropped)
    }
}
