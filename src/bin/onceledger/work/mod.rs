//! Running a command under a claim, as `run` and `each` both do.

mod child;
pub mod echo;
mod novelty;
mod statuses;
pub mod transcript;

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use onceledger::{
    Attempt, Cause, Claim, Entry, Error, Fingerprint, Outcome, Request, Scope, State, Status,
    Stored,
};

use self::echo::Echo;
pub use self::novelty::{Opening, is_quick_to_search};
pub use self::statuses::Ending;
use self::statuses::StatusRules;
use self::transcript::Transcript;
use crate::args::{Global, ScopeNames};
use crate::exit::{CliError, Exit, Result};
use crate::supervisor::Supervisor;
use crate::time;

/// Room in a stored result for what surrounds the output.
const ENVELOPE: usize = 128;
/// The library's default for `--retry-doubts-within`.
const RETRY_WINDOW: Duration = Duration::from_hours(1);

/// How the names of the variables that hold a row's fields begin.
pub const FIELD_PREFIX: &str = "ONCELEDGER_FIELD_";

#[derive(Args)]
pub struct Work {
    #[command(flatten)]
    scope: ScopeNames,
    #[command(flatten)]
    rules: StatusRules,
    /// Run a key in doubt again, up to N attempts; only if the command sends its downstream key
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    retry_doubts: Option<u32>,
    /// How long after its first doubt a key is retried, since gateways forget keys [default: 1h]
    #[arg(long, value_name = "DURATION", requires = "retry_doubts")]
    #[arg(value_parser = time::parse_duration_or_forever)]
    retry_doubts_within: Option<Duration>,
    /// How long a settled key is remembered: 12h, 30d, forever
    #[arg(long, value_name = "DURATION", default_value = "forever")]
    #[arg(value_parser = time::parse_duration_or_forever)]
    retention: Duration,
    /// The program and its arguments, which no shell reads
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Where a key stands when its command is about to run.
pub enum Standing {
    Granted(Grant),
    Completed(Stored),
    Refused(Stored),
    /// In doubt, after a failure that can be replayed.
    Failed(Transcript),
    InDoubt(Cause),
    InProgress(Status),
    Mismatch,
}

pub struct Grant {
    attempt: Attempt,
    /// Whether `--retry-doubts` granted it, so that an earlier attempt may have taken effect.
    follows_doubt: bool,
}

/// A row, as its command is given it.
pub struct Feed {
    pub line: String,
    pub variables: Vec<(String, String)>,
}

pub struct Performed {
    pub ending: Ending,
    /// Whether a replay will lack the output.
    pub lost_output: bool,
}

impl Work {
    /// Opens the scope, and says so if it or its ledger is new.
    pub fn open_scope(&self, global: &Global, opening: Opening<'_>) -> Result<Scope> {
        let mut scope =
            novelty::open_scope(global, &self.scope.path(), opening)?.retention(self.retention);
        if let Some(attempts) = self.retry_doubts {
            scope = scope.retry_doubts(attempts);
        }
        if let Some(window) = self.retry_doubts_within {
            scope = scope.retry_doubts_within(window);
        }
        Ok(scope)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        // No argument can hold a NUL, so no two command lines join to the same bytes.
        let words: Vec<_> = self.command.iter().map(|word| word.as_encoded_bytes()).collect();
        Fingerprint::of_bytes(words.join(&0))
    }

    pub fn claim(
        &self,
        scope: &Scope,
        key: &str,
        request: impl Into<Request>,
        waits: bool,
    ) -> onceledger::Result<Standing> {
        // Holding a doubt costs two syncs. Only one who asks for it can retry it, or wait for it.
        let (request, holds) = (request.into(), waits || self.rules.retry_failures);
        Ok(match scope.claim(key, if holds { request } else { request.leaving_doubts() })? {
            Claim::Granted(attempt) => {
                Standing::Granted(Grant { follows_doubt: attempt.attempt() > 1, attempt })
            }
            Claim::Completed(stored) => Standing::Completed(stored),
            Claim::Refused(stored) => Standing::Refused(stored),
            Claim::InDoubt(doubt) => match Transcript::of_failure(doubt.failure()) {
                Some(failure) if self.rules.reruns(&failure) => {
                    Standing::Granted(Grant { attempt: doubt.retry()?, follows_doubt: false })
                }
                Some(failure) => Standing::Failed(failure),
                None => Standing::InDoubt(doubt.cause()),
            },
            // Callers hold a doubt one at a time, but any number of them can replay its failure.
            Claim::InProgress(status) if status.state == State::InDoubt => {
                let entry = scope.get(key)?.filter(|entry| entry.token == status.token);
                let failure = entry.and_then(|entry| Transcript::of_failure(entry.failure()));
                let failure = failure.filter(|failure| !self.rules.reruns(failure));
                failure.map_or(Standing::InProgress(status), Standing::Failed)
            }
            Claim::InProgress(status) => Standing::InProgress(status),
            Claim::Mismatch(_) => Standing::Mismatch,
        })
    }

    /// Whether a claim would run this key in doubt again. The time for retries can have begun
    /// before the key's latest doubt, so this errs towards yes.
    pub fn would_retry(&self, doubt: &Entry) -> bool {
        let is_in_time = doubt.age < self.retry_doubts_within.unwrap_or(RETRY_WINDOW);
        self.retry_doubts.is_some_and(|attempts| doubt.attempt < attempts && is_in_time)
            || Transcript::of_failure(doubt.failure())
                .is_some_and(|failure| self.rules.reruns(&failure))
    }

    /// Runs the command and records its outcome. Without a `feed`, it reads this process's input.
    pub fn perform(
        &self,
        Grant { attempt, follows_doubt }: Grant,
        feed: Option<&Feed>,
        echo: &Echo,
        supervisor: &Supervisor,
    ) -> Result<Performed> {
        let started = if supervisor.should_stop() {
            Err(Exit::RELEASED.because("interrupted before the command began"))
        } else {
            child::start(self.command_for(&attempt, feed), feed.is_some())
                .map_err(|error| self.cannot_start(&error))
        };
        let child = match started {
            Ok(child) => child,
            Err(error) => {
                attempt.release()?;
                return Err(error);
            }
        };
        let limit = attempt.scope().ledger().max_payload() - ENVELOPE;
        let input = feed.map(|feed| feed.line.as_bytes());
        let (status, output) = child::follow(child, input, echo, limit)?;
        let ending = self.rules.ending(status, attempt.attempt() > 1);
        let is_kept = !matches!(ending, Ending::Released(_) | Ending::Killed(_));
        let lost_output = is_kept && output.is_none();
        let exit = status.code().unwrap_or_default();
        let follows_doubt = follows_doubt && matches!(ending, Ending::InDoubt(_));
        let transcript = Transcript { exit, output, follows_doubt };
        let outcome = match ending {
            Ending::Done => Ok(Outcome::Done(&transcript)),
            Ending::Refused(_) => Ok(Outcome::refused(&transcript)),
            Ending::Released(_) => Ok(Outcome::not_done(())),
            Ending::InDoubt(_) => Ok(Outcome::failed(&transcript)),
            Ending::Killed(_) => Err(()),
        };
        match attempt.record(outcome) {
            Ok(()) => Ok(Performed { ending, lost_output }),
            Err(Error::ResultNotSaved(_)) => Ok(Performed { ending, lost_output: true }),
            Err(error) => Err(Exit::IN_DOUBT.because(format_args!(
                "the command ran ({status}), but its key may be left in doubt: {error}"
            ))),
        }
    }

    fn command_for(&self, attempt: &Attempt, feed: Option<&Feed>) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .env("ONCELEDGER_KEY", &*String::from_utf8_lossy(attempt.key()))
            .env("ONCELEDGER_DOWNSTREAM_KEY", attempt.downstream_key());
        if let Some(feed) = feed {
            // A batch inside another must not see the outer row's fields as its own.
            let names = std::env::vars_os().map(|(name, _)| name);
            for name in
                names.filter(|name| name.as_encoded_bytes().starts_with(FIELD_PREFIX.as_bytes()))
            {
                command.env_remove(name);
            }
            command.envs(feed.variables.iter().cloned());
        }
        command
    }

    fn cannot_start(&self, error: &io::Error) -> CliError {
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        let exit = if is_missing { Exit::NO_SUCH_COMMAND } else { Exit::CANNOT_START };
        exit.because(format_args!("cannot start {}: {error}", self.command[0].display()))
    }
}
