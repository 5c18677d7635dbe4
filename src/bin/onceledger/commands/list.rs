use clap::Args;

use crate::args::{Global, Selection};
use crate::exit::{Exit, Result};
use crate::output::table::Table;
use crate::output::view::Summary;
use crate::output::{Out, text};
use crate::time::format_time;

const HELP: &str = "\
Keys come in no promised order. With --json, each is one line.

Examples:
  onceledger list --ledger payments.ledger --state in-doubt
  onceledger list --ledger payments.ledger --scope charges --since 24h --limit 20";

/// List keys by scope, state and time
#[derive(Args)]
#[command(after_help = HELP)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
}

impl List {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        let mut entries = self.selection.entries(&ledger)?;
        let mut out = Out::new();
        if global.json {
            while let Some(entry) = entries.next().filter(|_| !out.is_closed()) {
                out.json(&Summary::of(&entry?))?;
            }
        } else {
            let headings = ["CREATED", "STATE", "ATTEMPTS", "DOWNSTREAM KEY", "SCOPE", "KEY"];
            let mut table = Table::new(&mut out, headings)?;
            while let Some(entry) = entries.next().filter(|_| !table.out().is_closed()) {
                let entry = entry?;
                table.row([
                    format_time(entry.created_at),
                    entry.state.to_string(),
                    entry.attempt.to_string(),
                    entry.downstream_key(),
                    text::scope(&entry.scope()),
                    text::key(entry.key()),
                ])?;
            }
            table.finish()?;
        }
        out.finish(Exit::OK)
    }
}
