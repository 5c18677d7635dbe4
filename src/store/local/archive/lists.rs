//! What the journal has changed in the [lists](super::filing) of unsettled records. A replica reads
//! through those changes, and a flush stores them.

use std::collections::{BTreeMap, BTreeSet};

use redb::ReadableTable;

use super::backend::OrLedgerError;
use super::catalog::{Place, UNSETTLED};
use super::edit::Edit;
use super::filing::{self, Counts, Key, List, UNHELD};
use super::list_table::{self, Listed};
use super::rows::{Table, decoded, encoded};
use super::snapshot::Snapshot;
use super::summary::Summary;
use crate::error::Result;
use crate::proto::{Malformed, Record};
use crate::store::local::journal::{Change, Kind, Replaces, Segment};

/// A snapshot, and segments that follow it.
pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub segments: Vec<&'a Segment>,
}

impl View<'_> {
    pub fn start_of(&self, list: List<'_>) -> Key {
        list.key(self.snapshot.rows.seed, 0, 0)
    }

    /// Reads the unsettled record that was written with `stamp`, even if it is superseded.
    pub fn read<T>(&self, stamp: u64, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self.segments.iter().find_map(|segment| segment.unsettled(stamp)) {
            Some(change) => read(change.body),
            None => read(&self.snapshot.required(Place::new(UNSETTLED, stamp))?),
        }
    }
}

/// Changes to the lists of one snapshot.
#[derive(Default)]
pub struct Lists {
    added: BTreeMap<Key, u64>,
    /// Stored entries that are gone, unless they are in `added` again.
    removed: BTreeSet<Key>,
    /// For a key that was searched from, the first stored entry that was not removed then. Takes
    /// remove from the front of a queue, and would otherwise pass over all of that each time.
    shortcuts: BTreeMap<Key, Option<Listed>>,
    counts: Counts,
}

impl Lists {
    /// The first entry from `from` on, in the same list.
    pub fn first(&mut self, snapshot: &Snapshot, from: Key) -> Result<Option<Listed>> {
        let is_in_list = |(key, _): &Listed| key.list == from.list;
        let shortcut = self.shortcuts.get(&from).copied();
        let stored = match shortcut {
            Some(known) if known.is_none_or(|(key, _)| !self.removed.contains(&key)) => known,
            _ => {
                let (start, mut met) = (shortcut.flatten().map_or(from, |(key, _)| key), 0);
                let stored = snapshot.scan_lists(start, |(key, _)| {
                    met += 1;
                    key.list != from.list || !self.removed.contains(&key)
                })?;
                let stored = stored.filter(is_in_list);
                if shortcut.is_some() || met > 2 {
                    self.shortcuts.insert(from, stored);
                }
                stored
            }
        };
        let added = self.added.range(from..).next().map(|(&key, &hash)| (key, hash));
        Ok(stored.into_iter().chain(added.filter(is_in_list)).min())
    }

    /// Visits every entry of the list that starts at `start`, in no order.
    pub fn each(
        &self,
        snapshot: &Snapshot,
        start: Key,
        mut visit: impl FnMut(Listed),
    ) -> Result<()> {
        snapshot.scan_lists(start, |listed| {
            if listed.0.list == start.list && !self.removed.contains(&listed.0) {
                visit(listed);
            }
            listed.0.list != start.list
        })?;
        let added = self.added.range(start..).take_while(|(key, _)| key.list == start.list);
        added.for_each(|(&key, &hash)| visit((key, hash)));
        Ok(())
    }

    pub fn counts(&self, snapshot: &Snapshot) -> Result<Counts> {
        let mut counts = snapshot.backlog()?;
        for (scope, change) in &self.counts {
            add_counts(counts.entry(scope.clone()).or_default(), *change);
        }
        Ok(counts)
    }

    pub fn apply(&mut self, view: &View<'_>, change: &Change<'_>) -> Result<()> {
        // Adding first spares the next item of a lane from moving to its head and back.
        if change.kind == Kind::Unsettled {
            self.file(view, change.stamp, change.body, Some(change.hash))?;
        }
        match change.replaces {
            Replaces::Unsettled { stamp } => {
                view.read(stamp, |bytes| self.file(view, stamp, bytes, None))
            }
            _ => Ok(()),
        }
    }

    /// Puts a record in its lists if its name's `hash` is given, and otherwise takes it out.
    pub(super) fn file(
        &mut self,
        view: &View<'_>,
        stamp: u64,
        bytes: &[u8],
        hash: Option<u64>,
    ) -> Result<()> {
        let (record, seed) = (Record::decode_brief(bytes)?, view.snapshot.rows.seed);
        let summary = Summary::of(&record, bytes.len()).ok_or(Malformed)?;
        if !summary.is_held() {
            let scope = record.name.top_scope();
            let mut change = [0; UNHELD.len()];
            change[filing::number_of(record.state())] = if hash.is_some() { 1 } else { -1 };
            match self.counts.get_mut(scope) {
                Some(counts) => add_counts(counts, change),
                None => drop(self.counts.insert(scope.to_vec(), change)),
            }
        }
        let mut set = |list: List<'_>, rank| self.set(list.key(seed, rank, stamp), hash);
        let Some(lane) = record.in_lane else {
            filing::always(&record, summary, &mut set);
            filing::in_queue(&record, set);
            return Ok(());
        };

        let list = List::Lane(record.name.scope(), lane.name);
        let old_head = self.first(view.snapshot, view.start_of(list))?;
        filing::always(&record, summary, |list, rank| self.set(list.key(seed, rank, stamp), hash));
        let new_head = match hash {
            Some(hash) => {
                old_head.into_iter().chain([(list.key(seed, lane.order, stamp), hash)]).min()
            }
            None => self.first(view.snapshot, view.start_of(list))?,
        };
        if old_head != new_head {
            old_head.map_or(Ok(()), |(key, _)| self.queue(view, key.stamp, None))?;
            new_head.map_or(Ok(()), |(key, hash)| self.queue(view, key.stamp, Some(hash)))?;
        }
        Ok(())
    }

    fn queue(&mut self, view: &View<'_>, stamp: u64, hash: Option<u64>) -> Result<()> {
        let seed = view.snapshot.rows.seed;
        view.read(stamp, |bytes| {
            let record = Record::decode_brief(bytes)?;
            filing::in_queue(&record, |list, rank| self.set(list.key(seed, rank, stamp), hash));
            Ok(())
        })
    }

    fn set(&mut self, key: Key, hash: Option<u64>) {
        if let Some(hash) = hash {
            self.added.insert(key, hash);
        } else if self.added.remove(&key).is_none() {
            self.removed.insert(key);
        }
    }

    /// Makes these changes in the archive.
    pub(super) fn store(mut self, edit: &mut Edit<'_>) -> Result<()> {
        let seed = edit.rows.seed;
        let first_forgotten = self.first(&edit.base, List::Forgetting.key(seed, 0, 0))?;
        edit.meta.next_forgetting = first_forgotten.map(|(key, _)| key.rank);

        let sum = &mut edit.meta.lists_sum;
        list_table::change(edit.transaction, edit.rows.seed, sum, self.removed, self.added)?;

        let mut table = edit.open(Table::Backlog)?;
        for (scope, mut counts) in self.counts {
            let key = edit.identity.hash(&scope);
            if let Some(row) = table.get(key).ours()? {
                let (_, stored): (&[u8], _) =
                    decoded(edit.rows.check(Table::Backlog, key, row.value())?)?;
                add_counts(&mut counts, stored);
            }
            if counts == [0; UNHELD.len()] {
                table.remove(key).ours()?;
            } else {
                edit.rows.put((Table::Backlog, &mut table), key, encoded((&*scope, counts)))?;
            }
        }
        Ok(())
    }
}

fn add_counts(counts: &mut [i64; UNHELD.len()], change: [i64; UNHELD.len()]) {
    for (count, change) in counts.iter_mut().zip(change) {
        *count = count.wrapping_add(change);
    }
}
