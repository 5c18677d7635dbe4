//! Finds a server that takes writes, keeps a few connections to it, and tries again on new ones.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client::{Address, Connection, Fault, Outcome, Query, only};
use crate::error::Result;

/// One for commits, one for upkeep, and one for a listing.
const MOST_IDLE: usize = 3;
/// Routers forget idle connections without a word.
const LONGEST_IDLE: Duration = Duration::from_mins(1);
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(200)];

pub(super) struct Pool {
    pub address: Address,
    busy_timeout: Duration,
    idle: Mutex<Vec<(Connection, Instant)>>,
    /// The endpoint that worked last.
    favourite: AtomicUsize,
    may_prepare: AtomicBool,
}

impl Pool {
    pub(super) fn new(address: Address, busy_timeout: Duration) -> Self {
        let (idle, favourite) = Default::default();
        Self { address, busy_timeout, idle, favourite, may_prepare: true.into() }
    }

    /// A new connection to the first of the URL's servers that is a primary.
    pub(super) fn dial(&self) -> Outcome<Connection> {
        let (count, first) = (self.address.endpoints.len(), self.favourite.load(Relaxed));
        let mut outcome = Err(Fault::lost("there is no server to try"));
        for index in (first..first + count).map(|index| index % count) {
            outcome = self.dial_one(index);
            if outcome.is_ok() {
                self.favourite.store(index, Relaxed);
                break;
            }
        }
        outcome
    }

    fn dial_one(&self, index: usize) -> Outcome<Connection> {
        let endpoint = &self.address.endpoints[index];
        let mut connection = Connection::open(&self.address, endpoint, self.busy_timeout)?;
        connection.may_prepare = self.may_prepare.load(Relaxed);
        let settings = Query::new(
            "SELECT current_setting('transaction_read_only')::bool, current_setting('fsync')::bool",
        );
        let settings = only(connection.query(settings)?)?;
        // A standby's answers would be out of date.
        if settings.try_get(0)? {
            return Err(Fault::lost("the server is read-only"));
        }
        if !settings.try_get::<_, bool>(1)? {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can undo commits");
        }
        Ok(connection)
    }

    /// Runs `work` until it succeeds, fails for good, or has had two tries and `persistence` has
    /// passed. A new connection must pass `admit` first.
    pub(super) fn retry<T>(
        &self,
        persistence: Duration,
        admit: impl Fn(&mut Connection) -> Outcome<()>,
        mut work: impl FnMut(&mut Connection) -> Outcome<T>,
    ) -> Result<T> {
        let (started, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            let outcome = self.take(&admit).and_then(|mut connection| {
                let outcome = work(&mut connection);
                self.keep(connection);
                outcome
            });
            let fault = match outcome {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            if matches!(fault, Fault::Unprepared) {
                self.may_prepare.store(false, Relaxed);
            }
            if matches!(fault, Fault::Unprepared | Fault::Lost(_)) {
                // What befell one connection has probably befallen the others.
                self.idle.lock().clear();
            }
            if !fault.is_passing() || !pause.is_zero() && started.elapsed() >= persistence {
                return Err(fault.into());
            }
            std::thread::sleep(pause);
            pause = (pause * 2).clamp(PAUSES[0], PAUSES[1]);
        }
    }

    fn take(&self, admit: impl Fn(&mut Connection) -> Outcome<()>) -> Outcome<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        if let Some((connection, _)) = idle.pop() {
            return Ok(connection);
        }
        drop(idle);
        let mut connection = self.dial()?;
        admit(&mut connection).map(|()| connection)
    }

    pub(super) fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if connection.is_reusable() && idle.len() < MOST_IDLE {
            idle.push((connection, Instant::now()));
        }
    }
}
