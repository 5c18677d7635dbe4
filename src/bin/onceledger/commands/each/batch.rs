//! What the jobs of one `each` share, and what each does with a row.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError};
use indicatif::ProgressBar;
use onceledger::{Fingerprint, Scope, State};
use parking_lot::{Condvar, Mutex};

use super::row::{KeyedRow, RowReader};
use super::tally::{RowState, Tally};
use crate::exit::{CliError, Exit, Result};
use crate::input::{Place, Reading};
use crate::output::{self, text};
use crate::supervisor::Supervisor;
use crate::work::echo::Echo;
use crate::work::{Ending, Standing, Work};

/// How often a job that waits for input looks up to see whether it was interrupted.
const POLL: Duration = Duration::from_millis(100);

/// A row's state and, if it needs attention, what to say of its key.
type RowReport = (RowState, Option<String>);

pub struct Batch<'a> {
    work: &'a Work,
    reader: RowReader<'a>,
    scope: Scope,
    supervisor: &'a Supervisor,
    echo: &'a Echo,
    bar: ProgressBar,
    tally: Mutex<Tally>,
    stopped_by: Mutex<Option<CliError>>,
    /// A repeated key waits for its twin, so that it counts as it would with one job.
    running_keys: Mutex<HashSet<String>>,
    key_finished: Condvar,
    /// In a dry run, the rows that would have run so far, since a file can repeat a key.
    foreseen: Option<Mutex<HashMap<String, Fingerprint>>>,
}

impl<'a> Batch<'a> {
    pub fn new(
        work: &'a Work,
        reader: RowReader<'a>,
        scope: Scope,
        supervisor: &'a Supervisor,
        echo: &'a Echo,
        bar: ProgressBar,
    ) -> Self {
        Self {
            work,
            reader,
            scope,
            supervisor,
            echo,
            bar,
            tally: Mutex::default(),
            stopped_by: Mutex::default(),
            running_keys: Mutex::default(),
            key_finished: Condvar::new(),
            foreseen: None,
        }
    }

    pub fn dry_run(self) -> Self {
        Self { foreseen: Some(Mutex::default()), tally: Mutex::new(Tally::of_dry_run()), ..self }
    }

    pub fn work_through(&self, rows: &Receiver<Result<(Place, Reading)>>) {
        while self.stopped_by.lock().is_none() {
            let handled = match rows.recv_timeout(POLL) {
                Err(RecvTimeoutError::Disconnected) => return,
                _ if self.supervisor.should_stop() => Err(interrupted()),
                Err(RecvTimeoutError::Timeout) => Ok(()),
                Ok(row) => row.and_then(|(place, row)| self.handle(place, row)),
            };
            if let Err(error) = handled {
                self.stopped_by.lock().get_or_insert(error);
            }
        }
    }

    /// The counts, and what ended the batch before its input did.
    pub fn finish(self) -> (Tally, Option<CliError>) {
        (self.tally.into_inner(), self.stopped_by.into_inner())
    }

    fn handle(&self, place: Place, row: Reading) -> Result<()> {
        let (state, remark) = match row.and_then(|row| self.reader.read(row)) {
            Ok(row) => {
                let (state, what) = self
                    .after_duplicates(&row)
                    .map_err(|error| error.about(format_args!("stopped at {place}")))?;
                (
                    state,
                    what.map(|what| format!("key \"{}\" {what}", text::key(row.key.as_bytes()))),
                )
            }
            Err(why) => (RowState::Bad, Some(format!("bad row: {why}"))),
        };
        if let Some(remark) = remark {
            output::note(format_args!("{place}: {remark}"));
        }
        let mut tally = self.tally.lock();
        tally.add(state);
        if !self.bar.is_hidden() {
            self.bar.inc(1);
            self.bar.set_message(tally.to_string());
        }
        Ok(())
    }

    fn after_duplicates(&self, row: &KeyedRow) -> Result<RowReport> {
        self.key_finished
            .wait_while(&mut self.running_keys.lock(), |keys| !keys.insert(row.key.clone()));
        let report = match &self.foreseen {
            Some(foreseen) => self.foresee(row, foreseen),
            None => self.run_once(row),
        };
        self.running_keys.lock().remove(&row.key);
        self.key_finished.notify_all();
        report
    }

    fn run_once(&self, row: &KeyedRow) -> Result<RowReport> {
        let request = row.request(self.scope.ledger().max_payload());
        let (state, what) = match self.work.claim(&self.scope, &row.key, request, false)? {
            Standing::Granted(grant) => {
                match self
                    .work
                    .perform(grant, Some(&row.feed()), self.echo, self.supervisor)?
                    .ending
                {
                    Ending::Done => return Ok((RowState::Done, None)),
                    Ending::Refused(code) => {
                        (RowState::Refused, format!("is refused: exit status {code}"))
                    }
                    Ending::Released(code) => {
                        (RowState::Released, format!("is released: exit status {code}"))
                    }
                    Ending::InDoubt(code) => {
                        (RowState::InDoubt, format!("is in doubt: exit status {code}"))
                    }
                    Ending::Killed(status) => {
                        (RowState::InDoubt, format!("is in doubt: killed ({status})"))
                    }
                }
            }
            Standing::Completed(_) => return Ok((RowState::Skipped, None)),
            Standing::Refused(_) => return Ok(refused_earlier()),
            Standing::Failed(failure) => {
                (RowState::InDoubt, format!("is in doubt: exit status {} earlier", failure.exit))
            }
            Standing::InDoubt(cause) => (RowState::InDoubt, format!("is in doubt: {cause}")),
            Standing::InProgress(_) => return Ok(in_progress()),
            Standing::Mismatch => return Ok(mismatched()),
        };
        Ok((state, Some(what)))
    }

    /// What [`run_once`](Self::run_once) would give, if every command succeeded.
    fn foresee(
        &self,
        row: &KeyedRow,
        foreseen: &Mutex<HashMap<String, Fingerprint>>,
    ) -> Result<RowReport> {
        if let Some(&earlier) = foreseen.lock().get(&row.key) {
            return Ok(if earlier == row.fingerprint {
                (RowState::Skipped, None)
            } else {
                mismatched()
            });
        }
        if let Some(entry) = self.scope.get(&row.key)? {
            match (entry.state, entry.cause) {
                _ if !row.fingerprint.matches(&entry.fingerprint) => return Ok(mismatched()),
                (State::Completed, _) => return Ok((RowState::Skipped, None)),
                (State::Refused, _) => return Ok(refused_earlier()),
                (State::Accepted | State::InProgress, _) => return Ok(in_progress()),
                (State::InDoubt, Some(cause)) if !self.work.would_retry(&entry) => {
                    return Ok((RowState::InDoubt, Some(format!("is in doubt: {cause}"))));
                }
                (State::InDoubt | State::Paused, _) => {}
            }
        }
        foreseen.lock().insert(row.key.clone(), row.fingerprint);
        Ok((RowState::Done, None))
    }
}

fn refused_earlier() -> RowReport {
    (RowState::Refused, Some("was refused earlier".to_owned()))
}

fn in_progress() -> RowReport {
    (RowState::InProgress, Some("is in progress elsewhere".to_owned()))
}

fn mismatched() -> RowReport {
    (RowState::Mismatched, Some("was used with another row or command line".to_owned()))
}

fn interrupted() -> CliError {
    Exit::RELEASED.because("interrupted; run the batch again for the rows that are left")
}
