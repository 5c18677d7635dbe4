//! What the jobs of one `each` share, and what each does with a row.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError};
use indicatif::ProgressBar;
use onceledger::{Claim, Error, Fingerprint, Scope};
use parking_lot::{Condvar, Mutex};

use super::Each;
use super::row::{Row, RowReader};
use super::tally::{Fate, Tally};
use crate::exit::{Exit, Failure, Result};
use crate::lines::Line;
use crate::output::{self, text};
use crate::supervisor::Supervisor;
use crate::work::echo::Echo;
use crate::work::{Ending, Work};

/// How often a job that waits for input looks up to see whether it was interrupted.
const POLL: Duration = Duration::from_millis(100);

/// A row's fate and, if it needs attention, what to tell the user.
type Verdict = (Fate, Option<String>);

pub struct Batch<'a> {
    work: &'a Work,
    reader: RowReader<'a>,
    scope: Scope,
    supervisor: &'a Supervisor,
    echo: &'a Echo,
    bar: ProgressBar,
    tally: Mutex<Tally>,
    stopped_by: Mutex<Option<Failure>>,
    /// A repeated key waits for its twin, so that it counts as it would with one job.
    in_hand: Mutex<HashSet<String>>,
    put_down: Condvar,
}

impl<'a> Batch<'a> {
    pub fn new(
        each: &'a Each,
        scope: Scope,
        supervisor: &'a Supervisor,
        echo: &'a Echo,
        bar: ProgressBar,
    ) -> Self {
        Self {
            work: &each.work,
            reader: RowReader {
                key_field: &each.key_field,
                ignored_fields: each.ignored_fields.iter().map(String::as_str).collect(),
                command: each.work.fingerprint(),
            },
            scope,
            supervisor,
            echo,
            bar,
            tally: Mutex::default(),
            stopped_by: Mutex::default(),
            in_hand: Mutex::default(),
            put_down: Condvar::new(),
        }
    }

    pub fn work_through(&self, rows: &Receiver<io::Result<Line>>) {
        while self.stopped_by.lock().is_none() {
            let handled = match rows.recv_timeout(POLL) {
                Err(RecvTimeoutError::Disconnected) => return,
                _ if self.supervisor.should_stop() => Err(interrupted()),
                Err(RecvTimeoutError::Timeout) => Ok(()),
                Ok(Err(error)) => Err(Failure::from(error).about("standard input")),
                Ok(Ok(line)) => self.handle(line),
            };
            if let Err(failure) = handled {
                self.stopped_by.lock().get_or_insert(failure);
            }
        }
    }

    /// The counts, and what ended the batch before its input did.
    pub fn finish(self) -> (Tally, Option<Failure>) {
        (self.tally.into_inner(), self.stopped_by.into_inner())
    }

    fn handle(&self, line: Line) -> Result<()> {
        let number = line.number;
        let (fate, remark) = match line.text.and_then(|text| self.reader.read(text)) {
            Ok(row) => self
                .in_turn(&row)
                .map_err(|failure| failure.about(format_args!("stopped at line {number}")))?,
            Err(why) => (Fate::Bad, Some(format!("bad row: {why}"))),
        };
        if let Some(remark) = remark {
            self.bar.suspend(|| output::note(format_args!("line {number}: {remark}")));
        }
        let mut tally = self.tally.lock();
        tally.add(fate);
        if !self.bar.is_hidden() {
            self.bar.inc(1);
            self.bar.set_message(tally.to_string());
        }
        Ok(())
    }

    fn in_turn(&self, row: &Row) -> Result<Verdict> {
        self.put_down.wait_while(&mut self.in_hand.lock(), |keys| !keys.insert(row.key.clone()));
        let verdict = self.once(&row.key, row.fingerprint, row.line.as_bytes());
        self.in_hand.lock().remove(&row.key);
        self.put_down.notify_all();
        verdict
    }

    fn once(&self, key: &str, fingerprint: Fingerprint, input: &[u8]) -> Result<Verdict> {
        let remark = |fate, what: String| {
            (fate, Some(format!("key \"{}\" {what}", text::key(key.as_bytes()))))
        };
        let claim = match self.scope.claim(key, fingerprint) {
            Err(error @ (Error::EmptyKey | Error::TooLarge { .. })) => {
                return Ok((Fate::Bad, Some(format!("bad row: {error}"))));
            }
            claim => claim?,
        };
        Ok(match claim {
            Claim::Granted(attempt) if self.supervisor.should_stop() => {
                attempt.release()?;
                return Err(interrupted());
            }
            Claim::Granted(attempt) => {
                match self.work.perform(attempt, Some(input), self.echo)?.ending {
                    Ending::Completed => (Fate::Done, None),
                    Ending::Refused(code) => {
                        remark(Fate::Refused, format!("is refused: exit status {code}"))
                    }
                    Ending::Released(code) => {
                        remark(Fate::Released, format!("is released: exit status {code}"))
                    }
                    Ending::Killed(status) => {
                        remark(Fate::InDoubt, format!("is in doubt: killed ({status})"))
                    }
                }
            }
            Claim::Completed(_) => (Fate::Skipped, None),
            Claim::Refused(_) => remark(Fate::Refused, "was refused earlier".to_owned()),
            Claim::InProgress(_) => remark(Fate::InProgress, "is in progress elsewhere".to_owned()),
            Claim::InDoubt(doubt) => {
                remark(Fate::InDoubt, format!("is in doubt: {}", doubt.cause()))
            }
            Claim::Mismatch(_) => {
                remark(Fate::Mismatched, "was used with another row or command line".to_owned())
            }
        })
    }
}

fn interrupted() -> Failure {
    Exit::RELEASED.because("interrupted; run the batch again for the rows that are left")
}
