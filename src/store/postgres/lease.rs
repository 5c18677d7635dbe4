//! A handle's standing with the server: its lease, and the last commit that it heard of.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::client::{Connection, Outcome, Query, only};
use super::{PostgresStore, schema, time};
use crate::disk::os;
use crate::error::Error;
use crate::proto::millis;

/// How long after its lease ends a handle's row and its receipts are kept.
pub(super) const REMEMBERED: Duration = Duration::from_hours(1);
const RENEWALS_PER_LEASE: u32 = 5;

/// A time on a clock that, unlike `Instant`, runs on while the machine sleeps.
#[derive(Clone, Copy)]
pub(super) struct Moment(u64);

impl Moment {
    pub(super) fn now() -> Self {
        Self(os::uptime_millis())
    }

    fn elapsed(self) -> Duration {
        Duration::from_millis(os::uptime_millis().saturating_sub(self.0))
    }

    /// Whether others may have cleared away what a handle left, if it fell silent at this moment.
    pub(super) fn may_be_forgotten(self) -> bool {
        self.elapsed() > REMEMBERED / 2
    }
}

pub(super) struct Lease {
    length: Duration,
    /// When the last renewal that succeeded was sent.
    renewed: Mutex<Option<Moment>>,
    heard: AtomicI64,
}

impl Lease {
    pub(super) fn new(length: Duration) -> Self {
        Self { length, renewed: Mutex::default(), heard: AtomicI64::new(0) }
    }

    pub(super) fn hear_of(&self, serial: i64) {
        self.heard.store(serial, SeqCst);
    }

    fn age(&self) -> Duration {
        self.renewed.lock().map_or(Duration::MAX, Moment::elapsed)
    }

    pub(super) fn until_due(&self) -> Duration {
        (self.length / RENEWALS_PER_LEASE).min(Duration::from_secs(3)).saturating_sub(self.age())
    }
}

impl PostgresStore {
    pub(super) fn renew_if_overdue(&self, connection: &mut Connection) -> Outcome<()> {
        if self.lease.age() > self.lease.length / 2 { self.renew(connection) } else { Ok(()) }
    }

    pub(super) fn renew(&self, connection: &mut Connection) -> Outcome<()> {
        // Behind a pooler, the server can change under a connection.
        let heard = self.check_history(connection)?;
        let sent = Moment::now();
        let renewal = Query::new(
            "INSERT INTO @.handles VALUES ($1, clock_timestamp(), $2 * interval '1 ms', $3)
            ON CONFLICT (owner) DO UPDATE
            SET renewed = excluded.renewed, heard = greatest(handles.heard, excluded.heard)
            RETURNING @.now()",
        );
        let length = time::column(millis(self.lease.length));
        let renewal = renewal.bind(self.owner).bind(length).bind(heard);
        self.time.hear(only(connection.transact(renewal)?)?.try_get(0)?);
        *self.lease.renewed.lock() = Some(sent);
        Ok(())
    }

    /// Checks that the server has this ledger, and the last commit that it told this handle of.
    /// One that has lost commits would grant their keys again. Gives that commit's number.
    pub(super) fn check_history(&self, connection: &mut Connection) -> Outcome<i64> {
        if schema::identify(connection)? != self.ledger_id {
            return Err(Error::damaged("ledger", "another ledger has taken its place").into());
        }
        let (heard, renewed) = (self.lease.heard.load(SeqCst), *self.lease.renewed.lock());
        let history = Query::new(
            "SELECT (SELECT heard >= $2 FROM @.handles WHERE owner = $1),
                EXISTS (SELECT FROM @.receipts WHERE owner = $1 AND serial = $2)",
        );
        let history = only(connection.query(history.bind(self.owner).bind(heard))?)?;
        let (has_heard, has_receipt): (Option<bool>, bool) =
            (history.try_get(0)?, history.try_get(1)?);
        let is_excused = || heard == 0 || renewed.is_none_or(Moment::may_be_forgotten);
        if has_receipt || has_heard.unwrap_or_else(is_excused) {
            return Ok(heard);
        }
        Err(Error::damaged("keys", "the server has lost commits that it acknowledged").into())
    }

    /// Ends the lease now. Whatever the handle still holds is in doubt from here on.
    pub(super) fn resign(&self, connection: &mut Connection) -> Outcome<()> {
        let resignation = Query::new("DELETE FROM @.handles WHERE owner = $1").bind(self.owner);
        connection.transact(resignation).map(drop)
    }
}
