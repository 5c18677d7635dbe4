//! Copies a whole ledger out as of one moment, and into a new directory.

use std::sync::Arc;

use super::create;
use crate::disk::Disk;
use crate::error::Result;
use crate::proto::Record;
use crate::store::local::config::Config;
use crate::store::local::log::Log;
use crate::store::local::replica::{Cursor, totals};
use crate::store::local::upkeep::{flush_all, flush_sealed};
use crate::store::{Counters, Export, Filter};

pub fn export(log: &Log) -> Result<Export<'static>> {
    let (replica, time) = log.read(|replica, time| Ok((replica.frozen(), time)))?;
    let mut cursor = Cursor::new(&replica, &Filter::default())?;
    Ok(Export {
        now: time.proven(),
        gap: time.gap(),
        next_token: replica.current.next_stamp,
        counters: totals(&replica, time.proven())?.scopes,
        records: Box::new(std::iter::from_fn(move || {
            (!cursor.is_done()).then(|| cursor.page(&replica))
        })),
    })
}

/// Makes a ledger from an export, and gives its number of keys. Until it is whole, it has no
/// identity and does not open.
pub fn import(disk: Arc<dyn Disk>, config: Config, export: Export<'_>) -> Result<u64> {
    let log = Log::open(create::unpublished(disk, &config)?, config)?;
    log.append(|session| {
        session.continue_from(export.now, export.gap, export.next_token)?;
        // A change carries the stamp into the journal, even if there are no keys.
        session.push_tally(b"", Counters::default())?;
        export.counters.0.iter().try_for_each(|(scope, counters)| {
            // Keys are counted as they are stored.
            session.push_tally(scope, Counters { completed: 0, refused: 0, ..*counters })
        })
    })?;
    let mut keys = 0;
    for page in export.records {
        let page = page?;
        log.append(|session| {
            for body in &page {
                let record = Record::decode(body)?;
                if record.expires() > export.now {
                    session.push_copy(&record, body)?;
                    keys += u64::from(!record.name.is_mark());
                }
            }
            Ok(())
        })?;
        flush_sealed(&log)?;
    }
    flush_all(&log)?;
    log.vouch()?;
    let files = &log.storage.files;
    files.identity.publish(files.head.file())?;
    Ok(keys)
}
