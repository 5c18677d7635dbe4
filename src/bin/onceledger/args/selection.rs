//! Choosing many keys at once: by scope, state and time.

use std::ffi::OsString;
use std::time::SystemTime;

use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use onceledger::{Entry, Ledger, State};

use super::key::{KeySpelling, ScopeArg};
use crate::exit::{Exit, Result};
use crate::progress;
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
    pub scope: ScopeArg,
    /// Only keys in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',')]
    states: Vec<StateArg>,
    #[command(flatten)]
    period: Period,
    /// Only this key, in whichever scopes have it
    #[arg(long, allow_negative_numbers = true)]
    key: Option<OsString>,
    #[command(flatten)]
    pub spelling: KeySpelling,
    /// Stop after this many keys
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Selection {
    pub fn entries(&self, ledger: &Ledger) -> Result<impl Iterator<Item = Result<Entry>>> {
        self.check()?;
        Ok(self
            .candidates(ledger, &[], progress::count_beside_output("Reading"))
            .filter(|entry| entry.as_ref().map_or(true, |entry| self.contains(entry)))
            .take(self.limit()))
    }

    pub fn check(&self) -> Result<()> {
        self.period.check()
    }

    /// The keys in its scope and its states or, if it names none, in the `usual` ones.
    pub fn candidates(
        &self,
        ledger: &Ledger,
        usual: &[State],
        bar: ProgressBar,
    ) -> impl Iterator<Item = Result<Entry>> + use<> {
        let list = self.scope.list(ledger).in_states(if self.states.is_empty() {
            usual.to_vec()
        } else {
            self.states.iter().map(|&state| state.into()).collect()
        });
        list.map(move |entry| {
            bar.inc(1);
            Ok(entry?)
        })
    }

    /// Whether a key passes the filters, whatever its scope.
    pub fn contains(&self, entry: &Entry) -> bool {
        (self.states.is_empty() || self.states.iter().any(|&state| entry.state == state.into()))
            && self.period.contains(entry.created_at)
            && self.key.as_ref().is_none_or(|key| self.spelling.read(key) == entry.key())
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    pub fn has_filters(&self) -> bool {
        let Self { states, period: Period { since, until }, key, limit, .. } = self;
        !states.is_empty() || since.or(*until).is_some() || key.is_some() || limit.is_some()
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
