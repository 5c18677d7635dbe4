//! Going through every record a page at a time, while the replica changes between pages.
//!
//! Records move while they are listed: from unsettled to settled, and from the journal to the
//! archive. So keys that are unsettled at the start are followed by hash, and of the others only
//! records older than the start are listed, in the order that the archive keeps them.

use super::queues::Locator;
use super::state::Replica;
use crate::error::Result;
use crate::proto::{Record, State};
use crate::store::Filter;
use crate::store::local::archive::{self, Place};
use crate::store::local::journal::{Kind, Segment};

const PAGE_RECORDS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

pub struct Cursor {
    start: u64,
    /// Newest first, so that popping gives the oldest.
    unsettled: Vec<Locator>,
    /// The settled records of a class that were still in the journal when its rows ran out.
    recent: Vec<Locator>,
    /// The next row to read; `None` after the last class.
    row: Option<Place>,
}

impl Cursor {
    pub fn new(replica: &Replica, filter: &Filter) -> Self {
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

    pub fn is_done(&self) -> bool {
        self.unsettled.is_empty() && self.recent.is_empty() && self.row.is_none()
    }

    pub fn page(&mut self, replica: &Replica) -> Result<Vec<Vec<u8>>> {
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
                page.extend(self.next_row(replica, place)?);
            }
            bytes += page[listed..].iter().map(Vec::len).sum::<usize>();
            if bytes >= PAGE_BYTES || self.is_done() {
                break;
            }
        }
        Ok(page)
    }

    fn next_row(&mut self, replica: &Replica, place: Place) -> Result<Option<Vec<u8>>> {
        let (class, live) = (place.class(), replica.catalog.live(place.class()));
        let sequence = place.sequence().max(live.start);
        if sequence < live.end {
            self.row = Some(Place::new(class, sequence + 1));
            let Some((stamp, bytes)) = replica.snapshot()?.settled(Place::new(class, sequence))?
            else {
                return Ok(None);
            };
            let name = Record::decode_brief(&bytes)?.name;
            let is_latest = replica.find_recent(replica.identity.hash_of(name), name).is_none();
            if stamp < self.start {
                return Ok(is_latest.then(|| bytes.to_vec()));
            }
        }

        // Stamps grow along a class, so its rows are done. What is not yet flushed comes next.
        let mut next_class = replica.catalog.next_class(class);
        for change in replica.segments().flat_map(Segment::net_changes) {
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
