//! Finds a server that takes writes, keeps a few connections to it, and tries again on new ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::address::Address;
use super::connection::Connection;
use super::fault::Fault;
use super::reactor::Reactor;
use crate::error::Result;

/// One for commits, one for upkeep, and one for a listing.
const MOST_IDLE: usize = 3;
/// Routers forget idle connections without a word.
const LONGEST_IDLE: Duration = Duration::from_mins(1);
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(200)];

pub(crate) struct Pool {
    servers: Arc<Servers>,
    busy_timeout: Duration,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

/// What the pools of one handle share.
struct Servers {
    address: Address,
    reactor: Arc<Reactor>,
    /// The endpoint that worked last.
    favourite: AtomicUsize,
    may_prepare: AtomicBool,
}

impl Pool {
    pub(crate) fn new(url: &str, busy_timeout: Duration) -> Result<Self> {
        let address = Address::parse(url)?;
        let (reactor, may_prepare) = (Reactor::start()?, (!address.is_pooled).into());
        let servers = Arc::new(Servers { address, reactor, favourite: 0.into(), may_prepare });
        Ok(Self { servers, busy_timeout, idle: Mutex::default() })
    }

    /// A pool for the same servers, with connections of its own that wait for `longest` at most.
    pub(crate) fn apart(&self, longest: Duration) -> Self {
        let busy_timeout = self.busy_timeout.min(longest);
        Self { servers: self.servers.clone(), busy_timeout, idle: Mutex::default() }
    }

    pub(crate) fn schema(&self) -> &str {
        &self.servers.address.schema
    }

    /// A new connection to the first of the URL's servers that is a primary.
    pub(crate) fn dial(&self) -> Result<Connection, Fault> {
        let Servers { address, reactor, favourite, may_prepare } = &*self.servers;
        let (count, first) = (address.endpoints.len(), favourite.load(Relaxed));
        let mut failure = Fault::lost("there is no server to try");
        for index in (first..first + count).map(|index| index % count) {
            match Connection::open(reactor, address, &address.endpoints[index], self.busy_timeout) {
                Ok(mut connection) => {
                    favourite.store(index, Relaxed);
                    connection.may_prepare = may_prepare.load(Relaxed);
                    return Ok(connection);
                }
                Err(fault) => failure = fault,
            }
        }
        Err(failure)
    }

    /// Runs `work` until it succeeds, fails for good, or has had two tries and `persistence` has
    /// passed. A new connection must pass `admit` first.
    pub(crate) fn retry<T>(
        &self,
        persistence: Duration,
        admit: impl Fn(&mut Connection) -> Result<(), Fault>,
        mut work: impl FnMut(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        let (started, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            let tried = self.take(&admit).and_then(|mut connection| {
                let tried = work(&mut connection);
                self.keep(connection);
                tried
            });
            let fault = match tried {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            if matches!(fault, Fault::Unprepared) {
                self.servers.may_prepare.store(false, Relaxed);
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

    fn take(
        &self,
        admit: impl Fn(&mut Connection) -> Result<(), Fault>,
    ) -> Result<Connection, Fault> {
        let mut idle = self.idle.lock();
        idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        if let Some((connection, _)) = idle.pop() {
            return Ok(connection);
        }
        drop(idle);
        let mut connection = self.dial()?;
        admit(&mut connection).map(|()| connection)
    }

    pub(crate) fn keep(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if connection.is_reusable() && idle.len() < MOST_IDLE {
            idle.push((connection, Instant::now()));
        }
    }
}
