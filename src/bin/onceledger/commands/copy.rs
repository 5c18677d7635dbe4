//! `copy`: moves a ledger between a directory and PostgreSQL.

use std::path::PathBuf;

use clap::Args;
use onceledger::State;
use serde_json::json;

use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::location::Location;
use crate::output::{self, text};
use crate::progress::during;

const HELP: &str = "\
Stop all who use the ledger first, and afterwards use only the copy: neither hears of the other's
keys. It refuses a ledger with work in progress. The original is left as it is.

Examples:
  onceledger copy --ledger payments.ledger postgres://shop@db.example.com/shop
  onceledger copy --ledger postgres://shop@db.example.com/shop payments.ledger";

/// Copy a stopped ledger from a directory to PostgreSQL, or back
#[derive(Args)]
#[command(after_help = HELP)]
pub struct CopyLedger {
    /// A new or empty directory, or the URL of a database that has no ledger yet
    #[arg(value_name = "DIR|URL")]
    to: PathBuf,
}

impl CopyLedger {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        if ledger.list().in_states([State::InProgress]).next().transpose()?.is_some() {
            let message = "work is in progress; stop all who use the ledger, and then copy it";
            return Err(Exit::IN_PROGRESS.because(message));
        }
        let keys = during("Copying", || Ok(Location::of(&self.to)?.copy_from(&ledger)?))?;
        let sentence =
            format!("Copied {}. From now on, use only the copy.", text::count(keys, "key"));
        output::report(global.json, &json!({ "keys": keys }), sentence)
    }
}
