//! Upkeep in bounded steps: seal, flush, sweep, and let go of an idle snapshot.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::archive::{Catalog, Edit};
use super::compact::Squeezed;
use super::journal::Segment;
use super::replica::Replica;
use super::{LocalStore, ballast};
use crate::error::{Error, Result};
use crate::proto::{Millis, NEVER};
use crate::store::{Effort, Progress};

/// How often an unused snapshot is looked for, and the least time between routine sweeps.
const TICK: Millis = 1_000;
/// Other processes and a laptop's sleep can make work due without a word.
const LONGEST_REST: Millis = 60_000;
/// How long to leave the work to another process that is already at it.
const YIELD: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Upkeep {
    last_used: Option<Instant>,
    last_early_seal: Millis,
    squeezed: Option<Squeezed>,
}

/// Garbage may wait for about a hundredth of its retention, so that it goes in batches.
fn routine_due(garbage_at: Millis, retention: Millis) -> Millis {
    garbage_at.saturating_add((retention / 100).clamp(TICK, 600 * TICK))
}

fn sweep_due(catalog: &Catalog, effort: Effort) -> Millis {
    let due = catalog.meta.classes.iter().map(|class| match effort {
        Effort::Minimal => NEVER,
        Effort::Routine => routine_due(class.due, class.shortest_retention()),
        Effort::Thorough => class.due,
    });
    due.min().unwrap_or(NEVER)
}

/// When the current segment should be sealed though it is not full, so that its garbage can go.
fn seal_due(replica: &Replica, upkeep: &Upkeep, effort: Effort, starved: bool) -> Millis {
    let current = &replica.current;
    let garbage_at = if starved && current.has_changes() { 0 } else { current.garbage_at };
    match effort {
        Effort::Minimal => NEVER,
        Effort::Routine if starved => garbage_at.max(upkeep.last_early_seal + TICK),
        Effort::Routine => routine_due(garbage_at.max(upkeep.last_early_seal), 0),
        Effort::Thorough => garbage_at,
    }
}

impl LocalStore {
    pub(super) fn step(&self, effort: Effort) -> Result<Progress> {
        let mut upkeep = self.upkeep.lock();
        let starved = self.starved.swap(false, Ordering::Relaxed);
        let news = self.head.read()?;
        if !self.replica.read().is_current(news) {
            drop(self.session(&mut self.writer.lock())?);
        }

        let now = self.now()?;
        let (wants_seal, is_behind) = {
            let replica = self.replica.read();
            (seal_due(&replica, &upkeep, effort, starved) <= now, !replica.sealed.is_empty())
        };
        // Older segments go first. Otherwise fresh garbage could keep a sweep going for ever.
        if wants_seal && !is_behind {
            upkeep.last_early_seal = now;
            self.session(&mut self.writer.lock())?.rotate()?;
        }
        let flushed = self.flush_oldest(effort, now);
        if let Some(Squeezed { heaviest, .. }) = &mut upkeep.squeezed {
            *heaviest = self.replica.read().catalog.meta.weight.max(*heaviest);
        }
        // A sweep goes ahead after a failed flush, since it may make the room that the flush lacks.
        let needs_room = starved || matches!(flushed, Err(Error::Full));
        let sweeping =
            if needs_room && effort == Effort::Routine { Effort::Thorough } else { effort };
        let is_due = sweep_due(&self.replica.read().catalog, sweeping) <= now;
        let swept = if is_due { self.sweep(effort, now) } else { Ok(0) };
        let swept = match (flushed, swept) {
            (Err(Error::Busy), _) | (_, Err(Error::Busy)) if effort != Effort::Thorough => {
                return Ok(Progress { swept: 0, rest: YIELD });
            }
            (Err(Error::Full), Ok(swept @ 1..)) => swept,
            (Err(Error::Full), Ok(0)) if self.squeeze(&mut upkeep.squeezed, now) => 0,
            (flushed, swept) => flushed? + swept?,
        };

        if effort != Effort::Thorough && self.is_idle(&mut upkeep) {
            let mut replica = self.replica.write();
            let unused = (replica.snapshot.take(), std::mem::take(&mut replica.retired));
            drop(replica);
            drop(unused);
        }
        let replica = self.replica.read();
        let mut due = sweep_due(&replica.catalog, effort);
        if flush_due(&replica, effort).is_some() || wants_seal && is_behind {
            due = now;
        } else if effort == Effort::Routine {
            due = due.min(seal_due(&replica, &upkeep, effort, false));
        }
        let longest = if replica.snapshot.is_some() { TICK } else { LONGEST_REST };
        let rest = Duration::from_millis(due.saturating_sub(now).min(longest));
        Ok(Progress { swept, rest })
    }

    /// Steps can follow each other at once, so a step without callers is not enough.
    fn is_idle(&self, upkeep: &mut Upkeep) -> bool {
        if self.in_use.swap(false, Ordering::Relaxed) {
            upkeep.last_used = Some(Instant::now());
            return false;
        }
        upkeep.last_used.is_none_or(|used| used.elapsed() >= self.config.idle_after)
    }

    fn now(&self) -> Result<Millis> {
        let anchor = self.replica.read().anchor;
        match anchor {
            Some(anchor) => Ok(self.config.options.clock.now(anchor)),
            None => Ok(self.session(&mut self.writer.lock())?.now()),
        }
    }

    /// Gives the number of records that had expired, and so were not kept.
    fn flush_oldest(&self, effort: Effort, now: Millis) -> Result<u64> {
        let Some(segment) = flush_due(&self.replica.read(), effort) else {
            *self.flush_error.lock() = None;
            return Ok(0);
        };
        // Without it the flush can still use pages that sweeps have freed.
        let _ = ballast::fill(&*self.disk, self.config.segment_size);
        let index = self.replica.read().index.clone();
        let flush = || self.edit(effort, |edit| edit.flush(&segment, &index, now));
        let flushed = match flush() {
            // Dropping what has expired is a sweep, and may use the room kept for one.
            Err(Error::Full) if segment.garbage_at <= now => {
                ballast::release(&*self.disk).map_err(Error::from).and_then(|_lent| flush())
            }
            flushed => flushed,
        };
        *self.flush_error.lock() =
            flushed.clone().err().filter(|error| !matches!(error, Error::Busy));
        flushed
    }

    fn sweep(&self, effort: Effort, now: Millis) -> Result<u64> {
        match self.edit(effort, |edit| edit.sweep(now, self.config.sweep_step)) {
            Err(Error::Full) => {
                let _lent = ballast::release(&*self.disk)?;
                self.edit(effort, |edit| edit.sweep(now, self.config.sweep_step.min(1_000)))
            }
            swept => swept,
        }
    }

    /// Changes the archive in one transaction, and moves the replica on to the result.
    fn edit<T>(
        &self,
        effort: Effort,
        change: impl FnOnce(&mut Edit<'_>) -> Result<T>,
    ) -> Result<T> {
        let catalog = self.replica.read().catalog.clone();
        let (value, generation) =
            self.archive.edit(&catalog, effort == Effort::Thorough, change)?;
        self.head.publish_generation(generation)?;

        let (index, snapshot) = {
            let mut writer = self.writer.lock();
            let session = self.session(&mut writer)?;
            (session.replica.index.clone(), session.replica.snapshot.clone())
        };
        // Loading the new chunks here keeps that work off the callers' path.
        snapshot.map_or(Ok(()), |snapshot| index.warm(&snapshot))?;
        Ok(value)
    }

    /// Moves all that the journal holds into the archive.
    pub(super) fn flush_all(&self) -> Result<()> {
        self.flush_sealed()?;
        self.session(&mut self.writer.lock())?.rotate()?;
        self.flush_sealed()
    }

    pub(super) fn flush_sealed(&self) -> Result<()> {
        let sealed = self.replica.read().sealed.len();
        (0..sealed).try_for_each(|_| self.flush_oldest(Effort::Thorough, self.now()?).map(drop))
    }
}

fn flush_due(replica: &Replica, effort: Effort) -> Option<Arc<Segment>> {
    let is_due = replica.epoch != 0 && (effort != Effort::Minimal || !replica.can_rotate());
    replica.sealed.front().filter(|_| is_due).cloned()
}
