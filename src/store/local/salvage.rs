//! Copies what is intact out of a damaged ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Config;
use super::archive::{Archive, Remains};
use super::copy::import;
use super::create::open_if_present;
use super::head::{self, Head};
use super::identity::{self, Identity};
use super::journal::{self, Change, FIRST_FRAME, FRAME_HEADER, Header, Kind, frames_anywhere};
use crate::disk::Disk;
use crate::error::{Damage, Error, Result};
use crate::proto::{Anchor, Record, distrust};
use crate::store::{Export, ScopeCounters, Verification};

/// Lost frames gave out tokens that nobody can see now. None gave out this many.
const TOKEN_GAP: u64 = 1 << 40;

/// What [`Ledger::salvage`](crate::Ledger::salvage) recovered.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "keys that were lost look new in the copy"]
pub struct Salvage {
    /// How many keys the new ledger holds.
    pub keys: u64,
    /// What could not be read. If this is empty, nothing was lost.
    pub losses: Vec<Damage>,
}

/// The latest intact change to each key in the journal; `None` for a deletion.
#[derive(Default)]
struct Recent {
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    anchor: Anchor,
    next_stamp: u64,
    /// Whether the last frame read ended its segment.
    is_sealed: bool,
}

pub(crate) fn salvage(
    source: &Arc<dyn Disk>,
    target: Arc<dyn Disk>,
    config: Config,
) -> Result<Salvage> {
    let mut segments = Vec::new();
    for name in journal::FILES {
        if let Some(file) = open_if_present(&**source, name)? {
            let mut bytes = vec![0; usize::try_from(file.len()?).unwrap_or(0)];
            file.read(0, &mut bytes)?;
            segments.push(bytes);
        }
    }
    let identity = identify(&**source, &segments)?;
    let head =
        open_if_present(&**source, identity::FILE)?.map(|file| Head::new(file, identity.seed()));
    if head.as_ref().map_or(Ok(false), Head::has_owners)? {
        return Err(Error::InUse(source.path().to_owned()));
    }
    let mut report = Verification::default();
    let archive = Archive::new(source.clone(), identity, &config);
    let remains = report.note(archive.remains())?;
    let meta = remains.as_ref().and_then(Remains::meta);

    let mut recent = Recent {
        anchor: meta.map(|meta| meta.anchor).unwrap_or_default(),
        next_stamp: meta.map_or(0, |meta| meta.next_stamp),
        is_sealed: true,
        ..Recent::default()
    };
    let newest = segments
        .iter()
        .filter_map(|bytes| Header::parse(bytes))
        .filter(|header| header.id == identity.id);
    let newest = newest.map(|header| header.segment).max().unwrap_or(0);
    let first = meta
        .map_or(newest.saturating_sub(journal::RING as u64 - 1).max(1), |meta| meta.flushed + 1);
    let mut end = journal::Position::default();
    // One past the newest, whose own header may be what is damaged.
    for number in first..=newest.max(first) + 1 {
        if let Some(read) = recent.read(identity.seed(), number, &segments, &mut report)? {
            end = read;
        }
    }
    let synced = match head {
        Some(head) if head.file().len()? >= head::PAGE + head::SIZE as u64 => head.read()?.synced,
        _ => journal::Position::default(),
    };
    if end < synced && synced.offset > FIRST_FRAME as u64 || segments.len() < journal::RING {
        report.note::<()>(Err(Error::damaged(
            journal::file_name(synced.segment),
            "frames may be missing",
        )))?;
    }

    // A first pass finds the losses, since they bear on every unsettled record.
    let rows = || remains.iter().flat_map(Remains::records);
    for row in rows() {
        report.note(row)?;
    }
    let is_lossy = !report.is_sound();
    let now = recent.anchor.at(config.options.clock.read()).now;
    let is_latest = |bytes: &Vec<u8>| {
        Record::decode_brief(bytes)
            .is_ok_and(|record| !recent.changes.contains_key(record.name.as_bytes()))
    };
    let flushed = rows().filter_map(|row| match row {
        Err(Error::Damaged(_)) => None,
        Ok(bytes) if !is_latest(&bytes) => None,
        row => Some(row),
    });
    let records = flushed.chain(recent.changes.values().flatten().cloned().map(Ok));
    let mut records = records.map(|bytes| if is_lossy { in_doubt(&bytes?, now) } else { bytes });
    let pages = std::iter::from_fn(|| {
        let page: Result<Vec<_>> = records.by_ref().take(64).collect();
        Some(page).filter(|page| !page.as_ref().is_ok_and(Vec::is_empty))
    });
    let export = Export {
        now,
        next_token: recent.next_stamp + TOKEN_GAP,
        counters: ScopeCounters::default(),
        records: Box::new(pages),
    };
    let keys = import(target, config, export)?;
    Ok(Salvage { keys, losses: report.damage })
}

fn in_doubt(bytes: &[u8], now: u64) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    distrust(Record::decode(bytes)?, now).encode(&mut out);
    Ok(out)
}

/// Any one file may be another ledger's, so the id is the one that most of them give.
fn identify(source: &dyn Disk, segments: &[Vec<u8>]) -> Result<Identity> {
    let stored =
        open_if_present(source, identity::FILE)?.map(|file| Identity::read(&*file)).transpose()?;
    let mut ids: Vec<_> =
        segments.iter().filter_map(|bytes| Header::parse(bytes)).map(|header| header.id).collect();
    ids.extend(stored.flatten().map(|identity| identity.id));
    let id = ids.iter().max_by_key(|&id| ids.iter().filter(|&other| other == id).count());
    let id = *id.ok_or_else(|| Error::NotFound(source.path().to_owned()))?;
    // Nothing is looked up by hash, so the hash key is not needed.
    Ok(Identity { id, hash_key: [0; 2] })
}

impl Recent {
    /// Applies each intact frame of a segment, in whichever file it is. Gives where they end.
    fn read(
        &mut self,
        seed: u64,
        number: u64,
        files: &[Vec<u8>],
        report: &mut Verification,
    ) -> Result<Option<journal::Position>> {
        let mut end = journal::Position { segment: number, offset: FIRST_FRAME as u64 };
        for (frame, bytes) in files.iter().flat_map(|file| frames_anywhere(seed, number, 0, file)) {
            // A frame that follows a gap and does not vouch for it is what a crash left behind.
            let follows = frame.position == end || frame.synced > end.offset;
            let Some(mut body) = frame.body(bytes).filter(|_| follows && frame.position >= end)
            else {
                continue;
            };
            if frame.position > end
                || frame.position.offset == FIRST_FRAME as u64 && !self.is_sealed
            {
                let detail = format!(
                    "frames before byte {} of segment {number} are broken",
                    frame.position.offset
                );
                report.note::<()>(Err(Error::damaged(journal::file_name(number), detail)))?;
            }
            end.offset = frame.position.offset + (FRAME_HEADER + body.len()) as u64;
            (self.anchor, self.is_sealed) = (frame.anchor, frame.seals);
            while let Some(change) = Change::read(body) {
                body = &body[change.size()..];
                self.next_stamp = self.next_stamp.max(change.stamp.saturating_add(1));
                if let (Some(name), false) = (change.name(), change.kind == Kind::Tally) {
                    let record = (change.kind != Kind::Delete).then(|| change.body.to_vec());
                    self.changes.insert(name.as_bytes().to_vec(), record);
                }
            }
        }
        Ok((end.offset > FIRST_FRAME as u64).then_some(end))
    }
}
