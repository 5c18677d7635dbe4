//! A handle's standing with the server: its lease, and the last commit that it heard of.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::time::{Moment, ServerClock, Time};
use crate::error::Error;
use crate::proto::millis;
use crate::store::postgres::client::{Connection, Fault, Query, only};
use crate::store::postgres::schema::{self, column};

/// How long after its lease ends a handle's row and those of its commits are kept.
pub(crate) const REMEMBERED: Duration = Duration::from_hours(1);
const RENEWALS_PER_LEASE: u32 = 5;
const LONGEST_PERIOD: Duration = Duration::from_secs(3);

/// Whether others may have cleared away what a handle left, if it fell silent at that moment.
pub(crate) fn may_be_forgotten(silent_since: Moment) -> bool {
    silent_since.elapsed() > REMEMBERED / 2
}

pub(super) struct Lease {
    ledger_id: i64,
    owner: i64,
    length: Duration,
    /// When the last renewal that succeeded was begun.
    renewed: Mutex<Option<Moment>>,
    heard: AtomicI64,
}

/// What the server says of a handle and of the time.
struct Standing {
    /// Whether the handle has a row among the leases.
    is_listed: bool,
    heard: i64,
    clock: ServerClock,
    /// Whether the server has had an outage, and no handle has renewed since.
    is_recovering: bool,
}

impl Lease {
    pub(super) fn new(ledger_id: i64, owner: i64, length: Duration) -> Self {
        Self { ledger_id, owner, length, renewed: Mutex::default(), heard: AtomicI64::new(0) }
    }

    pub(super) fn hear_of(&self, serial: i64) {
        self.heard.store(serial, SeqCst);
    }

    pub(super) fn has_committed(&self) -> bool {
        self.heard.load(SeqCst) > 0
    }

    /// The time from one renewal to the next.
    pub(super) fn period(&self) -> Duration {
        (self.length / RENEWALS_PER_LEASE).min(LONGEST_PERIOD)
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.renewed.lock().is_none_or(|renewed| renewed.elapsed() > self.length / 2)
    }

    /// Checks that the server has this ledger, and the last commit that it told this handle of.
    /// One that has lost commits would grant their keys again.
    pub(super) fn check(&self, connection: &mut Connection) -> Result<(), Fault> {
        self.standing(connection).map(drop)
    }

    fn standing(&self, connection: &mut Connection) -> Result<Standing, Fault> {
        schema::expect(connection, self.ledger_id)?;
        let (heard, renewed) = (self.heard.load(SeqCst), *self.renewed.lock());
        let standing = Query::new(
            "SELECT (SELECT heard >= $2 FROM @.leases WHERE owner = $1),
                EXISTS (SELECT FROM @.commits WHERE owner = $1 AND serial = $2),
                @.wall(), skew, greatest(closed, (SELECT max(renewed) FROM @.leases)),
                pg_postmaster_start_time() NOT IN (SELECT server_started FROM @.recoveries)
            FROM @.ledger",
        );
        let row = only(connection.query(standing.bind(self.owner).bind(heard))?)?;
        let (has_heard, has_commit): (Option<bool>, bool) = (row.try_get(0)?, row.try_get(1)?);
        let is_excused = || heard == 0 || renewed.is_none_or(may_be_forgotten);
        if !has_commit && !has_heard.unwrap_or_else(is_excused) {
            let lost = Error::damaged("keys", "the server has lost commits that it acknowledged");
            return Err(lost.into());
        }
        let clock =
            ServerClock { wall: row.try_get(2)?, skew: row.try_get(3)?, vouched: row.try_get(4)? };
        Ok(Standing {
            is_listed: has_heard.is_some(),
            heard,
            clock,
            is_recovering: row.try_get(5)?,
        })
    }

    /// A new handle cannot tell a gap in time from a step of the server's clock. If a handle that
    /// could may still be there, this gives it the time of one renewal to take the step up.
    pub(super) fn await_witness(&self, connection: &mut Connection) -> Result<(), Fault> {
        let started = Moment::now();
        while started.elapsed() < LONGEST_PERIOD + Duration::from_secs(1) {
            let Standing { clock, is_recovering, .. } = self.standing(connection)?;
            let witnesses = if is_recovering {
                "SELECT FROM @.leases"
            } else {
                "SELECT FROM @.leases JOIN pg_stat_activity ON pid = backend"
            };
            if !clock.has_gap() || connection.query(Query::new(witnesses))?.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// It touches no key, and waits for neither the disk nor a standby. If a crash undoes it, that
    /// crash begins every lease anew. Only the first must be durable, or there would be no lease.
    pub(super) fn renew(&self, connection: &mut Connection, time: &Time) -> Result<(), Fault> {
        let asked = Moment::now();
        // Behind a pooler, the server can change under a connection, so this checks each time.
        let Standing { is_listed, heard, clock, is_recovering } = self.standing(connection)?;
        let skew = time.skew_for(clock, asked);
        if skew != clock.skew {
            let correct =
                Query::new("UPDATE @.ledger SET skew = $1 WHERE skew = $2 RETURNING skew");
            if connection.transact(correct.bind(skew).bind(clock.skew))?.is_empty() {
                return Err(Fault::Conflict);
            }
            tracing::debug!(millis = clock.skew - skew, "took up a step of PostgreSQL's clock");
        }
        time.adopt(clock.wall, skew, asked);

        let renewal = Query::new(
            "WITH earlier AS (DELETE FROM @.recoveries WHERE server_started <> pg_postmaster_start_time()),
                recovered AS (INSERT INTO @.recoveries SELECT pg_postmaster_start_time(), $2 WHERE $5)
            INSERT INTO @.leases VALUES ($1, $2, $3, $4, pg_backend_pid())
            ON CONFLICT (owner) DO UPDATE SET backend = excluded.backend,
                renewed = greatest(leases.renewed, $2), heard = greatest(leases.heard, $4)
            RETURNING CASE WHEN $6 THEN set_config('synchronous_commit', 'off', true) END",
        );
        let renewal = renewal.bind(self.owner).bind(time.estimate());
        let length = column(millis(self.length));
        connection
            .transact(renewal.bind(length).bind(heard).bind(is_recovering).bind(is_listed))?;
        *self.renewed.lock() = Some(asked);
        Ok(())
    }

    /// Ends the lease now. Whatever the handle still holds is in doubt from here on. The time that
    /// it vouched for is kept to the second, so that handles which close together seldom queue.
    pub(super) fn resign(&self, connection: &mut Connection) -> Result<(), Fault> {
        let resignation = Query::new(
            "WITH ended AS (DELETE FROM @.leases WHERE owner = $1 RETURNING renewed)
            UPDATE @.ledger SET closed = renewed FROM ended WHERE closed < renewed - 1000",
        );
        connection.transact(resignation.bind(self.owner)).map(drop)
    }
}
