//! Checks every file of a ledger, read afresh and past every cache of this handle.

use super::archive::Archive;
use super::create::open_required;
use super::identity::{self, Identity};
use super::journal::{Journal, Kind, Segment};
use super::replica::Replica;
use super::{LocalStore, head};
use crate::error::{Error, Result};
use crate::proto::Record;
use crate::store::Verification;

impl LocalStore {
    pub(super) fn check_all(&self) -> Result<Verification> {
        let mut report = Verification::default();
        report.note(self.check_identity())?;

        let archive = Archive::new(self.disk.clone(), self.identity, &self.config);
        let writer = self.writer.lock();
        let lock = head::lock_append(self.head.file(), self.config.options.busy_timeout)?;
        let journal = report.note(Journal::open(&*self.disk, self.identity))?;
        let load = |journal| {
            archive.retry_republished(|| {
                Replica::load(&journal, archive.snapshot(None)?, self.head.read()?)
            })
        };
        let replica = report.note(journal.map(load).transpose())?.flatten();
        let snapshot = report.note(archive.snapshot(None))?;
        drop(lock);
        drop(writer);

        let segments = replica.iter().flat_map(|(replica, _)| replica.segments());
        for change in
            segments.flat_map(Segment::net_changes).filter(|change| change.kind != Kind::Delete)
        {
            let decoded = report.note(Record::decode(change.body).map_err(Error::from))?;
            report.records += u64::from(decoded.is_some());
        }
        if let Some(snapshot) = snapshot {
            snapshot.verify(&|name| self.hash(name), &mut report)?;
        }
        report.note(archive.check_pages())?;
        Ok(report)
    }

    fn check_identity(&self) -> Result<()> {
        match Identity::read(&*open_required(&*self.disk, identity::FILE)?)? {
            Some(identity) if identity == self.identity => Ok(()),
            Some(_) => Err(Error::damaged(identity::FILE, "it belongs to another ledger")),
            None => Err(Error::damaged(identity::FILE, "it fails its checksum")),
        }
    }
}
