mod listed;
mod report;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use onceledger::{Entry, State};

use self::listed::ListedKeys;
use self::report::{Difference, Report};
use crate::args::{Global, Period, ScopeArg, scope_at};
use crate::exit::{Exit, Result};
use crate::output::Out;

const HELP: &str = "\
The file lists the work that took effect, one key on each line. The differences are:
  only here            completed in the ledger, and not in the file
  only there           in the file, and absent, refused or not begun in the ledger
  there twice          in the file more than once
  in doubt but there   in doubt in the ledger, and in the file: resolve it as completed
It exits 0 if there is none, and 1 otherwise.

Example:
  onceledger reconcile --ledger payments.ledger --scope charges \\
      --since 2027-01-01 --until 2027-01-02 gateway-keys.txt";

/// Compare a scope's keys with those that an outside system has
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Reconcile {
    /// The outside system's keys; - for standard input
    file: PathBuf,
    #[command(flatten)]
    scope: ScopeArg,
    #[command(flatten)]
    period: Period,
}

impl Reconcile {
    pub fn execute(&self, global: &Global) -> Result {
        self.period.check()?;
        let ledger = global.open()?;
        let outside = source(&self.file).and_then(ListedKeys::read);
        let mut outside = outside.map_err(|error| error.about(self.file.display()))?;

        let mut out = Out::new();
        let mut report = Report::new(&mut out, global.json);
        for entry in scope_at(&ledger, &self.scope.path()).list() {
            self.compare(&entry?, &mut outside, &mut report)?;
        }
        for (key, listed) in outside.iter() {
            let add = |report: &mut Report<'_>, difference| {
                report.add(difference, key, listed.state, None, Some(listed))
            };
            if !listed.is_accounted_for {
                add(&mut report, Difference::OnlyThere)?;
            }
            // Nested scopes can each have completed the same key.
            if listed.times > listed.completions.max(1) {
                add(&mut report, Difference::ThereTwice)?;
            }
        }
        let exit = report.finish()?;
        out.finish(exit)
    }

    /// The period limits what the file must have. What it does have counts whenever it was
    /// claimed, since two systems never put the edge of a day at quite the same moment.
    fn compare(
        &self,
        entry: &Entry,
        outside: &mut ListedKeys,
        report: &mut Report<'_>,
    ) -> io::Result<()> {
        let is_expected = self.period.contains(entry.created_at);
        let mut listed = outside.find(entry.key());
        if let Some(listed) = &mut listed {
            listed.state = Some(entry.state);
            listed.is_accounted_for |=
                matches!(entry.state, State::Completed | State::InDoubt | State::InProgress);
            listed.completions += u32::from(is_expected && entry.state == State::Completed);
        }
        let listed = listed.map(|listed| &*listed);
        let difference = match (entry.state, listed) {
            (State::Completed, Some(listed))
                if !is_expected || listed.completions <= listed.times =>
            {
                report.totals.matched += 1;
                return Ok(());
            }
            (State::Completed, _) if is_expected => Difference::OnlyHere,
            (State::InDoubt, Some(_)) => Difference::InDoubtButThere,
            (State::InDoubt, None) if is_expected => {
                report.totals.in_doubt_not_there += 1;
                return Ok(());
            }
            (State::InProgress, _) if is_expected || listed.is_some() => {
                report.totals.in_progress += 1;
                return Ok(());
            }
            _ => return Ok(()),
        };
        report.add(difference, entry.key(), Some(entry.state), Some(entry.scope()), listed)
    }
}

fn source(file: &Path) -> Result<Box<dyn Read>> {
    if file == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(file).map_err(|error| Exit::USAGE.because(error))?))
}
