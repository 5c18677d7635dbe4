//! A record as a row of the `keys` table.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

use crate::error::{Error, Result};
use crate::proto::{Millis, NEVER, NameRef, QueuePlace, Record, State};
use crate::store::postgres::client::{Fault, Query};

/// Like the byte that ends a scope's segment, UTF-8 never uses it. So ids never collide, and
/// those of a scope, with the scopes inside it, are one range.
const KEY_START: u8 = 0xFE;

pub(crate) type Id = Vec<u8>;
pub(crate) type Rows = BTreeMap<Id, Row>;

/// Like an id, with another byte that UTF-8 never uses.
pub(crate) fn lane_of(record: &Record<'_>) -> Option<Id> {
    record.in_lane.map(|lane| [record.name.scope(), &[0xFD], lane.name.as_bytes()].concat())
}

/// When a key that is accepted, paused or in doubt became so.
pub(crate) fn resting_since(record: &Record<'_>) -> Option<i64> {
    (!record.is_settled() && record.state() != State::InProgress).then(|| column(record.since))
}

pub(crate) fn id_of(name: NameRef<'_>) -> Id {
    [name.scope(), &[KEY_START], name.key()].concat()
}

/// A time as SQL holds it. One that never comes stays later than all that do.
pub(crate) fn column(time: Millis) -> i64 {
    match time {
        NEVER => i64::MAX,
        _ => time.try_into().unwrap_or(i64::MAX).min(i64::MAX - 1),
    }
}

/// The names are part of the format, whatever `Display` may come to say.
pub(crate) fn state_name(state: State) -> &'static str {
    match state {
        State::Accepted => "accepted",
        State::InProgress => "in progress",
        State::Completed => "completed",
        State::Refused => "refused",
        State::InDoubt => "in doubt",
        State::Paused => "paused",
    }
}

/// What writing a row means for the tables of `filing.sql`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Refile {
    #[default]
    No,
    Yes,
    /// It is the nth that its commit adds to the back of a lane.
    Joins(usize),
    /// It is copied into its lane with this turn.
    Copied(i64),
}

impl Refile {
    /// For a write that makes or replaces `record`.
    pub(crate) fn of(record: &Record<'_>) -> Self {
        if resting_since(record).is_some() || record.in_lane.is_some() {
            Self::Yes
        } else {
            Self::No
        }
    }
}

/// The default is an absent key. A token or a place below zero stands for a number that the
/// server is yet to draw.
#[derive(Clone, Default)]
pub(crate) struct Row {
    pub version: i64,
    pub token: i64,
    /// Orders the items of a queue that are due at the same time.
    pub place: i64,
    /// The record without its token and its turn in a lane, and then a checksum.
    bytes: Option<Vec<u8>>,
    /// Whether its holder's lease was running when it was read.
    pub lives: bool,
    /// Whether another item may be ahead of it in its lane.
    pub is_behind: bool,
    pub refile: Refile,
}

impl Row {
    /// From the first seven columns of an `answer`.
    pub(crate) fn read(row: &tokio_postgres::Row) -> Result<(Id, Self), Fault> {
        let version = row.try_get(1)?;
        let bytes: Option<Vec<u8>> = row.try_get(4)?;
        let stored = Self {
            version,
            token: row.try_get(2)?,
            place: row.try_get(3)?,
            // A committed row that has lost its record is damaged, not absent.
            bytes: bytes.or((version != 0).then(Vec::new)),
            lives: row.try_get(5)?,
            is_behind: row.try_get(6)?,
            refile: Refile::No,
        };
        Ok((row.try_get(0)?, stored))
    }

    pub(crate) fn of(mut record: Record<'_>, place: i64) -> Self {
        if let Some(lane) = &mut record.in_lane {
            lane.order = 0;
        }
        let token = std::mem::take(&mut record.token).cast_signed();
        let mut bytes = Vec::with_capacity(384);
        record.encode(&mut bytes);
        bytes.extend_from_slice(&XxHash3_64::oneshot(&bytes).to_le_bytes());
        Self { token, place, bytes: Some(bytes), ..Self::default() }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.as_ref().map_or(0, Vec::len)
    }

    pub(crate) fn is_absent(&self) -> bool {
        self.bytes.is_none()
    }

    pub(crate) fn record(&self, id: &[u8]) -> Result<Option<Record<'_>>> {
        let Some(bytes) = &self.bytes else {
            return Ok(None);
        };
        let (body, _) = bytes
            .split_last_chunk()
            .filter(|&(body, &sum)| XxHash3_64::oneshot(body) == u64::from_le_bytes(sum))
            .ok_or_else(|| Error::damaged("keys", "a record fails its checksum"))?;
        let record = Record::decode(body)?;
        if id_of(record.name) != id {
            return Err(Error::damaged("keys", "a record is in another key's row"));
        }
        Ok(Some(Record { token: self.token.cast_unsigned(), ..record }))
    }

    /// Enough of the record to file it by, unchecked.
    pub(crate) fn brief(&self) -> Option<Record<'_>> {
        Record::decode_brief(self.bytes.as_ref()?).ok()
    }

    fn filing(&self) -> Filing<'_> {
        self.brief().as_ref().map_or_default(Filing::of)
    }
}

/// The columns that repeat parts of a record, for the indexes.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Filing<'a> {
    pub expires: Option<i64>,
    pub holder: Option<i64>,
    pub ticket: Option<i64>,
    pub due: Option<i64>,
    pub state: Option<&'a str>,
    pub queue: Option<&'a [u8]>,
}

impl<'a> Filing<'a> {
    pub(crate) fn of(record: &Record<'a>) -> Self {
        let ticket = record.hold().map(|hold| hold.ticket);
        let due = record
            .queue_place()
            .map(|(QueuePlace::Waiting { due } | QueuePlace::Started { due, .. })| due);
        let (expires, is_mark) = (record.expires(), record.name.is_mark());
        Self {
            expires: (record.is_settled() || expires != NEVER).then(|| column(expires)),
            holder: ticket.map(|ticket| ticket.owner.cast_signed()),
            ticket: ticket.map(|ticket| ticket.serial.cast_signed()),
            due: due.map(column),
            state: Some(if is_mark { "mark" } else { state_name(record.state()) }),
            queue: due.map(|_| record.name.scope()),
        }
    }
}

/// A row to write. Its `version` is the one that it replaces.
pub(crate) type Change<'a> = (&'a [u8], &'a Row);

/// Binds an array for each column, in the order that `write_rows` takes them.
pub(crate) fn bind_columns<'a>(query: Query<'a>, changes: &[Change<'a>]) -> Query<'a> {
    fn each<'s, S, T>(items: &'s [S], pick: impl Fn(&'s S) -> T) -> Vec<T> {
        items.iter().map(pick).collect()
    }
    let filings = each(changes, |&(_, row)| row.filing());
    query
        .bind(each(changes, |&(id, _)| id))
        .bind(each(changes, |(_, row)| row.version))
        .bind(each(changes, |(_, row)| row.token))
        .bind(each(changes, |(_, row)| row.place))
        .bind(each(&filings, |filing| filing.expires))
        .bind(each(&filings, |filing| filing.holder))
        .bind(each(&filings, |filing| filing.ticket))
        .bind(each(&filings, |filing| filing.due))
        .bind(each(&filings, |filing| filing.state))
        .bind(each(&filings, |filing| filing.queue))
        .bind(each(changes, |&(_, row)| row.bytes.as_deref()))
}

/// Binds what [`bind_columns`] does, for one row and without arrays.
pub(crate) fn bind_row<'a>(query: Query<'a>, (id, row): Change<'a>) -> Query<'a> {
    let Filing { expires, holder, ticket, due, state, queue } = row.filing();
    let query = query.bind(id).bind(row.version).bind(row.token).bind(row.place);
    let query = query.bind(expires).bind(holder).bind(ticket).bind(due).bind(state).bind(queue);
    query.bind(row.bytes.as_deref())
}

/// What writing the rows costs the server, in bytes or their like.
pub(crate) fn weight(changes: &[Change<'_>]) -> u64 {
    changes.iter().map(|(id, row)| (id.len() + row.size()) as u64).sum()
}
