//! The parts of an open ledger that need no lock of this handle.

use super::demand::Demand;
use crate::error::Result;
use crate::proto::{Facts, Record, Timeline};
use crate::store::local::archive::Archive;
use crate::store::local::config::Config;
use crate::store::local::files::{Files, head};
use crate::store::local::journal::Journal;

pub struct Storage {
    pub config: Config,
    pub files: Files,
    pub archive: Archive,
    pub demand: Demand,
    /// What this handle's tickets carry.
    pub owner: u64,
    pub(super) journal: Journal,
}

impl Storage {
    pub(super) fn open(files: Files, config: Config) -> Result<Self> {
        let archive = Archive::new(files.disk.clone(), files.identity, &config);
        archive.prepare_to_write()?;
        archive.show_snapshots()?;
        Ok(Self {
            owner: head::new_owner(&config.options.entropy),
            journal: Journal::open(&*files.disk, files.identity)?,
            archive,
            demand: Demand::new(config.options.wake.clone()),
            files,
            config,
        })
    }

    pub(super) fn lives(&self, owner: u64) -> Result<bool> {
        Ok(owner == self.owner || self.files.head.is_registered(owner)?)
    }

    /// The facts for a decision that writes nothing.
    pub fn facts(&self, record: Option<&Record<'_>>, time: Timeline) -> Result<Facts<'_>> {
        let hold = record.and_then(Record::hold);
        Ok(Facts {
            holder_lives: hold.map_or(Ok(false), |hold| self.lives(hold.ticket.owner))?,
            pid: self.config.options.pid,
            actor: &self.config.options.actor,
            ..time.facts()
        })
    }
}
