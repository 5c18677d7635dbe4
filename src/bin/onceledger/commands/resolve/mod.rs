mod answer;

use clap::Args;
use onceledger::{Cause, Doubt, Entry, Error, Ledger, Payload, Scope, State};

use self::answer::Answer;
use crate::args::Global;
use crate::audit::{Consent, Deletion, Reason};
use crate::bulk::{Chosen, Job, Targets};
use crate::exit::{Exit, Result};
use crate::{output, stored};

const HELP: &str = "\
Examples:
  onceledger resolve --ledger payments.ledger --scope charges order-7 \\
      --completed --result '{\"receipt\": \"ch_81\"}' --reason 'found in the gateway'
  onceledger resolve --ledger payments.ledger --scope api --caller user-1 order-8 \\
      --completed --status 201 --result '{\"id\": \"ch_82\"}' --reason 'found in the gateway'
  onceledger resolve --ledger payments.ledger --scope charges --input unpaid.txt \\
      --did-not-happen --reason 'the gateway has no such charges'";

/// Record what became of keys that are in doubt
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Resolve {
    #[command(flatten)]
    finding: Finding,
    #[command(flatten)]
    answer: Answer,
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    targets: Targets,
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

impl Resolve {
    pub fn execute(&self, global: &Global) -> Result {
        self.targets.require_scope()?;
        let (ledger, job) = (global.open()?, Job::new(&self.targets));
        let result = self.answer.payload(ledger.max_payload())?;
        let can_resolve = |entry: &Entry| self.can_resolve(entry, &result);
        let chosen = self.targets.choose(&job, &ledger, &[State::InDoubt], can_resolve)?;
        if self.targets.dry_run {
            job.preview(global, chosen)?;
            return job.finish(global, "resolved", true);
        }
        let chosen: Vec<_> = chosen.collect::<Result<_>>()?;
        if let Some(consequence) = self.consequence(&chosen) {
            self.consent.ask(&consequence)?;
        }
        let actor = global.actor();
        job.apply("Resolving", chosen.iter().map(Ok), async |chosen| {
            let scope = chosen.scope(&ledger).note(self.reason.text());
            let doubt = chosen.take_doubt(&scope).await?;
            match self.finding {
                Finding { completed: true, .. } => doubt.complete_async(result.clone()).await?,
                Finding { refused: true, .. } => doubt.refuse_async(result.clone()).await?,
                Finding { .. } => self.clear(&scope, doubt, &actor).await?,
            }
            Ok(true)
        })?;
        match &chosen[..] {
            [one] if self.targets.is_single() => report_state(global, &ledger, one),
            _ => job.finish(global, "resolved", false),
        }
    }

    fn can_resolve(&self, entry: &Entry, result: &Payload) -> Result<bool> {
        let Finding { refused, did_not_happen, .. } = self.finding;
        let fault = if entry.state != State::InDoubt {
            format!("is {}, not in doubt", entry.state)
        } else if !did_not_happen && stored::needs_response(entry, result, refused) {
            "is an HTTP request's; give its client a response, with --status and --result".into()
        } else {
            return Ok(true);
        };
        Err(Exit::WRONG_STATE.because(format_args!("{} {fault}", Chosen::of(entry).name())))
    }

    /// What to ask about. Settling one key that the user has named needs no second thought.
    fn consequence(&self, chosen: &[Chosen]) -> Option<String> {
        let what = match chosen {
            [] => return None,
            [one] => one.name(),
            all => format!("{} keys", all.len()),
        };
        if !self.finding.did_not_happen {
            let state = if self.finding.completed { State::Completed } else { State::Refused };
            return (!self.targets.is_single()).then(|| format!("This records {what} as {state}."));
        }
        let has = |cause| chosen.iter().any(|one| one.cause == Some(cause));
        let warning = if has(Cause::DeadlinePassed) {
            " A holder passed its deadline, and may still be working."
        } else if has(Cause::HolderDied) {
            " A holder died, but what it started may still be running."
        } else if has(Cause::OutOfAttempts) || has(Cause::TooLateToRetry) {
            " Retries have given up, but the last attempt may still be running."
        } else {
            ""
        };
        Some(format!("This lets the work of {what} run again.{warning}"))
    }

    async fn clear(&self, scope: &Scope, doubt: Doubt, actor: &str) -> Result<()> {
        let entry = scope.get_async(doubt.key()).await?.ok_or(Error::Superseded)?;
        // A queued item, or a key with recovery points, lives on and keeps its own history.
        let was_queued = entry.history().first().is_some_and(|first| first.to == State::Accepted);
        if was_queued || !entry.steps().is_empty() {
            return Ok(doubt.did_not_happen_async().await?);
        }
        let reason = self.reason.text();
        Deletion { scope, entry: Some(&entry), what: "did not happen", actor, reason }
            .carry_out(async || doubt.did_not_happen_async().await)
            .await
    }
}

fn report_state(global: &Global, ledger: &Ledger, chosen: &Chosen) -> Result {
    let state = chosen.scope(ledger).get(&chosen.key)?.map(|entry| entry.state);
    let sentence = match state {
        Some(state) => format!("The {} is {state}.", chosen.name()),
        None => format!("The {} is absent, and its work may run again.", chosen.name()),
    };
    output::report(global.json, &chosen.view(state), sentence)
}
