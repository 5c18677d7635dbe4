use clap::Args;
use onceledger::{Entry, Ledger, State};
use serde_json::json;

use crate::args::{Global, scope_at};
use crate::audit::{self, Consent, Deletion, Reason};
use crate::bulk::{self, Chosen, Job, Targets};
use crate::exit::{Exit, Result};
use crate::output::{self, text};
use crate::progress;

const SETTLED: [State; 2] = [State::Completed, State::Refused];

const HELP: &str = "\
Examples:
  onceledger expire --ledger jobs.ledger invoice-7 --reason 'the address is corrected'
  onceledger expire --ledger jobs.ledger --input returned.csv --key-field id --dry-run
  onceledger expire --ledger jobs.ledger --scope staging --all --reason 'test data' --yes";

/// Forget settled keys, so that their work can run again
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Expire {
    #[command(flatten)]
    reason: Reason,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    targets: Targets,
}

impl Expire {
    pub fn execute(&self, global: &Global) -> Result {
        self.targets.require_scope()?;
        let path = self.targets.selection.scope.path();
        if path[0] == audit::SCOPE {
            return Err(Exit::USAGE.because("the records of operators' changes cannot be expired"));
        }
        let (ledger, job) = (global.open()?, Job::new(&self.targets));
        if self.targets.is_whole_scope() && !self.targets.dry_run {
            let expired = self.expire_scope(global, &ledger, &path)?;
            let sentence = format!("Expired {}.", text::count(expired, "key"));
            return output::report(
                global.json,
                &json!({ "expired": expired, "skipped": 0 }),
                sentence,
            );
        }
        let chosen = self.targets.choose(&job, &ledger, &SETTLED, can_expire)?;
        if self.targets.dry_run {
            job.preview(global, chosen)?;
        } else {
            self.expire_keys(global, &ledger, &job, chosen.collect::<Result<_>>()?)?;
        }
        job.finish(global, "expired", self.targets.dry_run)
    }

    fn expire_keys(
        &self,
        global: &Global,
        ledger: &Ledger,
        job: &Job,
        keys: Vec<Chosen>,
    ) -> Result<()> {
        self.consent.ask(&match &keys[..] {
            [] => return Ok(()),
            [one] => format!("The {} is {}. This lets its work run again.", one.name(), one.state),
            all => format!("This lets the work of {} keys run again.", all.len()),
        })?;
        let (actor, reason) = (&global.actor(), self.reason.text());
        job.apply("Expiring", keys.into_iter().map(Ok), async |chosen| {
            let scope = &chosen.scope(ledger);
            let entry = chosen.unchanged(scope).await?;
            Deletion { scope, entry: Some(&entry), what: "expired", actor, reason }
                .carry_out(async || scope.expire_async(&chosen.key).await)
                .await
        })
    }

    /// It leaves one record for the scope, and not one for each key, so it can erase a tenant.
    fn expire_scope(&self, global: &Global, ledger: &Ledger, path: &[String]) -> Result<u64> {
        let scope = &scope_at(ledger, path);
        if scope.list().in_states(SETTLED).next().transpose()?.is_none() {
            return Ok(0);
        }
        self.consent.ask(&format!(
            "This lets the work of every settled key in scope \"{}\" run again.",
            text::scope(path)
        ))?;
        let (actor, reason) = (&global.actor(), self.reason.text());
        let deletion = Deletion { scope, entry: None, what: "whole scope expired", actor, reason };
        let expiring = deletion.carry_out(async || scope.expire_all_async().await);
        progress::during("Expiring", || bulk::wait_for(expiring))
    }
}

fn can_expire(entry: &Entry) -> Result<bool> {
    if entry.state.is_settled() || entry.state == State::Paused {
        return Ok(true);
    }
    Err(Exit::WRONG_STATE.because(format_args!(
        "{} is {}; only a settled key can be expired, and a doubt is for `resolve`",
        Chosen::of(entry).name(),
        entry.state
    )))
}
