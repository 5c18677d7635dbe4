use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use clap::Args;
use onceledger::{Event, Payload, Reason, Scope};
use serde_json::Value;

use crate::args::Global;
use crate::exit::{CliError, Exit, Result};
use crate::output::{self, json, text};
use crate::supervisor::Supervisor;
use crate::time;
use crate::work::echo::Echo;
use crate::work::transcript::{Chunk, Stream, Transcript};
use crate::work::{Ending, Opening, Performed, Standing, Work};

/// How often a wait for a duplicate looks up to see whether it was interrupted.
const WAIT_SLICE: Duration = Duration::from_millis(200);

const ADVICE: &str = "find out whether the work happened, then use `onceledger resolve`";

const HELP: &str = "\
Exit 0 completes the key, and exit 75 releases it. Any other ending leaves it in doubt until you
resolve it, and later calls replay the failure. The command line is the fingerprint.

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
        let scope = self.work.open_scope(global, Opening::OneKey(&self.key))?;
        let name = text::key_in_scope(&scope.path(), self.key.as_bytes());
        let echo = Echo::default();
        let exit = match self.claim(&scope, supervisor)? {
            Standing::Granted(grant) => {
                exit_after(&self.work.perform(grant, None, &echo, supervisor)?, &name)
            }
            Standing::Completed(stored) => self.replay(&scope, &stored, Exit::OK, &echo),
            Standing::Refused(stored) => self.replay(&scope, &stored, Exit::FAILED, &echo),
            Standing::Failed(failure) => {
                replay_transcript(failure, &echo).and_then(|exit| exit_in_doubt(exit, &name))
            }
            Standing::InProgress(status) => Err(Exit::IN_PROGRESS.because(format_args!(
                "{name} is taken ({} for {}); try again later, or add --wait",
                status.state,
                time::format_age(status.age)
            ))),
            Standing::InDoubt(cause) => {
                Err(Exit::IN_DOUBT.because(format_args!("{name} is in doubt ({cause}); {ADVICE}")))
            }
            Standing::Mismatch => Err(Exit::MISMATCH
                .because(format_args!("{name} was used with another command line; nothing ran"))),
        };
        echo.finish(exit?)
    }

    fn claim(&self, scope: &Scope, supervisor: &Supervisor) -> Result<Standing> {
        let started = Instant::now();
        loop {
            let left = self.wait.unwrap_or_default().saturating_sub(started.elapsed());
            let waiting = scope.wait_for_duplicates(left.min(WAIT_SLICE));
            match self.work.claim(
                &waiting,
                &self.key,
                self.work.fingerprint(),
                self.wait.is_some(),
            )? {
                Standing::InProgress(_) if left > WAIT_SLICE && !supervisor.should_stop() => {}
                standing => return Ok(standing),
            }
        }
    }

    /// `verdict` is the status for a result that has none of its own, as one from `resolve`.
    fn replay(&self, scope: &Scope, result: &Payload, verdict: Exit, echo: &Echo) -> Result {
        let agrees = |stored: &Transcript| (stored.exit == 0) == (verdict == Exit::OK);
        if let Some(transcript) = result.decode().ok().filter(agrees) {
            return replay_transcript(transcript, echo);
        }
        if result.is_raw() {
            echo.write(Stream::Stdout, result.bytes()?);
            return Ok(verdict);
        }
        let line = match json::of_payload(result) {
            Some(Value::String(text)) => text,
            Some(value) => json::to_string(&value)?,
            None if self.was_resolved(scope)? => return Ok(verdict),
            None => return Err(output_lost(verdict)),
        };
        echo.write(Stream::Stdout, line.as_bytes());
        if !line.ends_with('\n') {
            echo.write(Stream::Stdout, b"\n");
        }
        Ok(verdict)
    }

    fn was_resolved(&self, scope: &Scope) -> Result<bool> {
        let is_resolution = |event: &Event| event.reason == Reason::Resolved;
        Ok(scope.get(&self.key)?.is_some_and(|entry| entry.history().iter().any(is_resolution)))
    }
}

fn exit_after(performed: &Performed, name: &str) -> Result {
    if performed.lost_output {
        output::note("there is no room to keep this output, so later calls cannot replay it");
    }
    match performed.ending {
        Ending::Done => Ok(Exit::OK),
        Ending::Refused(code) | Ending::Released(code) => Ok(Exit(code)),
        Ending::InDoubt(code) => exit_in_doubt(Exit(code), name),
        Ending::Killed(status) => Err(Exit::IN_DOUBT
            .because(format_args!("the command was killed ({status}), so {name} is in doubt"))),
    }
}

/// Only a person is told. A program gets the command's own output and status, unless that status
/// would have it try again for ever.
fn exit_in_doubt(exit: Exit, name: &str) -> Result {
    if exit == Exit::RELEASED {
        return Err(Exit::IN_DOUBT.because(format_args!(
            "the last attempt did nothing, but {name} is in doubt from an earlier one; {ADVICE}"
        )));
    }
    if io::stderr().is_terminal() {
        output::note(format_args!("the command failed, so {name} is in doubt; {ADVICE}"));
    }
    Ok(exit)
}

fn replay_transcript(transcript: Transcript, echo: &Echo) -> Result {
    let exit = Exit(transcript.exit);
    for Chunk(stream, bytes) in transcript.output.ok_or_else(|| output_lost(exit))? {
        echo.write(stream, &bytes);
    }
    Ok(exit)
}

fn output_lost(exit: Exit) -> CliError {
    let (exit, how) =
        if exit == Exit::OK { (Exit::OUTPUT_LOST, "succeeded") } else { (exit, "failed") };
    exit.because(format_args!("the command {how} earlier, but its output was not kept"))
}
