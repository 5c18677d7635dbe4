//! What the jobs of one `each` share, and what each does with a row.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError};
use indicatif::ProgressBar;
use onceledger::{Error, Scope};
use parking_lot::{Condvar, Mutex};

use super::row::{Row, RowReader};
use super::tally::{RowState, Tally};
use crate::exit::{CliError, Exit, Result};
use crate::lines::Line;
use crate::output::{self, text};
use crate::supervisor::Supervisor;
use crate::work::echo::Echo;
use crate::work::{Ending, Standing, Work};

/// How often a job that waits for input looks up to see whether it was interrupted.
const POLL: Duration = Duration::from_millis(100);

/// A row's state and, if it needs attention, what to tell the user.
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
        }
    }

    pub fn work_through(&self, rows: &Receiver<io::Result<Line>>) {
        while self.stopped_by.lock().is_none() {
            let handled = match rows.recv_timeout(POLL) {
                Err(RecvTimeoutError::Disconnected) => return,
                _ if self.supervisor.should_stop() => Err(interrupted()),
                Err(RecvTimeoutError::Timeout) => Ok(()),
                Ok(Err(error)) => Err(CliError::from(error).about("standard input")),
                Ok(Ok(line)) => self.handle(line),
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

    fn handle(&self, line: Line) -> Result<()> {
        let number = line.number;
        let (state, remark) = match line.text.and_then(|text| self.reader.read(text)) {
            Ok(row) => self
                .after_duplicates(&row)
                .map_err(|error| error.about(format_args!("stopped at line {number}")))?,
            Err(why) => (RowState::Bad, Some(format!("bad row: {why}"))),
        };
        if let Some(remark) = remark {
            self.bar.suspend(|| output::note(format_args!("line {number}: {remark}")));
        }
        let mut tally = self.tally.lock();
        tally.add(state);
        if !self.bar.is_hidden() {
            self.bar.inc(1);
            self.bar.set_message(tally.to_string());
        }
        Ok(())
    }

    fn after_duplicates(&self, row: &Row) -> Result<RowReport> {
        self.key_finished
            .wait_while(&mut self.running_keys.lock(), |keys| !keys.insert(row.key.clone()));
        let report = self.run_once(row);
        self.running_keys.lock().remove(&row.key);
        self.key_finished.notify_all();
        report
    }

    fn run_once(&self, row: &Row) -> Result<RowReport> {
        let standing = match self.work.claim(&self.scope, &row.key, row.fingerprint) {
            Err(error @ (Error::EmptyKey | Error::TooLarge { .. })) => {
                return Ok((RowState::Bad, Some(format!("bad row: {error}"))));
            }
            standing => standing?,
        };
        let (state, what) = match standing {
            Standing::Granted(grant) => {
                let input = Some(row.line.as_bytes());
                match self.work.perform(grant, input, self.echo, self.supervisor)?.ending {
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
            Standing::Refused(_) => (RowState::Refused, "was refused earlier".to_owned()),
            Standing::Failed(failure) => {
                (RowState::InDoubt, format!("is in doubt: exit status {} earlier", failure.exit))
            }
            Standing::InDoubt(cause) => (RowState::InDoubt, format!("is in doubt: {cause}")),
            Standing::InProgress(_) => {
                (RowState::InProgress, "is in progress elsewhere".to_owned())
            }
            Standing::Mismatch => {
                (RowState::Mismatched, "was used with another row or command line".to_owned())
            }
        };
        Ok((state, Some(format!("key \"{}\" {what}", text::key(row.key.as_bytes())))))
    }
}

fn interrupted() -> CliError {
    Exit::RELEASED.because("interrupted; run the batch again for the rows that are left")
}
