//! The store for several hosts: one schema of a PostgreSQL database.
//!
//! The server keeps rows and the time, and decides nothing. A handle lives for as long as it
//! renews its lease, which it does in [`maintain`](Store::maintain).

mod calls;
mod client;
mod commit;
mod draft;
mod import;
mod lease;
mod pool;
mod row;
mod scan;
mod schema;
mod snapshot;
mod time;
mod upkeep;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::client::Address;
use self::client::{Connection, Outcome};
pub(crate) use self::import::import;
use self::lease::Lease;
use self::pool::Pool;
use self::row::Row;
use self::schema::Found;
use self::time::Time;
use self::writer::Writer;
use super::{Effort, Export, Failure, Filter, Group, Pages, Progress, Store, Totals, Verification};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::proto::{Answer, Entry, Facts, Millis, Op, Record, Ticket};

pub(crate) struct Options {
    /// Only a manual one is read.
    pub clock: Clock,
    /// Random, as is the next.
    pub owner: i64,
    /// For the ledger, if it has to be made.
    pub ledger_id: i64,
    pub pid: u32,
    pub actor: String,
    pub busy_timeout: Duration,
    pub lease: Duration,
}

pub(crate) struct PostgresStore {
    pool: Pool,
    ledger_id: i64,
    owner: i64,
    pid: u32,
    actor: String,
    busy_timeout: Duration,
    time: Time,
    lease: Lease,
    writer: Mutex<Writer>,
}

impl PostgresStore {
    pub(crate) fn connect(address: Address, options: Options, create: bool) -> Result<Self> {
        let Options { clock, owner, mut ledger_id, pid, actor, busy_timeout, lease } = options;
        let pool = Pool::new(address, busy_timeout);
        let mut connection = pool.dial()?;
        match schema::find(&mut connection, &pool.address)? {
            Found::Ledger(id) => ledger_id = id,
            Found::Nothing { has_schema } if create => {
                schema::create(&mut connection, has_schema, ledger_id, None)?;
            }
            Found::Nothing { .. } => return Err(Error::NotFound(schema::label(&pool.address))),
        }
        connection.commit(None)?;

        let (time, lease, writer) = (Time::new(&clock), Lease::new(lease), Mutex::default());
        let store = Self { pool, ledger_id, owner, pid, actor, busy_timeout, time, lease, writer };
        store.renew(&mut connection)?;
        store.pool.keep(connection);
        Ok(store)
    }

    /// Runs `work`, again on a new connection if need be, for up to the busy timeout.
    fn retry<T>(&self, work: impl FnMut(&mut Connection) -> Outcome<T>) -> Result<T> {
        self.pool.retry(self.busy_timeout, |fresh| self.check_history(fresh).map(drop), work)
    }

    /// What the rows of this handle's `serial`th commit carry. Never zero, which means absent.
    fn version(&self, serial: i64) -> i64 {
        xxh3_64_with_seed(&serial.to_le_bytes(), self.owner()).cast_signed() | 1
    }

    fn owns(&self, ticket: Ticket) -> bool {
        ticket.owner == self.owner()
    }

    /// Whether `holder`, who holds `row`, is alive.
    fn lives(&self, holder: Ticket, row: &Row) -> bool {
        self.owns(holder) || row.lives
    }

    /// The facts for a decision that writes nothing.
    fn facts(&self, record: Option<&Record<'_>>, row: &Row, now: Millis) -> Facts<'_> {
        let holder_lives =
            record.and_then(Record::hold).is_some_and(|hold| self.lives(hold.ticket, row));
        Facts { holder_lives, pid: self.pid, actor: &self.actor, ..Facts::at(now) }
    }
}

impl Store for PostgresStore {
    fn owner(&self) -> u64 {
        self.owner.cast_unsigned()
    }

    fn apply(&self, group: &Group<'_>) -> Result<Vec<Result<Answer>>, Failure> {
        self.commit(group)
    }

    /// Any host can expire a key, so no answer is certain without asking, and asking is cheaper
    /// in a group.
    fn peek(&self, _: &Op, _: bool) -> Option<Answer> {
        None
    }

    fn scan(self: Arc<Self>, filter: Filter) -> Pages<'static, Entry> {
        self.entries(filter)
    }

    fn totals(&self) -> Result<Totals> {
        self.retry(|connection| self.count_all(connection))
    }

    fn maintain(&self, effort: Effort) -> Result<Progress> {
        self.step(effort)
    }

    fn export(&self) -> Result<Export<'_>> {
        self.freeze()
    }

    fn verify(&self) -> Result<Verification> {
        self.check_all()
    }

    fn compact(&self) -> Result<()> {
        self.retry(upkeep::compact)
    }

    /// It does not wait for a server that is down: the lease runs out anyway.
    fn close(&self) -> Result<()> {
        self.pool.retry(Duration::ZERO, |_| Ok(()), |connection| self.resign(connection))
    }
}
