use std::time::Duration;

use clap::Args;
use onceledger::{Entry, Error};

use crate::args::Global;
use crate::audit::parse_reason;
use crate::bulk::{Job, Targets};
use crate::exit::{Exit, Result};
use crate::time;

const HELP: &str = "\
It never shortens a retention, and cannot bring back a key that is already past its own. Without
--scope, --all and the filters cover the whole ledger.

Examples:
  onceledger keep --ledger jobs.ledger --all
  onceledger keep --ledger payments.ledger --scope charges order-7 --retention 400d";

/// Lengthen the retention of stored keys
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Keep {
    /// How long a key is remembered, from when it was settled: 30d, forever
    #[arg(long, value_name = "DURATION", default_value = "forever")]
    #[arg(value_parser = time::parse_duration_or_forever)]
    retention: Duration,
    /// Why, for each key's history
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    reason: Option<String>,
    #[command(flatten)]
    targets: Targets,
}

impl Keep {
    pub fn execute(&self, global: &Global) -> Result {
        let (ledger, job) = (global.open()?, Job::new(&self.targets));
        let chosen =
            self.targets.choose(&job, &ledger, &[], |entry| Ok(self.may_lengthen(entry)))?;
        if self.targets.dry_run {
            job.preview(global, chosen)?;
        } else {
            job.apply("Keeping", chosen, async |chosen| {
                let scope = chosen.scope(&ledger).note(self.reason.as_deref().unwrap_or_default());
                match scope.keep_async(&chosen.key, self.retention).await {
                    Err(Error::Unsettled) => Err(Exit::WRONG_STATE.because(format_args!(
                        "{} is in a queue; keep it once it is settled",
                        chosen.name()
                    ))),
                    kept => Ok(kept?),
                }
            })?;
        }
        job.finish(global, "kept", self.targets.dry_run)
    }

    /// Only a settled key shows its retention.
    fn may_lengthen(&self, entry: &Entry) -> bool {
        let is_short = |end: std::time::SystemTime| {
            end.duration_since(entry.since).is_ok_and(|retention| retention < self.retention)
        };
        !entry.state.is_settled() || entry.expires_at.is_some_and(is_short)
    }
}
