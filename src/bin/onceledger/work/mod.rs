//! Running a command under a claim, as `run` and `each` both do.

mod child;
pub mod echo;
pub mod transcript;

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use clap::Args;
use onceledger::{Attempt, Error, Fingerprint, Scope};

use self::echo::Echo;
use self::transcript::Transcript;
use crate::args::{Global, ScopeArg, scope_at};
use crate::exit::{Exit, Failure, Result};
use crate::open::Purpose;
use crate::{os, time};

/// Room in a stored result for what surrounds the output.
const ENVELOPE: usize = 128;

#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    scope: ScopeArg,
    /// Release the key after any failure, as after exit 75; only if a failure has no effect
    #[arg(long)]
    retry_failures: bool,
    /// How long a settled key is remembered: 12h, 30d, forever
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    #[arg(value_parser = time::parse_retention)]
    retention: Duration,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// What became of a key whose command ran.
#[derive(Clone, Copy)]
pub enum Ending {
    Completed,
    Refused(i32),
    Released(i32),
    Killed(ExitStatus),
}

pub struct Performed {
    pub ending: Ending,
    /// Whether the key is settled, but a replay will lack the output.
    pub lost_output: bool,
}

impl Work {
    pub fn open_scope(&self, global: &Global) -> Result<Scope> {
        Ok(scope_at(&global.open(Purpose::Work)?, &self.scope.path()).retention(self.retention))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        // No argument can hold a NUL, so no two command lines join to the same bytes.
        let words: Vec<_> = self.command.iter().map(|word| word.as_encoded_bytes()).collect();
        Fingerprint::of_bytes(words.join(&0))
    }

    /// Runs the command and settles its key. Without `input`, it reads this process's own.
    pub fn perform(
        &self,
        attempt: Attempt,
        input: Option<&[u8]>,
        echo: &Echo,
    ) -> Result<Performed> {
        let limit = attempt.scope().ledger().max_payload() - ENVELOPE;
        let child = match child::start(self.command_for(&attempt), input.is_some()) {
            Ok(child) => child,
            Err(error) => {
                attempt.release()?;
                return Err(self.cannot_start(&error));
            }
        };
        let (status, output) = child::follow(child, input, echo, limit)?;
        let ending = match os::chosen_status(status) {
            Some(0) => Ending::Completed,
            // How a shell reports that a signal killed its child, which is no failure to retry.
            Some(129..=159) if self.retry_failures => Ending::Killed(status),
            Some(code) if self.retry_failures || Exit(code) == Exit::RELEASED => {
                Ending::Released(code)
            }
            Some(code) => Ending::Refused(code),
            None => Ending::Killed(status),
        };
        let is_settled = matches!(ending, Ending::Completed | Ending::Refused(_));
        let lost_output = is_settled && output.is_none();
        let recorded = match ending {
            Ending::Completed => attempt.complete(&Transcript { exit: 0, output }),
            Ending::Refused(exit) => attempt.refuse(&Transcript { exit, output }),
            Ending::Released(_) => attempt.release(),
            Ending::Killed(_) => attempt.leave_in_doubt(),
        };
        match recorded {
            Ok(()) => Ok(Performed { ending, lost_output }),
            Err(Error::ResultNotSaved(_)) => Ok(Performed { ending, lost_output: true }),
            Err(error) => Err(Exit::IN_DOUBT.because(format_args!(
                "the command ran ({status}), but its key may be left in doubt: {error}"
            ))),
        }
    }

    fn command_for(&self, attempt: &Attempt) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("ONCELEDGER_KEY", &*String::from_utf8_lossy(attempt.key()))
            .env("ONCELEDGER_DOWNSTREAM_KEY", attempt.downstream_key());
        command
    }

    fn cannot_start(&self, error: &io::Error) -> Failure {
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        let exit = if is_missing { Exit::NO_SUCH_COMMAND } else { Exit::CANNOT_START };
        exit.because(format_args!("cannot start {}: {error}", self.command[0].display()))
    }
}
