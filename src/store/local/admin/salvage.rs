//! Copies what is intact out of a damaged ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::copy::import;
use crate::disk::{Disk, File};
use crate::error::{Error, Result};
use crate::proto::{Malformed, NEVER, Record, Timeline, distrust};
use crate::store::local::archive::{Archive, Remains};
use crate::store::local::config::Config;
use crate::store::local::files::{Head, Identity, Published, names, open_if_present};
use crate::store::local::journal::{FIRST_FRAME, Header, Journal, Kind, Reader, Segment, Walk};
use crate::store::{Export, Salvage, ScopeCounters, Verification};

/// Lost frames gave out tokens that nobody can see now. None gave out this many.
const TOKEN_GAP: u64 = 1 << 40;

/// Reads the journal past its gaps.
#[derive(Default)]
struct Segments {
    earlier: Vec<Segment>,
    last: Segment,
    /// Where the last change in the last segment ends.
    changes_end: usize,
    report: Verification,
}

impl Segments {
    /// Frames that were wiped from the very end of the journal leave no gap. Only the head, or the
    /// empty frame with which a handle closes, can show that none were.
    fn check_end(&mut self, head: Published) -> Result<()> {
        let end = self.last.end();
        let was_closed = end.offset > self.changes_end as u64;
        if was_closed || head.tail.is_some_and(|tail| tail.position >= end) {
            return Ok(());
        }
        let detail = "it does not say where the journal ended, so the last frames may be missing";
        self.gap(Error::damaged(names::IDENTITY, detail))
    }
}

impl Reader for Segments {
    fn segment(&mut self) -> &mut Segment {
        &mut self.last
    }

    fn enter(&mut self, at: usize) -> Result<()> {
        self.changes_end = at + self.last.change(at).ok_or(Malformed)?.size();
        Ok(self.last.enter(at, NEVER).ok_or(Malformed)?)
    }

    fn advance(&mut self, header: Header) {
        self.changes_end = FIRST_FRAME;
        let next = self.last.successor(header);
        self.earlier.push(std::mem::replace(&mut self.last, next));
    }

    fn gap(&mut self, damage: Error) -> Result<()> {
        self.report.note::<()>(Err(damage)).map(drop)
    }
}

pub fn salvage(source: &Arc<dyn Disk>, target: Arc<dyn Disk>, config: Config) -> Result<Salvage> {
    let open = |name| open_if_present(&**source, name);
    let identity_file = open(names::IDENTITY)?;
    let journal_files = names::JOURNAL.into_iter().map(open).collect::<Result<Vec<_>, _>>()?;
    let identity = identify(identity_file.as_deref(), &journal_files)?;
    let identity = identity.ok_or_else(|| Error::NotFound(source.path().to_owned()))?;
    let head = identity_file.map(|file| Head::new(file, identity.seed()));
    if head.as_ref().map_or(Ok(false), Head::has_owners)? {
        return Err(Error::InUse(source.path().to_owned()));
    }
    let head = head.map_or(Ok(Published::default()), |head| head.read())?;

    let mut segments = Segments::default();
    let remains =
        segments.report.note(Archive::new(source.clone(), identity, &config).remains())?;
    let journal = Journal::from_remains(journal_files, identity)?;
    let mut first = journal.oldest()?;
    if let Some(meta) = remains.as_ref().and_then(Remains::meta) {
        (first, segments.last) = (meta.flushed + 1, meta.last_flushed());
    }
    Walk::new(&journal, &mut segments).whole(first, head.synced)?;
    segments.check_end(head)?;
    let Segments { earlier, last, mut report, .. } = segments;
    let mut recent = BTreeMap::new();
    for change in earlier.iter().chain([&last]).flat_map(Segment::net_changes) {
        let record = (change.kind != Kind::Delete).then_some(change.body);
        recent.insert(change.name().ok_or(Malformed)?.as_bytes(), record);
    }

    // A first pass finds the losses, since they bear on every unsettled record.
    let rows = || remains.iter().flat_map(Remains::records);
    for row in rows() {
        report.note(row)?;
    }
    let is_lossy = !report.is_sound();
    let time = config.options.clock.advance(Timeline::from_anchor(last.anchor), false);
    let now = time.facts().now;
    let is_latest = |bytes: &Vec<u8>| {
        Record::decode_brief(bytes).is_ok_and(|record| !recent.contains_key(record.name.as_bytes()))
    };
    let flushed = rows().filter_map(|row| match row {
        // A row that fails only now is a loss too.
        Err(Error::Damaged(_)) if is_lossy => None,
        Ok(bytes) if !is_latest(&bytes) => None,
        row => Some(row),
    });
    let records = flushed.chain(recent.values().flatten().map(|bytes| Ok(bytes.to_vec())));
    let mut records = records.map(|bytes| if is_lossy { in_doubt(&bytes?, now) } else { bytes });
    let pages = std::iter::from_fn(|| {
        let page: Result<Vec<_>> = records.by_ref().take(64).collect();
        Some(page).filter(|page| !page.as_ref().is_ok_and(Vec::is_empty))
    });
    let export = Export {
        now: time.proven(),
        gap: time.gap(),
        next_token: last.next_stamp + TOKEN_GAP,
        counters: ScopeCounters::default(),
        records: Box::new(pages),
    };
    Ok(Salvage { keys: import(target, config, export)?, losses: report.damage })
}

fn in_doubt(bytes: &[u8], now: u64) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    distrust(Record::decode(bytes)?, now).encode(&mut out);
    Ok(out)
}

/// Any one file may be another ledger's, so the id is the one that most of them give.
fn identify(
    identity_file: Option<&dyn File>,
    journal_files: &[Option<Box<dyn File>>],
) -> Result<Option<Identity>> {
    let mut ids = Vec::new();
    for file in journal_files.iter().flatten() {
        ids.extend(Header::read(&**file)?.map(|header| header.id));
    }
    ids.extend(identity_file.map_or(Ok(None), Identity::read)?.map(|identity| identity.id));
    let id = ids.iter().max_by_key(|&id| ids.iter().filter(|&other| other == id).count());
    // Nothing is looked up by hash, so the hash key is not needed.
    Ok(id.map(|&id| Identity::new(id, [0; 2])))
}
