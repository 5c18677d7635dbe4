//! Adding runs, and taking records out of them. An edit changes each run at most once.

use std::ops::Bound;
use std::sync::Arc;

use super::backend::{Contained, OrLedgerError};
use super::block::{self, Block};
use super::catalog::{Place, Run};
use super::edit::Edit;
use super::index::{SHARDS, shard_of, tag_of};
use super::pieces::{self, Entry};
use super::rows::{Table, encoded};
use crate::error::Result;
use crate::proto::{Malformed, Millis, Record};

/// A record on its way into a run.
pub(super) struct Arrival<'a> {
    pub place: Place,
    pub hash: u64,
    /// When a sweep may take it.
    pub expires: Millis,
    pub record: &'a [u8],
}

impl Edit<'_> {
    /// Adds records of one class, whose stamps rise and follow all that the class has.
    pub(super) fn append(&mut self, mut arrivals: &[Arrival<'_>]) -> Result<()> {
        if !arrivals.is_sorted_by(|a, b| a.place < b.place) {
            return Err(Malformed.into());
        }
        while let Some(first) = arrivals.first() {
            let is_near = |other: &Arrival<'_>| other.place.0 - first.place.0 <= u32::MAX.into();
            let (run, rest) = arrivals.split_at(arrivals.partition_point(is_near));
            self.add_run(run)?;
            arrivals = rest;
        }
        Ok(())
    }

    fn add_run(&mut self, arrivals: &[Arrival<'_>]) -> Result<()> {
        let (first, last) = (arrivals[0].place, arrivals[arrivals.len() - 1].place);
        let mut pieces = self.open(Table::Pieces)?;
        let mut entries = Vec::with_capacity(arrivals.len());
        for arrival in arrivals {
            entries.push(pieces::cut(&mut pieces, self.rows, arrival.place, arrival.record)?);
        }
        self.pack((first, last), &entries)?;

        let mut run = Run {
            number: self.meta.runs_added,
            start: first.0,
            end: last.next().0,
            added_in: self.generation(),
            records: arrivals.len() as u64,
            ..Run::default()
        };
        self.meta.runs_added += 1;
        run.schedule(arrivals.iter().map(|each| (each.expires, each.record.len())).collect());
        self.write_chunks(&mut run, arrivals.iter().map(|each| (each.place, each.hash)))?;
        self.put_run(&run)
    }

    /// Writes blocks that hold `entries` and cover the places from `first` to `last`.
    fn pack(&self, (mut first, last): (Place, Place), mut entries: &[Entry<'_>]) -> Result<()> {
        let (mut blocks, mut row) = (self.open(Table::Blocks)?, Vec::new());
        let mut cursor = Contained::new(blocks.lower_bound_mut(Bound::Included(first.0)).ours()?);
        while first <= last {
            let (packed, rest) = entries.split_at(block::count_for_block(entries));
            let end = rest.first().map_or(last, |next| Place(next.place.0 - 1));
            block::lay_out(self.rows, (first, end), packed, &mut row);
            cursor.insert_before(end.0, &*row).ours()?;
            (first, entries) = (end.next(), rest);
        }
        cursor.into_inner().close().ours()
    }

    /// Indexes a run that has no chunks.
    #[expect(clippy::cast_possible_truncation, reason = "the span of a run is bounded")]
    pub(super) fn write_chunks(
        &self,
        run: &mut Run,
        records: impl Iterator<Item = (Place, u64)>,
    ) -> Result<()> {
        (run.indexed, run.indexed_in, run.shards) = (run.records, self.generation(), [0; 32]);
        let usual = (run.records as usize / SHARDS) * 9;
        let mut chunks: Vec<_> = (0..SHARDS).map(|_| Vec::with_capacity(usual)).collect();
        for (place, hash) in records {
            let entry = u64::from(tag_of(hash)) | (place.0 - run.start) << 24;
            chunks[usize::from(shard_of(hash))].extend_from_slice(&entry.to_le_bytes()[..7]);
        }
        let mut table = self.open(Table::Chunks)?;
        let mut cursor =
            Contained::new(table.upper_bound_mut(Bound::Included(run.chunk_key(0))).ours()?);
        for (shard, mut chunk) in (0..=u8::MAX).zip(chunks).filter(|(_, chunk)| !chunk.is_empty()) {
            run.shards[usize::from(shard / 8)] |= 1 << (shard % 8);
            self.rows.add_checksum(Table::Chunks, run.chunk_key(shard), &mut chunk);
            cursor.insert_before(run.chunk_key(shard), &*chunk).ours()?;
        }
        cursor.into_inner().close().ours()
    }

    pub(super) fn remove_chunks(&self, run: &Run) -> Result<()> {
        let keys = run.chunk_key(0)..=run.chunk_key(u8::MAX);
        self.open(Table::Chunks)?.retain_in(keys, |_, _| false).ours()
    }

    fn put_run(&mut self, run: &Run) -> Result<()> {
        let mut runs = self.open(Table::Runs)?;
        let checksum = self.rows.put((Table::Runs, &mut runs), run.start, encoded(run))?;
        self.meta.runs_sum = self.meta.runs_sum.wrapping_add(checksum);
        Ok(())
    }

    /// Stores a run that has changed, or removes it if it has no records left.
    pub(super) fn update_run(&mut self, run: &Run) -> Result<()> {
        let checksum = self.rows.remove((Table::Runs, &mut self.open(Table::Runs)?), run.start)?;
        self.meta.runs_sum = self.meta.runs_sum.wrapping_sub(checksum);
        if run.records > 0 {
            return self.put_run(run);
        }
        self.open(Table::Blocks)?.retain_in(run.start..run.end, |_, _| false).ours()?;
        self.remove_chunks(run)
    }

    /// Packs some of a run's blocks again, without the records at `doomed`. Both are in order.
    pub(super) fn repack(
        &mut self,
        run: &mut Run,
        blocks: &[Arc<Block>],
        doomed: &[Place],
    ) -> Result<()> {
        run.records = run.records.checked_sub(doomed.len() as u64).ok_or(Malformed)?;
        self.meta.records_removed += doomed.len() as u64;
        let (mut doomed, mut pieces) = (doomed.iter().peekable(), self.open(Table::Pieces)?);
        for stretch in blocks.chunk_by(|a, b| a.last.next() == b.first) {
            let (first, last) = (stretch[0].first, stretch[stretch.len() - 1].last);
            if stretch.len() == 1 && doomed.peek().is_none_or(|&&place| place > last) {
                continue;
            }
            let mut kept = Vec::new();
            for block in stretch {
                for at in 0..block.len() {
                    let entry = block.entry(at)?;
                    match doomed.next_if_eq(&&entry.place) {
                        Some(_) => pieces::remove(&mut pieces, self.rows, entry)?,
                        None => kept.push(entry),
                    }
                }
            }
            if run.records > 0 {
                self.open(Table::Blocks)?.retain_in(first.0..=last.0, |_, _| false).ours()?;
                self.pack((first, last), &kept)?;
            }
        }
        Ok(())
    }

    /// Removes records that must exist, wherever they lie.
    pub(super) fn remove(&mut self, mut places: Vec<Place>) -> Result<()> {
        places.sort_unstable();
        let (base, mut places) = (self.base.clone(), &places[..]);
        while let Some(&first) = places.first() {
            let mut run = *base.catalog.run_at(first).ok_or_else(|| Table::Runs.incomplete())?;
            let (doomed, rest) = places.split_at(places.partition_point(|place| place.0 < run.end));
            let mut blocks = Vec::<Arc<Block>>::new();
            for &place in doomed {
                let bytes = base.required(place)?;
                self.removed(&Record::decode_brief(&bytes)?, bytes.len());
                if blocks.last().is_none_or(|block| !block.covers(place)) {
                    blocks.push(base.block(place)?);
                }
            }
            self.repack(&mut run, &blocks, doomed)?;
            if run.is_thin() {
                // A sweep closes its gaps, and indexes it again.
                (run.due, run.ripe) = (0, 0);
            }
            self.update_run(&run)?;
            places = rest;
        }
        Ok(())
    }
}
