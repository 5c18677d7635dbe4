//! The commands, and the arguments that several of them share.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use bstr::ByteVec;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use onceledger::{Ledger, Scope};

use crate::commands::{
    bench, copy, each, expire, export, list, reconcile, resolve, run, show, stats,
};
use crate::exit::{self, Exit, Result};
use crate::output::{Out, text};
use crate::place::Place;

pub const DEFAULT_SCOPE: &str = "default";

const EXAMPLES: &str = "\
Examples:
  export ONCELEDGER_LEDGER=jobs.ledger
  onceledger run --key invoice-7 -- ./send-invoice 7
  onceledger each --key-field id -- ./pay < payouts.jsonl
  onceledger list --state in-doubt
  onceledger show invoice-7";

/// Runs commands once, and looks after a ledger while it is in use.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    /// The wrapper's process id, in the supervisor that it starts.
    #[arg(long, hide = true)]
    pub supervised_by: Option<u32>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Run(run::Run),
    Each(each::Each),
    Stats(stats::Stats),
    Show(show::Show),
    List(list::List),
    Export(export::Export),
    Resolve(resolve::Resolve),
    Expire(expire::Expire),
    Reconcile(reconcile::Reconcile),
    /// Delete the keys that are past retention
    #[command(after_help = "Example:\n  onceledger sweep --ledger payments.ledger")]
    Sweep,
    /// Give unused space back to the filesystem; other processes wait meanwhile
    #[command(after_help = "Example:\n  onceledger compact --ledger payments.ledger")]
    Compact,
    /// Read and check the whole ledger
    #[command(after_help = "Example:\n  onceledger verify --ledger payments.ledger")]
    Verify,
    /// Copy the ledger as of one moment
    #[command(after_help = "Example:\n  onceledger backup --ledger payments.ledger monday.ledger")]
    Backup {
        /// A new or empty directory
        to: PathBuf,
    },
    /// Copy what is intact in a damaged ledger that nobody has open
    #[command(after_help = "Example:\n  onceledger salvage --ledger payments.ledger saved.ledger")]
    Salvage {
        /// A new or empty directory
        to: PathBuf,
    },
    Copy(copy::Transfer),
    Bench(bench::Bench),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(onceledger completions bash)")]
    Completions {
        shell: Shell,
    },
}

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
}

impl Global {
    pub fn location(&self) -> Result<Place<'_>> {
        let missing = "name the ledger with --ledger DIR, or in ONCELEDGER_LEDGER";
        self.ledger.as_deref().map(Place::of).ok_or_else(|| Exit::USAGE.because(missing))
    }

    pub fn actor(&self) -> String {
        self.actor.clone().unwrap_or_else(|| {
            let [user, host] = [whoami::username(), whoami::hostname()]
                .map(|name| name.unwrap_or_else(|_| "unknown".to_owned()));
            format!("{user}@{host}")
        })
    }
}

#[derive(Args)]
pub struct ScopeArg {
    /// The scope; repeat it for one scope inside another
    #[arg(long = "scope", value_name = "NAME")]
    pub names: Vec<String>,
}

impl ScopeArg {
    /// The scope that was named, or else the default one.
    pub fn path(&self) -> Vec<String> {
        if self.names.is_empty() { vec![DEFAULT_SCOPE.to_owned()] } else { self.names.clone() }
    }
}

pub fn scope_at(ledger: &Ledger, path: &[String]) -> Scope {
    let outermost = ledger.scope(path.first().map_or(DEFAULT_SCOPE, String::as_str));
    path.iter().skip(1).fold(outermost, |scope, name| scope.scope(name))
}

#[derive(Args)]
pub struct Spelling {
    /// Read the key as tables print it, with \xNN for any byte
    #[arg(long)]
    escaped: bool,
}

impl Spelling {
    pub fn read(&self, key: &OsString) -> Vec<u8> {
        if self.escaped {
            return Vec::unescape_bytes(key.to_string_lossy());
        }
        key.as_encoded_bytes().to_vec()
    }
}

#[derive(Args)]
pub struct Target {
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    pub scope: ScopeArg,
    #[command(flatten)]
    spelling: Spelling,
}

impl Target {
    pub fn key(&self) -> Vec<u8> {
        self.spelling.read(&self.key)
    }
}

pub fn no_such_key(path: &[String], key: &[u8]) -> exit::Failure {
    Exit::NO_KEY.because(format_args!(
        "there is no {}; `onceledger list --key KEY` looks in every scope",
        text::key_in_scope(path, key)
    ))
}

pub fn print_completions(shell: Shell) -> Result {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "onceledger", &mut script);
    let mut out = Out::new();
    out.write_all(&script)?;
    out.finish(Exit::OK)
}
