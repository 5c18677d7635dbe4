use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use onceledger::{Cause, Doubt, Error, Fingerprint, Payload, Scope, State};
use serde::Serialize;

use crate::args::{Global, KeyArg, no_such_key, scope_at};
use crate::audit::{Consent, Deletion};
use crate::exit::{CliError, Exit, Result};
use crate::output::view::{KeyView, state_name};
use crate::output::{self, text};

const HELP: &str = "\
Examples:
  onceledger resolve --ledger payments.ledger --scope charges order-7 \\
      --completed --result '{\"receipt\": \"ch_81\"}' --reason 'found in the gateway'
  onceledger resolve --ledger payments.ledger --scope charges order-8 \\
      --did-not-happen --reason 'the gateway has no such charge'";

/// Record what became of a key that is in doubt
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Resolve {
    #[command(flatten)]
    target: KeyArg,
    #[command(flatten)]
    finding: Finding,
    /// What retries get, as JSON
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    #[arg(conflicts_with = "did_not_happen")]
    result: Option<String>,
    /// What retries get, as the exact bytes of a file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["result", "did_not_happen"])]
    result_file: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Finding {
    /// The work was done
    #[arg(long)]
    completed: bool,
    /// The work met a final no
    #[arg(long)]
    refused: bool,
    /// The work was not done and never will be, so it may run again
    #[arg(long)]
    did_not_happen: bool,
}

#[derive(Serialize)]
struct Resolved {
    scope: Vec<String>,
    #[serde(flatten)]
    key: KeyView,
    state: String,
}

impl Resolve {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        let (path, key) = (self.target.scope.path(), self.target.key());
        let scope = scope_at(&ledger, &path).note(&self.consent.reason);
        let name = text::key_in_scope(&path, &key);
        // Checked first, since a result that cannot be saved would settle the key without one.
        let result = self.result(ledger.max_payload())?;

        let Some(doubt) = scope.take_doubt(&key)? else {
            return Err(match scope.get(&key)?.map(|entry| entry.state) {
                None => no_such_key(&path, &key),
                Some(State::InDoubt) => Exit::IN_PROGRESS
                    .because(format_args!("someone else is resolving {name}; try again")),
                Some(state) => {
                    Exit::WRONG_STATE.because(format_args!("{name} is {state}, not in doubt"))
                }
            });
        };
        match self.finding {
            Finding { completed: true, .. } => doubt.complete(result)?,
            Finding { refused: true, .. } => doubt.refuse(result)?,
            Finding { .. } => self.clear(global, &scope, doubt, &name)?,
        }
        let state = scope.get(&key)?.map(|entry| entry.state);
        let sentence = match state {
            Some(state) => format!("The {name} is {state}."),
            None => format!("The {name} is absent, and its work may run again."),
        };
        let state = state_name(state);
        output::report(
            global.json,
            &Resolved { scope: path, key: KeyView::of(&key), state },
            sentence,
        )
    }

    fn clear(&self, global: &Global, scope: &Scope, doubt: Doubt, name: &str) -> Result<()> {
        let warning = match doubt.cause() {
            Cause::DeadlinePassed => " Its holder passed a deadline, and may still be working.",
            Cause::HolderDied => " Its holder died, but what it started may still be running.",
            _ => "",
        };
        self.consent.ask(&format!("This lets the work of {name} run again.{warning}"))?;
        let entry = scope.get(doubt.key())?.ok_or(Error::Superseded)?;
        // A queued item, or a key with recovery points, lives on and keeps its own history.
        let was_queued = entry.history().first().is_some_and(|first| first.to == State::Accepted);
        if was_queued || !entry.steps().is_empty() {
            return Ok(doubt.did_not_happen()?);
        }
        Deletion {
            scope,
            entry: Some(&entry),
            what: "did not happen",
            reason: &self.consent.reason,
        }
        .carry_out(global, || doubt.did_not_happen())
    }

    fn result(&self, limit: usize) -> Result<Payload> {
        let payload = match (&self.result, &self.result_file) {
            (Some(text), _) => encode_json(text).map_err(|error| error.about("--result"))?,
            (_, Some(path)) => read_raw(path, limit)
                .map_err(|error| Exit::USAGE.because(error).about(path.display()))?,
            _ => return Ok(Payload::unavailable()),
        };
        if payload.bytes()?.len() > limit {
            return Err(
                Exit::USAGE.because(format!("the result is over the limit of {limit} bytes"))
            );
        }
        Ok(payload)
    }
}

fn encode_json(text: &str) -> Result<Payload> {
    let not_json = |error| -> CliError {
        Exit::USAGE.because(format_args!("it is not JSON ({error}); put text in double quotes"))
    };
    let value: serde_json::Value = serde_json::from_str(text).map_err(not_json)?;
    if Fingerprint::of_json(text.as_bytes())? != Fingerprint::of_json(value.to_string().as_bytes())?
    {
        return Err(Exit::USAGE.because(
            "it would not be stored exactly: it repeats a field, or has a number that needs \
             more than 64 bits",
        ));
    }
    Ok(Payload::encode(&value)?)
}

fn read_raw(path: &Path, limit: usize) -> std::io::Result<Payload> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(Payload::raw(bytes))
}
