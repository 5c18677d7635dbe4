use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use indicatif::HumanBytes;
use onceledger::{Ledger, ScopeStats, State};
use serde_json::{Value, json};

use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::output::table::Table;
use crate::output::{Out, text};
use crate::time::{self, format_age};

const HELP: &str = "\
Examples:
  onceledger stats --ledger payments.ledger
  onceledger stats --ledger payments.ledger --json --fail-on-doubt 15m --fail-on-waiting 1h";

/// Count keys by scope and state
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Stats {
    /// Only this top-level scope
    #[arg(long, value_name = "NAME")]
    scope: Option<String>,
    /// Exit 70 if a key has been in doubt for this long; 0s for any doubt
    #[arg(long, value_name = "AGE", value_parser = time::parse_duration)]
    fail_on_doubt: Option<Duration>,
    /// Exit 78 if an item that was accepted this long ago is still waiting to be taken
    #[arg(long, value_name = "AGE", value_parser = time::parse_duration)]
    fail_on_waiting: Option<Duration>,
}

impl Stats {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        let mut stats = ledger.stats()?;
        stats.scopes.retain(|name, _| self.scope.as_ref().is_none_or(|wanted| wanted == name));
        let mut out = Out::new();
        if global.json { out.json(&as_json(&stats)) } else { print_table(&mut out, &stats) }?;
        out.flush()?;

        let doubts = stats.scopes.iter().filter_map(|(name, of)| Some((of.oldest_doubt?, name)));
        match doubts.max().zip(self.fail_on_doubt) {
            Some(((age, scope), limit)) if age >= limit => {
                Err(Exit::IN_DOUBT.because(format_args!(
                    "a key in scope \"{scope}\" has been in doubt for {}",
                    format_age(age)
                )))
            }
            _ => self.check_waiting(&ledger, &stats),
        }
    }

    fn check_waiting(&self, ledger: &Ledger, stats: &onceledger::Stats) -> Result {
        let Some(limit) = self.fail_on_waiting else { return Ok(Exit::OK) };
        for (name, _) in stats.scopes.iter().filter(|(_, of)| of.accepted > 0) {
            for item in ledger.scope(name).list().in_states([State::Accepted]) {
                let item = item?;
                // Each release starts its state anew, and an item that keeps failing must show too.
                let waited =
                    item.age + item.since.duration_since(item.created_at).unwrap_or_default();
                if waited >= limit {
                    return Err(Exit::WAITED_TOO_LONG.because(format_args!(
                        "an item in scope \"{name}\" has waited for {}",
                        format_age(waited)
                    )));
                }
            }
        }
        Ok(Exit::OK)
    }
}

fn as_json(stats: &onceledger::Stats) -> Value {
    let figures = |of: &ScopeStats| {
        json!({
            "accepted": of.accepted,
            "in_progress": of.in_progress,
            "paused": of.paused,
            "in_doubt": of.in_doubt,
            "completed": of.completed,
            "refused": of.refused,
            "duplicates": of.duplicates,
            "mismatches": of.mismatches,
            "oldest_doubt_seconds": of.oldest_doubt.map(|age| age.as_secs_f64()),
            "oldest_unsettled_seconds": of.oldest_unsettled.map(|age| age.as_secs_f64()),
        })
    };
    let scopes: BTreeMap<_, _> =
        stats.scopes.iter().map(|(name, of)| (name, figures(of))).collect();
    json!({ "scopes": scopes, "sweep_backlog": stats.sweep_backlog, "disk_bytes": stats.disk_bytes })
}

fn print_table(out: &mut Out, stats: &onceledger::Stats) -> io::Result<()> {
    // To fit 80 columns, headings take two lines, and the rarer states show only when in use.
    let has_waiting = stats.scopes.values().any(|of| of.accepted + of.paused > 0);
    let rare = |cell: &dyn ToString| if has_waiting { cell.to_string() } else { String::new() };
    let mut table = Table::new(out, ["", "", "", "IN", "IN", "OLDEST", "DUPLI-", "MIS-", "", ""])?;
    table.row([
        "SCOPE",
        "COMPLETED",
        "REFUSED",
        "PROGRESS",
        "DOUBT",
        "DOUBT",
        "CATES",
        "MATCHES",
        &rare(&"ACCEPTED"),
        &rare(&"PAUSED"),
    ])?;
    for (name, of) in &stats.scopes {
        table.row([
            name.clone(),
            of.completed.to_string(),
            of.refused.to_string(),
            of.in_progress.to_string(),
            of.in_doubt.to_string(),
            of.oldest_doubt.map_or_else(|| "-".to_owned(), format_age),
            of.duplicates.to_string(),
            of.mismatches.to_string(),
            rare(&of.accepted),
            rare(&of.paused),
        ])?;
    }
    table.finish()?;
    let backlog = text::count(stats.sweep_backlog, "key");
    writeln!(out, "\n{} on disk; {backlog} waiting to be swept", HumanBytes(stats.disk_bytes))
}
