//! Moves a sealed segment into the archive.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::backend::{Contained, OrLedgerError};
use super::catalog::{Place, Run, class_of};
use super::edit::Edit;
use super::index::{Index, SHARDS, shard_of, tag_of};
use super::rows::{Table, encoded};
use super::summary::Summary;
use crate::error::Result;
use crate::proto::{Malformed, Millis, Record, encode};
use crate::store::local::journal::{Change, Kind, Replaces, Segment};
use crate::store::local::weight::weight;

/// A settled record on its way into a class.
struct Arrival<'a> {
    hash: u64,
    stamp: u64,
    expires: Millis,
    record: &'a [u8],
}

impl Edit<'_> {
    /// Gives the number of records that had expired, and so were not kept.
    pub fn flush(&mut self, segment: &Segment, index: &Index, now: Millis) -> Result<u64> {
        if segment.number != self.meta.flushed + 1 {
            // Another process got there first.
            return Ok(0);
        }
        let mut dropped = 0;
        let mut classes = BTreeMap::<u8, Vec<Arrival<'_>>>::new();
        let (mut unsettled, mut pending) =
            (self.open(Table::Unsettled)?, self.open(Table::Pending)?);
        for change in segment.net_changes() {
            let Change { hash, stamp, body, .. } = change;
            match change.replaces {
                Replaces::Nothing => {}
                Replaces::Settled => self.tombstone(&change, index)?,
                Replaces::Unsettled { stamp } => {
                    let (_, size) = self.rows.remove((Table::Unsettled, &mut unsettled), stamp)?;
                    let (checksum, _) = self.rows.remove((Table::Pending, &mut pending), stamp)?;
                    self.meta.weight = self.meta.weight.saturating_sub(weight(size));
                    self.meta.pending_sum = self.meta.pending_sum.wrapping_sub(checksum);
                }
            }
            if change.kind == Kind::Delete {
                continue;
            }

            let record = Record::decode_brief(body)?;
            let expires = record.expires();
            // A forgotten doubt stays until it is deleted in the journal, where replicas see that.
            if record.is_settled() && expires <= now {
                dropped += 1;
                continue;
            }
            self.added(&record, body.len());
            if let Some(summary) = Summary::of(&record, hash, body.len(), self.identity.seed()) {
                self.rows.put((Table::Unsettled, &mut unsettled), stamp, body.to_vec())?;
                let checksum =
                    self.rows.put((Table::Pending, &mut pending), stamp, summary.to_bytes())?;
                self.meta.pending_sum = self.meta.pending_sum.wrapping_add(checksum);
            } else {
                let arrival = Arrival { hash, stamp, expires, record: body };
                classes.entry(class_of(record.retention)).or_default().push(arrival);
            }
        }
        for (class, arrivals) in classes {
            self.append(segment.number, class, &arrivals)?;
        }
        for (scope, counters) in &segment.tallies.0 {
            self.counters.add(scope, *counters);
        }
        self.meta.flushed = segment.number;
        self.meta.next_stamp = segment.next_stamp;
        self.meta.anchor = segment.anchor;
        Ok(dropped)
    }

    /// Empties the row that a change supersedes, unless it is swept. The row stays, so that a
    /// missing one always means damage.
    fn tombstone(&mut self, change: &Change<'_>, index: &Index) -> Result<()> {
        let name = change.name().ok_or(Malformed)?;
        let base = self.base.clone();
        if let Some((place, bytes)) = index.find(&base, change.hash, name)? {
            self.removed(&Record::decode_brief(&bytes)?, bytes.len());
            self.rows.put(
                (Table::Settled, &mut self.open(Table::Settled)?),
                place.0,
                Vec::new(),
            )?;
            let class = self.meta.class_mut(place.class());
            if class.first == place.sequence() {
                class.due = 0;
            }
        }
        Ok(())
    }

    fn append(&mut self, segment: u64, class: u8, arrivals: &[Arrival<'_>]) -> Result<()> {
        let class = self.meta.class_mut(class);
        let mut run = Run {
            segment,
            start: Place::new(class.number, class.next),
            rows: arrivals.len() as u64,
            last_expiry: arrivals.iter().map(|arrival| arrival.expires).max().unwrap_or(0),
            shards: [0; 32],
        };
        if class.first == class.next {
            class.due = arrivals[0].expires;
        }
        class.next += run.rows;

        let mut chunks = vec![Vec::new(); SHARDS];
        let mut settled = self.open(Table::Settled)?;
        let mut cursor =
            Contained::new(settled.upper_bound_mut(Bound::Included(run.start.0)).ours()?);
        let mut row = Vec::new();
        for (offset, arrival) in (0u32..).zip(arrivals) {
            let key = run.start.0 + u64::from(offset);
            row.clear();
            encode(arrival.stamp, &mut row);
            row.extend_from_slice(arrival.record);
            self.rows.add_checksum(Table::Settled, key, &mut row);
            cursor.insert_before(key, &*row).ours()?;

            let chunk = &mut chunks[usize::from(shard_of(arrival.hash))];
            chunk.extend_from_slice(&tag_of(arrival.hash).to_le_bytes()[..3]);
            chunk.extend_from_slice(&offset.to_le_bytes());
        }
        cursor.into_inner().close().ours()?;

        let mut table = self.open(Table::Chunks)?;
        let mut cursor =
            Contained::new(table.upper_bound_mut(Bound::Included(run.chunk_key(0))).ours()?);
        for (shard, mut chunk) in (0..=u8::MAX).zip(chunks).filter(|(_, chunk)| !chunk.is_empty()) {
            run.shards[usize::from(shard / 8)] |= 1 << (shard % 8);
            self.rows.add_checksum(Table::Chunks, run.chunk_key(shard), &mut chunk);
            cursor.insert_before(run.chunk_key(shard), &*chunk).ours()?;
        }
        cursor.into_inner().close().ours()?;

        let checksum = self.rows.put(
            (Table::Runs, &mut self.open(Table::Runs)?),
            run.start.0,
            encoded(run),
        )?;
        self.meta.runs_sum = self.meta.runs_sum.wrapping_add(checksum);
        Ok(())
    }
}
