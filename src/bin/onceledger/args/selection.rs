//! Choosing many keys at once: by scope, state and time.

use std::ffi::OsString;
use std::time::SystemTime;

use clap::{Args, ValueEnum};
use onceledger::{Entry, Ledger, State};

use super::key::{KeySpelling, ScopeArg, scope_at};
use crate::exit::{Exit, Result};
use crate::time::parse_time;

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
    spelling: KeySpelling,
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

/// A range of the times at which keys were first claimed.
#[derive(Args)]
pub struct Period {
    /// Keys first claimed from then on: 2027-01-31, 2027-01-31T09:30+01:00, or an age like 24h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Keys first claimed before then
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
}

impl Period {
    pub fn check(&self) -> Result<()> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(Exit::USAGE.because("the range is empty: --since is not before --until"));
        }
        Ok(())
    }

    pub fn contains(&self, time: SystemTime) -> bool {
        self.since.is_none_or(|since| since <= time) && self.until.is_none_or(|until| time < until)
    }
}
