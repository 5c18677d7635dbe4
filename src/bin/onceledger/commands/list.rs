use std::ffi::OsString;

use clap::{Args, ValueEnum};
use onceledger::{Entry, Ledger, State};

use crate::args::{Global, ScopeArg, Spelling, scope_at};
use crate::exit::{Exit, Result};
use crate::open::Purpose;
use crate::output::table::Table;
use crate::output::view::Summary;
use crate::output::{Out, text};
use crate::time::{Period, format_time};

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

#[derive(Clone, Copy, ValueEnum)]
enum StateArg {
    Accepted,
    #[value(alias = "in_progress")]
    InProgress,
    Paused,
    #[value(alias = "in_doubt")]
    InDoubt,
    Completed,
    Refused,
}

impl From<StateArg> for State {
    fn from(state: StateArg) -> Self {
        match state {
            StateArg::Accepted => Self::Accepted,
            StateArg::InProgress => Self::InProgress,
            StateArg::Paused => Self::Paused,
            StateArg::InDoubt => Self::InDoubt,
            StateArg::Completed => Self::Completed,
            StateArg::Refused => Self::Refused,
        }
    }
}

/// Which keys `list` and `export` give.
#[derive(Args)]
pub struct Selection {
    #[command(flatten)]
    scope: ScopeArg,
    /// Only keys in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<StateArg>,
    #[command(flatten)]
    period: Period,
    /// Only this key, in whichever scopes have it
    #[arg(long, allow_negative_numbers = true)]
    key: Option<OsString>,
    #[command(flatten)]
    spelling: Spelling,
    /// Stop after this many keys
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Selection {
    pub fn entries(&self, ledger: &Ledger) -> Result<impl Iterator<Item = Result<Entry>>> {
        self.period.check()?;
        let names = &self.scope.names;
        let list = if names.is_empty() { ledger.list() } else { scope_at(ledger, names).list() };
        let key = self.key.as_ref().map(|key| self.spelling.read(key));
        let is_wanted = move |entry: &Entry| {
            self.period.contains(entry.created_at)
                && key.as_ref().is_none_or(|key| key == entry.key())
        };
        Ok(list
            .in_states(self.states.iter().map(|&state| state.into()))
            .filter(move |entry| entry.as_ref().map_or(true, &is_wanted))
            .map(|entry| Ok(entry?))
            .take(self.limit.unwrap_or(usize::MAX)))
    }
}

impl List {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open(Purpose::Operate)?;
        let mut entries = self.selection.entries(&ledger)?;
        let mut out = Out::new();
        if global.json {
            while let Some(entry) = entries.next().filter(|_| !out.is_closed()) {
                out.json(&Summary::of(&entry?))?;
            }
        } else {
            let mut table = Table::new(&mut out, ["CREATED", "STATE", "ATTEMPTS", "SCOPE", "KEY"])?;
            while let Some(entry) = entries.next().filter(|_| !table.out().is_closed()) {
                let entry = entry?;
                table.row([
                    format_time(entry.created_at),
                    entry.state.to_string(),
                    entry.attempt.to_string(),
                    text::scope(&entry.scope()),
                    text::key(entry.key()),
                ])?;
            }
            table.finish()?;
        }
        out.finish(Exit::OK)
    }
}
