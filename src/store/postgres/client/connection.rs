//! One connection. It keeps no state in the session but a few prepared statements, which it can do
//! without, so that it works behind a transaction pooler.

use std::borrow::Cow;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Row, Statement};

use super::address::{Address, Endpoint};
use super::fault::Fault;
use super::query::{Query, only};
use super::reactor::{Reactor, Waiter};

/// On top of any wait for a lock, the time that a server has to answer.
const GRACE: Duration = Duration::from_secs(2);
/// The server's timeouts are milliseconds in 32 bits.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// The time that even a slow server needs, at most, to get through this many bytes.
fn allowance(weight: u64) -> Duration {
    Duration::from_secs(weight >> 19).min(LONGEST_TIMEOUT)
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    InTransaction,
    Broken,
}

pub(crate) struct Connection {
    /// `None` only while closing.
    client: Option<Client>,
    traffic: Pin<Box<dyn Future<Output = Result<(), tokio_postgres::Error>> + Send>>,
    waiter: Waiter,
    state: State,
    /// In quotes.
    schema: String,
    lock_timeout: Duration,
    prepared: Vec<(Cow<'static, str>, Statement)>,
    pub(super) may_prepare: bool,
    /// Whether `READ COMMITTED` is the session's default.
    reads_committed: bool,
}

fn dial(to: &Endpoint, waiter: &mut Waiter, patience: Duration) -> io::Result<Box<dyn Socket>> {
    #[cfg(unix)]
    if to.host.starts_with('/') {
        let connect = tokio::net::UnixStream::connect(format!("{}/.s.PGSQL.{}", to.host, to.port));
        return Ok(Box::new(waiter.wait(patience, connect)??));
    }
    let mut failure = io::Error::other("the host has no address");
    for address in waiter.wait(patience, lookup_host((to.host.as_str(), to.port)))?? {
        match waiter.wait(patience, TcpStream::connect(address)).flatten() {
            Ok(stream) => return stream.set_nodelay(true).map(|()| Box::new(stream) as _),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Connection {
    /// Fails unless the server takes writes, since a standby's answers would be out of date.
    pub(super) fn open(
        reactor: &Arc<Reactor>,
        address: &Address,
        endpoint: &Endpoint,
        busy_timeout: Duration,
    ) -> Result<Self, Fault> {
        let lock_timeout = busy_timeout.clamp(Duration::from_millis(1), LONGEST_TIMEOUT);
        let patience = address.connect_timeout.unwrap_or(lock_timeout + GRACE).min(LONGEST_TIMEOUT);
        let (_entered, mut waiter) = (reactor.enter(), Waiter::new(reactor));
        let socket = dial(endpoint, &mut waiter, patience)?;
        let mut tls = endpoint.tls.clone();
        let Ok(tls) = MakeTlsConnect::<Box<dyn Socket>>::make_tls_connect(&mut tls, &endpoint.name);
        let (client, traffic) =
            waiter.wait(patience, endpoint.login.connect_raw(socket, tls))??;
        let mut connection = Self {
            client: Some(client),
            traffic: Box::pin(traffic),
            waiter,
            state: State::Idle,
            schema: format!("\"{}\"", address.schema),
            lock_timeout,
            prepared: Vec::new(),
            may_prepare: false,
            reads_committed: false,
        };

        let settings = only(connection.query(Query::new(
            "SELECT current_setting('transaction_read_only')::bool, current_setting('fsync')::bool,
                current_setting('transaction_isolation') = 'read committed'",
        ))?)?;
        if settings.try_get(0)? {
            return Err(Fault::lost("the server is read-only"));
        }
        if !settings.try_get::<_, bool>(1)? {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can undo commits");
        }
        connection.reads_committed = settings.try_get(2)?;
        Ok(connection)
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.state == State::Idle
    }

    pub(crate) fn lock_timeout(&self) -> String {
        self.lock_timeout.as_millis().to_string()
    }

    /// Runs one statement, which commits by itself unless a transaction is open.
    pub(crate) fn query(&mut self, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        Ok(self.pipeline(&[query])?.swap_remove(0))
    }

    /// Runs and commits one statement at `READ COMMITTED`, in the cheapest way.
    pub(crate) fn autocommit(&mut self, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        if self.reads_committed { self.query(query) } else { self.transact(query) }
    }

    /// Opens a transaction and runs its first statement, in one round trip.
    pub(crate) fn begin(&mut self, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        self.state = State::InTransaction;
        Ok(self.pipeline(&[Query::new(BEGIN), self.settings(), query])?.swap_remove(2))
    }

    /// Opens a transaction that sees one moment. It blocks no writer, so it may stand idle.
    pub(crate) fn begin_snapshot(&mut self) -> Result<(), Fault> {
        self.state = State::InTransaction;
        let begin = Query::new("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        self.pipeline(&[begin, self.settings(), self.idling(u64::MAX)]).map(drop)
    }

    /// Lets the open transaction stand idle while this many bytes are prepared or sent.
    pub(crate) fn allow_pause(&mut self, weight: u64) -> Result<(), Fault> {
        self.query(self.idling(weight)).map(drop)
    }

    /// Runs the open transaction's last statement, if it has one, and commits, in one round trip.
    pub(crate) fn commit(&mut self, last: Option<Query<'_>>) -> Result<Vec<Row>, Fault> {
        let queries: Vec<_> = last.into_iter().chain([Query::new("COMMIT")]).collect();
        let mut rows = self.pipeline(&queries)?;
        self.state = State::Idle;
        Ok(rows.swap_remove(0))
    }

    /// Runs one statement under the settings of a transaction, in one round trip.
    pub(crate) fn transact(&mut self, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        let queries = [Query::new(BEGIN), self.settings(), query, Query::new("COMMIT")];
        Ok(self.pipeline(&queries)?.swap_remove(2))
    }

    /// Reads under the settings of a transaction: the open one, or else one of its own.
    pub(crate) fn read(&mut self, query: Query<'_>) -> Result<Vec<Row>, Fault> {
        if self.state == State::Idle { self.transact(query) } else { self.query(query) }
    }

    /// Runs statements that take no parameters, and get through about `weight` bytes.
    pub(crate) fn script(&mut self, sql: &str, weight: u64) -> Result<(), Fault> {
        let sql = sql.replace('@', &self.schema);
        self.exchange(weight, async |client| client.batch_execute(&sql).await)
    }

    /// Without statistics, the planner would gather and sort a whole range to read one page of it.
    fn settings(&self) -> Query<'static> {
        Query::new(format!(
            "SELECT set_config('lock_timeout', '{}', true),
                set_config('idle_in_transaction_session_timeout', '{}', true),
                set_config('tcp_user_timeout', '{}', true),
                set_config('jit', 'off', true), set_config('enable_bitmapscan', 'off', true),
                CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'
                    THEN set_config('synchronous_commit', 'on', true) END",
            self.lock_timeout(),
            self.idle_timeout().as_millis(),
            (self.lock_timeout + GRACE).as_millis(),
        ))
    }

    /// A client that freezes with keys locked is cut off before others give up waiting for them.
    fn idle_timeout(&self) -> Duration {
        (self.lock_timeout / 2).max(GRACE)
    }

    fn idling(&self, weight: u64) -> Query<'static> {
        let timeout = (self.idle_timeout() + allowance(weight)).as_millis();
        Query::new(format!("SET LOCAL idle_in_transaction_session_timeout = {timeout}"))
    }

    /// Sends all the statements before it waits for any answer.
    fn pipeline(&mut self, queries: &[Query<'_>]) -> Result<Vec<Vec<Row>>, Fault> {
        let hot = queries.iter().find(|query| query.is_hot && self.may_prepare);
        let prepared = hot.map(|query| self.prepare(query)).transpose()?;
        let schema = self.schema.clone();
        let run = async |client: &Client, query: &Query<'_>| {
            let rows = if let Some(statement) = prepared.as_ref().filter(|_| query.is_hot) {
                client.query_raw(statement, &query.params).await
            } else {
                let params = query.params.iter().map(|param| (param, param.1.clone()));
                client.query_typed_raw(&query.sql.replace('@', &schema), params).await
            };
            rows?.try_collect().await
        };
        let weight = queries.iter().map(|query| query.weight).max().unwrap_or(0);
        self.exchange(weight, async |client| {
            join_all(queries.iter().map(|query| run(client, query))).await.into_iter().collect()
        })
    }

    fn prepare(&mut self, query: &Query<'_>) -> Result<Statement, Fault> {
        if let Some((_, statement)) = self.prepared.iter().find(|(sql, _)| *sql == query.sql) {
            return Ok(statement.clone());
        }
        let sql = query.sql.replace('@', &self.schema);
        let types: Vec<_> = query.params.iter().map(|param| param.1.clone()).collect();
        let statement =
            self.exchange(0, async |client| client.prepare_typed(&sql, &types).await)?;
        self.prepared.push((query.sql.clone(), statement.clone()));
        Ok(statement)
    }

    fn exchange<T>(
        &mut self,
        weight: u64,
        talk: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Fault> {
        let closed = || Fault::lost("the connection is closed");
        let before = std::mem::replace(&mut self.state, State::Broken);
        let client = self.client.as_ref().filter(|_| before != State::Broken).ok_or_else(closed)?;
        let ended =
            self.traffic.as_mut().map(|end| Err(end.map_or_else(Fault::from, |()| closed())));
        let said = future::or(talk(client).map(|said| Ok(said?)), ended);
        let said = self.waiter.wait(self.lock_timeout + GRACE + allowance(weight), said)?;
        if matches!(said, Ok(_) | Err(Fault::Conflict)) {
            self.state = before;
        }
        said
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Without a goodbye, the server logs a complaint. One poll sends it.
        self.client = None;
        if self.state != State::Broken {
            let _ = self.waiter.wait(GRACE, future::poll_once(&mut self.traffic));
        }
    }
}
