//! Upkeep in bounded steps: seal, flush, sweep, and let go of an idle snapshot.

mod dormancy;
mod edits;
mod full_disk;
mod schedule;

use std::time::{Duration, Instant};

use self::dormancy::Dormancy;
pub use self::edits::{flush_all, flush_sealed, relieve};
use self::full_disk::LastResort;
use self::schedule::{LONGEST_REST, TICK, flush_due, forgetting_due, seal_due, sweep_due};
use super::log::Log;
use crate::error::{Error, Result};
use crate::proto::{Millis, NEVER};
use crate::store::{Effort, Progress};

/// How long to leave the work to another process that is already at it.
const YIELD: Millis = 5;

/// The most doubts that one step forgets, since callers wait meanwhile.
const FORGET_STEP: usize = 256;

#[derive(Default)]
pub struct Upkeep {
    used_at: Option<Instant>,
    /// When a segment was last sealed before it was full.
    last_seal: Millis,
    last_resort: LastResort,
    dormancy: Option<Dormancy>,
}

impl Upkeep {
    pub fn maintain(&mut self, log: &Log, effort: Effort) -> Result<Progress> {
        if effort == Effort::Thorough {
            log.storage.files.check_writable()?;
        } else if log.storage.files.disk.is_read_only() {
            return Ok(Progress { swept: 0, rest: self.rest(log, effort, NEVER) });
        } else if self.is_idle(log) {
            let (head, now) = (log.storage.files.head.read()?, log.now()?);
            let dormancy = self.dormancy.take();
            if let Some(dormancy) = dormancy.or_else(|| Dormancy::begin(&log.replica(), head, now))
            {
                let rest = dormancy.rest(head, now);
                self.dormancy = Some(dormancy);
                return self.doze(log, effort, rest);
            }
        }
        self.dormancy = None;
        let (swept, due_in) = self.step(log, effort)?;
        Ok(Progress { swept, rest: self.rest(log, effort, due_in) })
    }

    /// A step of a dormant handle, which is to look in after `rest`.
    fn doze(&mut self, log: &Log, effort: Effort, mut rest: Millis) -> Result<Progress> {
        let mut swept = 0;
        if rest == 0 && effort == Effort::Routine {
            let stepped = self.step(log, effort);
            // Catching up counts as a use.
            log.storage.demand.take_use();
            (swept, rest) = stepped?;
            if rest <= YIELD {
                return Ok(Progress { swept, rest: Duration::from_millis(rest) });
            }
            let (head, now) = (log.storage.files.head.read()?, log.now()?);
            self.dormancy = Some(Dormancy::looked_in(head, now, now.saturating_add(rest)));
        }
        log.release_replica();
        let rest = if effort == Effort::Routine { rest } else { NEVER };
        Ok(Progress { swept, rest: Duration::from_millis(rest.clamp(TICK, LONGEST_REST)) })
    }

    /// Gives the number of keys that it swept, and the time until the next step is due.
    fn step(&mut self, log: &Log, effort: Effort) -> Result<(u64, Millis)> {
        let lacks_room = log.storage.demand.take_lack_of_room();
        let head = log.storage.files.head.read()?;
        if !log.replica().has_seen(head) {
            log.catch_up()?;
        }

        let now = log.now()?;
        let mut forgotten = 0;
        if forgetting_due(&log.replica(), effort) <= now {
            forgotten = log.append(|session| session.forget_doubts(now, FORGET_STEP))?;
        }
        let wants_seal = seal_due(&log.replica(), self.last_seal, effort, lacks_room) <= now;
        let is_behind = !log.replica().sealed.is_empty();
        // Older segments go first. Otherwise fresh garbage could keep a sweep going for ever.
        if wants_seal && !is_behind {
            self.last_seal = now;
            log.seal()?;
        }
        let swept = match self.flush_and_sweep(log, effort, now, lacks_room) {
            Err(Error::Busy) if effort != Effort::Thorough => {
                return Ok((forgotten, YIELD));
            }
            swept => swept? + forgotten,
        };

        let replica = log.replica();
        // Doubts that there was no room to delete are tried again in a while.
        let soonest = if forgotten > 0 { now } else { now.saturating_add(TICK) };
        let mut due =
            sweep_due(&replica, effort).min(forgetting_due(&replica, effort).max(soonest));
        if flush_due(&replica, effort).is_some() || wants_seal && is_behind {
            due = now;
        } else if effort == Effort::Routine {
            due = due.min(seal_due(&replica, self.last_seal, effort, false));
        }
        Ok((swept, due.saturating_sub(now)))
    }

    /// Lets go of what an idle handle does not need, and gives the time until the next step.
    fn rest(&mut self, log: &Log, effort: Effort, due_in: Millis) -> Duration {
        if effort != Effort::Thorough && self.is_idle(log) {
            log.release_memory();
        }
        let longest = if log.replica().snapshot.is_some() { TICK } else { LONGEST_REST };
        Duration::from_millis(due_in.min(longest))
    }

    pub fn compact(&mut self, log: &Log) -> Result<()> {
        log.storage.files.check_writable()?;
        log.catch_up()?;
        flush_all(log)?;
        log.wipe_flushed()?;
        edits::renew_shared_pages(log)?;
        let is_small = log.replica().catalog.meta.weight <= log.storage.config.small_archive;
        if is_small || !edits::punch_holes(log)? {
            edits::compact(log, |archive| archive.clear_free_pages(true).map(drop))?;
        }
        if log.replica().burden().unheld_weight == 0 {
            log.while_locked(|| log.storage.files.ballast.give_up_reserve())?;
        }
        self.last_resort = LastResort::default();
        Ok(())
    }

    fn flush_and_sweep(
        &mut self,
        log: &Log,
        effort: Effort,
        now: Millis,
        lacks_room: bool,
    ) -> Result<u64> {
        let flushed = edits::flush_oldest(log, effort, now);
        self.last_resort.note_weight(log);
        // A sweep goes ahead after a failed flush, since it may make the room that the flush lacks.
        let is_urgent =
            effort == Effort::Routine && (lacks_room || matches!(flushed, Err(Error::Full)));
        let urgency = if is_urgent { Effort::Thorough } else { effort };
        let (due, everything) = (sweep_due(&log.replica(), urgency), urgency == Effort::Thorough);
        let swept = if due <= now { edits::sweep(log, effort, everything, now) } else { Ok(0) };
        if flushed.is_ok() && matches!(swept, Ok(0)) && log.storage.demand.take_lack_of_reserve() {
            // The room for it may be inside the ledger's own files.
            log.append(|session| session.shrink_flushed())?;
            self.last_resort.compact(log, now);
        }
        match (flushed, swept) {
            (_, Err(Error::Busy)) => Err(Error::Busy),
            (Err(Error::Full), Ok(swept @ 1..)) => Ok(swept),
            (Err(Error::Full), Ok(0)) | (_, Err(Error::Full))
                if self.last_resort.compact(log, now) =>
            {
                Ok(0)
            }
            (flushed, swept) => Ok(flushed? + swept?),
        }
    }

    /// Steps can follow each other at once, so a step without callers is not enough.
    fn is_idle(&mut self, log: &Log) -> bool {
        if log.storage.demand.take_use() {
            self.used_at = Some(Instant::now());
            return false;
        }
        self.used_at.is_none_or(|used| used.elapsed() >= log.storage.config.idle_after)
    }
}
