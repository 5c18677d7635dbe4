//! A handle's tie to its ledger: its connections, its lease, and the ledger's time.

mod lease;
mod time;

use std::time::Duration;

use self::lease::Lease;
pub(super) use self::lease::{REMEMBERED, may_be_forgotten};
pub(super) use self::time::Moment;
use self::time::Time;
use super::client::{Connection, Fault, Pool};
use super::schema::{self, Found, Row};
use crate::error::{Error, Result};
use crate::proto::{Facts, Millis, Record, Ticket};
use crate::store::Options;

pub(super) struct Link {
    pub ledger_id: i64,
    /// Names this handle in its tickets, its lease and its commits.
    pub owner: i64,
    pub time: Time,
    options: Options,
    pool: Pool,
    /// For renewals alone, so that they wait behind nothing, and soon give up on a silent network.
    renewals: Pool,
    lease: Lease,
}

impl Link {
    pub(super) fn open(url: &str, options: Options, lease: Duration, create: bool) -> Result<Self> {
        let pool = Pool::new(url, options.busy_timeout)?;
        let (mut connection, name) = (pool.dial()?, pool.schema());
        let [owner, mut ledger_id] = [(); 2].map(|()| options.entropy.draw().cast_signed());
        match schema::find(&mut connection, name)? {
            Found::Ledger => ledger_id = schema::open(&mut connection, name)?,
            vacant if create => schema::create(&mut connection, vacant, ledger_id, None)?,
            _ => return Err(Error::NotFound(schema::label(name))),
        }
        connection.commit(None)?;

        let (time, lease) = (Time::new(&options.clock), Lease::new(ledger_id, owner, lease));
        lease.await_witness(&mut connection)?;
        pool.keep(connection);
        let renewals = pool.apart(lease.period());
        let link = Self { ledger_id, owner, time, options, pool, renewals, lease };
        link.renew(link.options.busy_timeout)?;
        Ok(link)
    }

    /// Runs `work`, again on a new connection if need be, for up to the busy timeout.
    pub(super) fn retry<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let mut is_stepped = false;
        let admit = |fresh: &mut Connection| self.lease.check(fresh);
        self.pool.retry(self.options.busy_timeout, admit, |connection| {
            // Others would find a new claim in doubt if it came under a lease that had run out.
            if is_stepped || self.lease.is_overdue() {
                self.lease.renew(connection, &self.time)?;
            }
            work(connection).inspect_err(|fault| is_stepped = matches!(fault, Fault::ClockStepped))
        })
    }

    /// A connection to keep, with the time freshly told.
    pub(super) fn dial(&self) -> Result<Connection, Fault> {
        let mut connection = self.pool.dial()?;
        self.lease.renew(&mut connection, &self.time).map(|()| connection)
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.lease.period()
    }

    pub(super) fn renew(&self, persistence: Duration) -> Result<()> {
        let renew = |connection: &mut Connection| self.lease.renew(connection, &self.time);
        self.renewals.retry(persistence, |_| Ok(()), renew)
    }

    /// It does not wait for a server that is down, since the lease runs out anyway.
    pub(super) fn resign(&self) -> Result<()> {
        self.pool.retry(Duration::ZERO, |_| Ok(()), |connection| self.lease.resign(connection))
    }

    /// Notes that the server has acknowledged this handle's `serial`th commit.
    pub(super) fn hear_of(&self, serial: i64) {
        self.lease.hear_of(serial);
    }

    pub(super) fn has_committed(&self) -> bool {
        self.lease.has_committed()
    }

    pub(super) fn owns(&self, ticket: Ticket) -> bool {
        ticket.owner == self.owner.cast_unsigned()
    }

    /// Whether `holder`, who holds `row`, is alive.
    pub(super) fn lives(&self, holder: Ticket, row: &Row) -> bool {
        self.owns(holder) || row.lives
    }

    /// The facts for a decision that writes nothing.
    pub(super) fn facts(&self, record: Option<&Record<'_>>, row: &Row, now: Millis) -> Facts<'_> {
        let holder_lives =
            record.and_then(Record::hold).is_some_and(|hold| self.lives(hold.ticket, row));
        let Options { pid, ref actor, .. } = self.options;
        Facts { holder_lives, wall_lead: self.time.wall_lead(), pid, actor, ..Facts::at(now) }
    }
}
