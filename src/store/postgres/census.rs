//! Counts unsettled keys as of one moment, and reads only those that are stored as in progress.

use std::time::Duration;

use super::client::{Connection, Fault, Query, only};
use super::link::{Link, Moment};
use super::scan::Cursor;
use super::schema::{column, state_name};
use crate::proto::State;
use crate::store::{Census, Filter};

/// A doubt that is forgotten counts for nothing, even before it is swept.
const RESTING: &str = "SELECT scope, state, sum(keys)::bigint, (
        SELECT since FROM @.resting
        WHERE scope = parts.scope AND state = parts.state AND coalesce(expires > $1, true)
        ORDER BY since LIMIT 1)
    FROM (
        TABLE @.cohorts UNION ALL SELECT scope, state, -1 FROM @.resting WHERE expires <= $1
    ) AS parts GROUP BY scope, state HAVING sum(keys) > 0";

pub(super) fn census(connection: &mut Connection, link: &Link) -> Result<Census, Fault> {
    connection.begin_snapshot()?;
    let (asked, mut census) = (Moment::now(), Census::default());
    // Without statistics, the planner would take a third of the keys to be forgotten doubts.
    let begin = Query::new("SELECT @.wall(), set_config('enable_seqscan', 'off', true)");
    let wall = only(connection.query(begin)?)?.try_get(0)?;
    let now = column(link.time.hear(wall, asked)?);
    for row in connection.query(Query::new(RESTING).bind(now))? {
        let (name, keys): (&str, i64) = (row.try_get(1)?, row.try_get(2)?);
        let since = row.try_get::<_, Option<i64>>(3)?.unwrap_or(now);
        let age = Duration::from_millis(now.saturating_sub(since).try_into().unwrap_or(0));
        if let Some(state) = Census::STATES.into_iter().find(|&state| state_name(state) == name) {
            census.add(row.try_get(0)?, state, keys.unsigned_abs(), age);
        }
    }

    // Whether such a key is really in doubt depends on its holder and its deadline.
    let mut cursor = Cursor::new(Filter { states: vec![State::InProgress], ..Filter::default() });
    while let Some(entries) = cursor.next_entries(connection, link)? {
        for entry in &entries {
            census.add_entry(entry);
        }
    }
    connection.commit(None).map(|_| census)
}
