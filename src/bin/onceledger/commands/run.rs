use std::time::{Duration, Instant};

use clap::Args;
use onceledger::{Attempt, Claim, Payload, Reason, Scope};
use serde_json::Value;

use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::output::{self, json, text};
use crate::supervisor::Supervisor;
use crate::time;
use crate::work::echo::Echo;
use crate::work::transcript::{Chunk, Stream, Transcript};
use crate::work::{Ending, Work};

/// How often a wait for a duplicate looks up to see whether it was interrupted.
const WAIT_SLICE: Duration = Duration::from_millis(200);

const HELP: &str = "\
Exit 0 completes the key, exit 75 releases it, and death by a signal leaves it in doubt. Any other
status is stored as a refusal. The command line is the fingerprint.

Examples:
  onceledger run --ledger jobs.ledger --key invoice-7 -- ./send-invoice 7
  onceledger run --ledger jobs.ledger --scope reports --key \"$(date +%F)\" --wait 10m -- ./report";

/// Run a command once; later calls replay its output and exit status
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Run {
    /// What names this piece of work
    #[arg(long, allow_negative_numbers = true)]
    key: String,
    /// Wait this long for a run that is in progress, and then replay it
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    work: Work,
}

impl Run {
    pub fn execute(&self, global: &Global, supervisor: &Supervisor) -> Result {
        let scope = self.work.open_scope(global)?;
        let name = text::key_in_scope(&scope.path(), self.key.as_bytes());
        let echo = Echo::default();
        let exit = match self.claim(&scope, supervisor)? {
            Claim::Granted(attempt) if supervisor.should_stop() => {
                attempt.release()?;
                Err(Exit::RELEASED.because("interrupted before the command began"))
            }
            Claim::Granted(attempt) => self.perform(attempt, &echo, &name),
            Claim::Completed(stored) => self.replay(&scope, &stored, Exit::OK, &echo),
            Claim::Refused(stored) => self.replay(&scope, &stored, Exit::FOUND_FAULT, &echo),
            Claim::InProgress(status) => Err(Exit::IN_PROGRESS.because(format_args!(
                "{name} is taken ({} for {}); try again later, or add --wait",
                status.state,
                time::format_age(status.age)
            ))),
            Claim::InDoubt(doubt) => Err(Exit::IN_DOUBT.because(format_args!(
                "{name} is in doubt ({}); find out whether the work happened, \
                 then use `onceledger resolve`",
                doubt.cause()
            ))),
            Claim::Mismatch(_) => Err(Exit::MISMATCH
                .because(format_args!("{name} was used with another command line; nothing ran"))),
        };
        echo.finish(exit?)
    }

    fn claim(&self, scope: &Scope, supervisor: &Supervisor) -> Result<Claim> {
        let started = Instant::now();
        loop {
            let left = self.wait.unwrap_or_default().saturating_sub(started.elapsed());
            let waiting = scope.wait_for_duplicates(left.min(WAIT_SLICE));
            match waiting.claim(&self.key, self.work.fingerprint())? {
                Claim::InProgress(_) if left > WAIT_SLICE && !supervisor.should_stop() => {}
                claim => return Ok(claim),
            }
        }
    }

    fn perform(&self, attempt: Attempt, echo: &Echo, name: &str) -> Result {
        let performed = self.work.perform(attempt, None, echo)?;
        if performed.lost_output {
            output::note("there is no room to keep this output, so later calls cannot replay it");
        }
        match performed.ending {
            Ending::Completed => Ok(Exit::OK),
            Ending::Refused(code) | Ending::Released(code) => Ok(Exit(code)),
            Ending::Killed(status) => Err(Exit::IN_DOUBT
                .because(format_args!("the command was killed ({status}), so {name} is in doubt"))),
        }
    }

    /// `verdict` is the status for a result that has none of its own, as one from `resolve`.
    fn replay(&self, scope: &Scope, result: &Payload, verdict: Exit, echo: &Echo) -> Result {
        let agrees = |stored: &Transcript| (stored.exit == 0) == (verdict == Exit::OK);
        let lost = |exit: Exit| {
            let status = if exit == Exit::OK { Exit::OUTPUT_LOST } else { exit };
            let how = if exit == Exit::OK { "succeeded" } else { "failed" };
            status.because(format_args!("the command {how} earlier, but its output was not kept"))
        };
        if let Some(Transcript { exit, output }) = result.decode().ok().filter(agrees) {
            for Chunk(stream, bytes) in output.ok_or_else(|| lost(Exit(exit)))? {
                echo.write(stream, &bytes);
            }
            return Ok(Exit(exit));
        }
        if result.is_raw() {
            echo.write(Stream::Stdout, result.bytes()?);
            return Ok(verdict);
        }
        let line = match json::of_payload(result) {
            Some(Value::String(text)) => text,
            Some(value) => json::to_string(&value)?,
            None if self.was_resolved(scope)? => return Ok(verdict),
            None => return Err(lost(verdict)),
        };
        echo.write(Stream::Stdout, line.as_bytes());
        if !line.ends_with('\n') {
            echo.write(Stream::Stdout, b"\n");
        }
        Ok(verdict)
    }

    fn was_resolved(&self, scope: &Scope) -> Result<bool> {
        let last = scope.get(&self.key)?.and_then(|entry| entry.history().last().cloned());
        Ok(last.is_some_and(|event| event.reason == Reason::Resolved))
    }
}
