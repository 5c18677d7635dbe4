//! Checks every file of a ledger, read afresh and past every cache of this handle.

use crate::disk::Whereabouts;
use crate::error::{Error, Result};
use crate::proto::Record;
use crate::store::Verification;
use crate::store::local::archive::Archive;
use crate::store::local::files::{Files, Identity, names, open_required};
use crate::store::local::journal::{Journal, Kind, Segment};
use crate::store::local::log::{Log, Storage};
use crate::store::local::replica::Replica;

pub fn verify(log: &Log) -> Result<Verification> {
    let Storage { files, config, .. } = &log.storage;
    if files.whereabouts()? == Whereabouts::Moved {
        return Err(files.moved());
    }
    let mut report = Verification::default();
    report.note(check_identity(files))?;

    let archive = Archive::new(files.disk.clone(), files.identity, config);
    report.note(archive.show_snapshots())?;
    let load = || {
        let journal = Journal::open(&*files.disk, files.identity)?;
        Replica::load(&journal, &archive, config, files.head.read()?.synced)
    };
    let (replica, snapshot) =
        log.while_locked(|| Ok((report.note(load())?, report.note(archive.snapshot(None))?)))?;

    let segments = replica.iter().flat_map(|(replica, _)| replica.segments());
    for change in segments.flat_map(Segment::net_changes) {
        if change.kind != Kind::Delete {
            let record = report.note(Record::decode(change.body).map_err(Error::from))?;
            report.records += u64::from(record.is_some_and(|record| !record.name.is_mark()));
        }
    }
    if let Some(snapshot) = snapshot {
        snapshot.verify(&|name| files.identity.hash_of(name), &mut report)?;
    }
    report.note(archive.check_pages())?;
    Ok(report)
}

fn check_identity(files: &Files) -> Result<()> {
    match Identity::read(&*open_required(&*files.disk, names::IDENTITY)?)? {
        Some(identity) if identity.id == files.identity.id => Ok(()),
        Some(_) => Err(Error::damaged(names::IDENTITY, "it belongs to another ledger")),
        None => Err(Error::damaged(names::IDENTITY, "it fails its checksum")),
    }
}
