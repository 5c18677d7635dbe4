//! Going through every record a page at a time, while the replica changes between pages.
//!
//! Records move while they are listed: from unsettled to settled, and from the journal to the
//! archive. So keys that are unsettled at the start are followed by hash, and of the others only
//! records older than the start are listed, in the order that the archive keeps them.

use super::pending::Locator;
use super::state::Replica;
use crate::error::Result;
use crate::proto::{Record, State};
use crate::store::Filter;
use crate::store::local::archive::{self, Place, UNSETTLED};
use crate::store::local::journal::{Kind, Segment};

const PAGE_RECORDS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

pub struct Cursor {
    start: u64,
    /// Newest first, so that popping gives the oldest. Keys that share a hash have one, with no
    /// stamp.
    unsettled: Vec<Locator>,
    /// The settled records of a class that were still in the journal when its runs ran out.
    recent: Vec<(u8, Locator)>,
    /// The next place to read; `None` after the last class.
    row: Option<Place>,
}

impl Cursor {
    pub fn new(replica: &Replica, filter: &Filter) -> Result<Self> {
        let mut unsettled = replica.unsettled(filter)?;
        unsettled.sort_unstable();
        unsettled.dedup_by(|(hash, _), (kept_hash, kept_stamp)| {
            *kept_stamp = if hash == kept_hash { 0 } else { *kept_stamp };
            hash == kept_hash
        });
        unsettled.sort_unstable_by_key(|&(_, stamp)| std::cmp::Reverse(stamp));
        let wants_settled = filter.wants(State::Completed) || filter.wants(State::Refused);
        Ok(Self {
            start: replica.current.next_stamp,
            unsettled,
            recent: Vec::new(),
            row: wants_settled.then(|| Place::new(UNSETTLED + 1, 0)),
        })
    }

    pub fn is_done(&self) -> bool {
        self.unsettled.is_empty() && self.recent.is_empty() && self.row.is_none()
    }

    pub fn page(&mut self, replica: &Replica) -> Result<Vec<Vec<u8>>> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        for _ in 0..PAGE_RECORDS {
            let listed = page.len();
            if let Some(locator) = self.unsettled.pop() {
                let found = match replica.find_unsettled(locator)? {
                    Some(unchanged) => vec![unchanged],
                    None => replica.find_all(locator.0)?,
                };
                let found = found
                    .into_iter()
                    .filter(|found| found.kind == Kind::Unsettled || found.stamp >= self.start);
                page.extend(found.map(|found| found.bytes().to_vec()));
            } else if let Some((class, locator)) = self.recent.pop() {
                let found = replica.find_written(class, locator)?;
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
        let class = place.class();
        if let Some((place, bytes)) = replica.snapshot()?.record_from(place)?
            && place.stamp() < self.start
        {
            self.row = Some(place.next());
            let name = Record::decode_brief(&bytes)?.name;
            let is_latest = replica.find_recent(replica.identity.hash_of(name), name).is_none();
            return Ok(is_latest.then(|| bytes.to_vec()));
        }

        // Stamps grow along a class, so its runs are done. What is not yet flushed comes next.
        let classes = replica.catalog.runs().iter().map(archive::Run::class);
        let mut next_class = classes.filter(|&later| later > class).min();
        for change in replica.segments().flat_map(Segment::net_changes) {
            if change.kind == Kind::Settled && change.stamp < self.start {
                match archive::class_of(Record::decode_brief(change.body)?.retention) {
                    same if same == class => self.recent.push((class, (change.hash, change.stamp))),
                    later if later > class => {
                        next_class = Some(next_class.map_or(later, |next| next.min(later)));
                    }
                    _ => {}
                }
            }
        }
        self.recent.sort_unstable_by_key(|&(_, (_, stamp))| std::cmp::Reverse(stamp));
        self.row = next_class.map(|class| Place::new(class, 0));
        Ok(None)
    }
}
