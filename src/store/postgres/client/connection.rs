//! One connection. It keeps no state in the session but a few prepared statements, which it can do
//! without, so that it works behind a transaction pooler.

use std::borrow::Cow;
use std::pin::Pin;
use std::time::Duration;

use futures_lite::future;
use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Row, Statement};

use super::address::Endpoint;
use super::wire::Wire;
use super::{Address, Fault, Outcome, Query};

/// On top of any wait for a lock, the time that a server has to answer.
const GRACE: Duration = Duration::from_secs(2);
/// The server's timeouts are milliseconds in 32 bits.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

/// The time that even a slow server needs, at most, to get through this many bytes.
fn allowance(weight: u64) -> Duration {
    Duration::from_secs(weight >> 19).min(LONGEST_TIMEOUT)
}

pub(crate) struct Connection {
    /// `None` only while closing.
    client: Option<Client>,
    traffic: Pin<Box<dyn Future<Output = Result<(), tokio_postgres::Error>> + Send>>,
    wire: Wire,
    schema: String,
    lock_timeout: Duration,
    patience: Duration,
    prepared: Vec<(Cow<'static, str>, Statement)>,
    pub may_prepare: bool,
    in_transaction: bool,
    is_broken: bool,
}

impl Connection {
    pub(crate) fn open(
        address: &Address,
        endpoint: &Endpoint,
        busy_timeout: Duration,
    ) -> Outcome<Self> {
        let lock_timeout = busy_timeout.clamp(Duration::from_millis(1), LONGEST_TIMEOUT);
        let patience = address.config.get_connect_timeout().copied();
        let patience = patience.unwrap_or(lock_timeout + GRACE).min(LONGEST_TIMEOUT);
        let wire = Wire::new(endpoint.dial(patience)?);
        wire.set_patience(patience)?;

        let Ok(tls) =
            MakeTlsConnect::<Wire>::make_tls_connect(&mut endpoint.tls.clone(), &endpoint.name);
        let mut config = address.config.clone();
        config.ssl_mode(endpoint.ssl_mode);
        let (client, traffic) = wire.drive(config.connect_raw(wire.clone(), tls))??;
        Ok(Self {
            client: Some(client),
            traffic: Box::pin(traffic),
            wire,
            schema: address.quoted_schema(),
            lock_timeout,
            patience,
            prepared: Vec::new(),
            may_prepare: true,
            in_transaction: false,
            is_broken: false,
        })
    }

    pub(crate) fn is_reusable(&self) -> bool {
        !self.is_broken && !self.in_transaction
    }

    pub(crate) fn lock_timeout(&self) -> String {
        self.lock_timeout.as_millis().to_string()
    }

    /// Runs one statement, which commits by itself unless a transaction is open.
    pub(crate) fn query(&mut self, query: Query<'_>) -> Outcome<Vec<Row>> {
        Ok(self.pipeline(&[query])?.pop().unwrap_or_default())
    }

    /// Opens a transaction and runs its first statement, in one round trip.
    pub(crate) fn begin(&mut self, query: Query<'_>) -> Outcome<Vec<Row>> {
        let [begin, settings] = self.opening("BEGIN ISOLATION LEVEL READ COMMITTED");
        Ok(self.pipeline(&[begin, settings, query])?.swap_remove(2))
    }

    /// Opens a transaction that sees one moment. It blocks no writer, so it may stand idle.
    pub(crate) fn begin_snapshot(&mut self) -> Outcome<()> {
        let [begin, settings] = self.opening("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
        self.pipeline(&[begin, settings, self.idling(u64::MAX)]).map(drop)
    }

    /// Lets the open transaction stand idle while this many bytes are prepared or sent.
    pub(crate) fn allow_pause(&mut self, weight: u64) -> Outcome<()> {
        self.query(self.idling(weight)).map(drop)
    }

    /// Runs the open transaction's last statement, if it has one, and commits, in one round trip.
    pub(crate) fn commit(&mut self, last: Option<Query<'_>>) -> Outcome<Vec<Row>> {
        let queries: Vec<_> = last.into_iter().chain([Query::new("COMMIT")]).collect();
        let mut rows = self.pipeline(&queries)?;
        self.in_transaction = false;
        Ok(rows.swap_remove(0))
    }

    /// Runs one statement under the settings of a transaction, in one round trip.
    pub(crate) fn transact(&mut self, query: Query<'_>) -> Outcome<Vec<Row>> {
        let [begin, settings] = self.opening("BEGIN ISOLATION LEVEL READ COMMITTED");
        let mut rows = self.pipeline(&[begin, settings, query, Query::new("COMMIT")])?;
        self.in_transaction = false;
        Ok(rows.swap_remove(2))
    }

    /// Runs statements that take no parameters.
    pub(crate) fn script(&mut self, sql: &str) -> Outcome<()> {
        let sql = sql.replace('@', &self.schema);
        self.exchange(0, async |client| client.batch_execute(&sql).await)
    }

    fn opening(&mut self, begin: &'static str) -> [Query<'static>; 2] {
        self.in_transaction = true;
        let settings = Query::new(format!(
            "SELECT set_config('lock_timeout', '{}', true),
                set_config('idle_in_transaction_session_timeout', '{}', true),
                set_config('tcp_user_timeout', '{}', true),
                set_config('jit', 'off', true),
                CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'
                    THEN set_config('synchronous_commit', 'on', true) END",
            self.lock_timeout(),
            self.idle_timeout().as_millis(),
            (self.lock_timeout + GRACE).as_millis(),
        ));
        [Query::new(begin), settings]
    }

    /// A client that freezes with keys locked is cut off before others give up waiting for them.
    fn idle_timeout(&self) -> Duration {
        (self.lock_timeout / 2).max(GRACE)
    }

    fn idling(&self, weight: u64) -> Query<'static> {
        let timeout = (self.idle_timeout() + allowance(weight)).as_millis();
        Query::new(format!("SET LOCAL idle_in_transaction_session_timeout = {timeout}"))
    }

    /// Sends all the statements before reading any answer. Only the last with parameters may be
    /// large, or give much, since a write does not yield to a read.
    fn pipeline(&mut self, queries: &[Query<'_>]) -> Outcome<Vec<Vec<Row>>> {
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

    fn prepare(&mut self, query: &Query<'_>) -> Outcome<Statement> {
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
    ) -> Outcome<T> {
        let closed = || Fault::lost("the connection is closed");
        let client = self.client.as_ref().filter(|_| !self.is_broken).ok_or_else(closed)?;
        self.is_broken = true;
        let patience = self.lock_timeout + GRACE + allowance(weight);
        if patience != self.patience {
            self.wire.set_patience(patience)?;
            self.patience = patience;
        }

        let ended =
            self.traffic.as_mut().map(|end| Err(end.map_or_else(Fault::from, |()| closed())));
        let outcome = self.wire.drive(future::or(talk(client).map(|said| Ok(said?)), ended))?;
        self.is_broken = !matches!(outcome, Ok(_) | Err(Fault::Conflict));
        outcome
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Without a goodbye, the server logs a complaint. One poll sends it, and reads nothing.
        self.client = None;
        if !self.is_broken {
            let _ = self.wire.drive(future::poll_once(&mut self.traffic));
        }
    }
}
