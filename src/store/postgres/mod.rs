//! The store for several hosts: one schema of a PostgreSQL database.
//!
//! The server keeps rows and a clock, and decides nothing. From the bottom up, `client` talks to
//! it, `schema` says what it stores, `link` ties one handle to the ledger, and `writer` commits
//! groups. A handle counts as alive for as long as its `renewer` keeps its lease running.

mod census;
mod client;
mod link;
mod renewer;
mod scan;
mod schema;
mod snapshot;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::client::Query;
use self::link::Link;
use self::renewer::Renewer;
use self::scan::Cursor;
use self::snapshot::Snapshot;
use self::writer::Writer;
pub(crate) use self::writer::import;
use super::{
    Census, Effort, Export, Failure, Filter, Group, Options, Pages, Progress, Store, Totals,
    Verification,
};
use crate::error::Result;
use crate::proto::{Answer, Entry, Op};

/// How long upkeep rests when it finds nothing more to do.
const REST: Duration = Duration::from_secs(3);

/// The options that a ledger in PostgreSQL takes besides the common ones.
pub(crate) struct PostgresOptions {
    pub lease: Duration,
    /// The memory for the rows of keys that the handle holds.
    pub cache_size: usize,
}

pub(crate) struct PostgresStore {
    link: Arc<Link>,
    renewer: Renewer,
    writer: Mutex<Writer>,
}

impl PostgresStore {
    pub(crate) fn connect(
        url: &str,
        options: Options,
        own: &PostgresOptions,
        create: bool,
    ) -> Result<Self> {
        let wake = options.wake.clone();
        let link = Arc::new(Link::open(url, options, own.lease, create)?);
        let renewer = Renewer::start(link.clone(), wake)?;
        Ok(Self { link, renewer, writer: Mutex::new(Writer::new(own.cache_size)) })
    }
}

impl Store for PostgresStore {
    fn owner(&self) -> u64 {
        self.link.owner.cast_unsigned()
    }

    fn apply(&self, group: &Group<'_>) -> Result<Vec<Result<Answer>>, Failure> {
        self.writer.lock().apply(&self.link, group)
    }

    /// Any host can expire a key, so no answer is certain without asking, and asking is cheaper
    /// in a group.
    fn peek(&self, _: &Op, _: bool) -> Option<Answer> {
        None
    }

    fn scan(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        let mut cursor = Cursor::new(filter.clone());
        Box::new(std::iter::from_fn(move || {
            let mut page =
                self.link.retry(|connection| cursor.next_entries(connection, &self.link));
            if let Ok(Some(entries)) = &mut page {
                entries.retain(|entry| filter.wants(entry.state));
            }
            page.transpose()
        }))
    }

    fn census(self: Arc<Self>) -> Result<Census> {
        self.link.retry(|connection| census::census(connection, &self.link))
    }

    fn totals(&self) -> Result<Totals> {
        self.link.retry(|connection| upkeep::totals(connection, &self.link))
    }

    fn maintain(&self, effort: Effort) -> Result<Progress> {
        let link = &*self.link;
        // Only the janitor reports for the renewer. A sweep that a user asks for has its own result.
        if effort != Effort::Thorough {
            self.renewer.take_failure()?;
        }
        let (mut swept, mut has_more) = (0, false);
        if effort != Effort::Minimal {
            (swept, has_more) = link.retry(|connection| upkeep::sweep(connection, link))?;
        }
        if effort != Effort::Minimal || link.has_committed() {
            has_more |= link.retry(|connection| upkeep::fold_commits(connection, link))?;
        }
        Ok(Progress { swept, rest: if has_more { Duration::ZERO } else { REST } })
    }

    fn export(&self) -> Result<Export<'_>> {
        Ok(Snapshot::take(&self.link)?.export(self.link.time.now())?)
    }

    fn verify(&self) -> Result<Verification> {
        let mut report = Verification::default();
        let checked = Snapshot::take(&self.link).and_then(|snapshot| snapshot.verify(&mut report));
        report.note(checked.map_err(Into::into))?;
        Ok(report)
    }

    /// Unlike `VACUUM FULL`, `CLUSTER` runs in a transaction, and so under its timeouts.
    fn compact(&self) -> Result<()> {
        self.link.retry(|connection| {
            let size = schema::disk_bytes(connection)?;
            let rewrite = Query::new("CLUSTER @.keys USING keys_pkey").weighing(size);
            connection.transact(rewrite).map(drop)
        })
    }

    fn close(&self) -> Result<()> {
        self.renewer.stop();
        self.link.resign()
    }
}
