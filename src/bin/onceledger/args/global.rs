//! The options of every command, and opening the ledger that they name.

use std::path::PathBuf;

use clap::Args;
use onceledger::{Builder, Ledger};

use crate::exit::{Exit, Result};
use crate::location::Location;
use crate::output;

/// A command reads a few keys, or each key once, so a larger cache would only hold memory.
const CACHE_SIZE: usize = 8 << 20;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// The ledger's directory, or its postgres:// URL
    #[arg(long, global = true, value_name = "DIR|URL")]
    #[arg(env = "ONCELEDGER_LEDGER", hide_env_values = true)]
    ledger: Option<PathBuf>,
    /// Who to record in histories [default: user@host]
    #[arg(long, global = true, value_name = "NAME", env = "ONCELEDGER_ACTOR")]
    actor: Option<String>,
    /// Print JSON instead of a table
    #[arg(long, global = true)]
    pub json: bool,
    /// Vouch that the ledger's disk is local, though it looks like a network filesystem
    #[arg(long, global = true, env = "ONCELEDGER_TRUST_FILESYSTEM")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    trust_filesystem: bool,
}

impl Global {
    pub fn location(&self) -> Result<Location<'_>> {
        let missing = "name the ledger with --ledger DIR, or in ONCELEDGER_LEDGER";
        Location::of(self.ledger.as_deref().ok_or_else(|| Exit::USAGE.because(missing))?)
    }

    pub fn actor(&self) -> String {
        self.actor.clone().unwrap_or_else(|| {
            let [user, host] = [whoami::username(), whoami::hostname()]
                .map(|name| name.unwrap_or_else(|_| "unknown".to_owned()));
            format!("{user}@{host}")
        })
    }

    pub fn builder(&self) -> Builder {
        Ledger::builder()
            .actor(self.actor())
            .trust_filesystem(self.trust_filesystem)
            .cache_size(CACHE_SIZE)
            .on_error(|error| output::note(format_args!("upkeep failed: {error}")))
    }

    /// Opens the ledger to look at it or mend it. This makes nothing, and sweeps nothing unasked.
    pub fn open(&self) -> Result<Ledger> {
        Ok(self.location()?.open_existing(self.builder().janitor(false))?)
    }
}
