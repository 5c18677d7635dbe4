//! The list of commands. Each has a module of its own, with its arguments.

mod bench;
mod copy;
mod each;
mod expire;
mod export;
mod keep;
mod list;
mod reconcile;
mod resolve;
mod run;
mod show;
mod stats;
mod upkeep;

use std::io::Write;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::args::Global;
use crate::exit::{self, Exit, Result};
use crate::output::Out;
use crate::supervisor;

const EXAMPLES: &str = "\
Examples:
  export ONCELEDGER_LEDGER=jobs.ledger
  onceledger run --key invoice-7 -- ./send-invoice 7
  onceledger each --input payouts.csv --key-field id -- ./pay
  onceledger list --state in-doubt
  onceledger show invoice-7";

/// Runs commands once, and looks after a ledger while it is in use.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = format!("{EXAMPLES}\n\n{}", exit::HELP))]
pub struct Cli {
    #[command(flatten)]
    global: Global,
    /// The wrapper's process id, in the supervisor that it starts.
    #[arg(long, hide = true)]
    supervised_by: Option<u32>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Each(each::Each),
    Stats(stats::Stats),
    Show(show::Show),
    List(list::List),
    Export(export::Export),
    Resolve(resolve::Resolve),
    Expire(expire::Expire),
    Keep(keep::Keep),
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
    Copy(copy::CopyLedger),
    Bench(bench::Bench),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(onceledger completions bash)")]
    Completions {
        shell: Shell,
    },
}

impl Cli {
    pub fn execute(&self) -> Result {
        let (global, wrapper) = (&self.global, self.supervised_by);
        match &self.command {
            Command::Run(run) => supervisor::supervise(wrapper, |by| run.execute(global, by)),
            Command::Each(each) => supervisor::supervise(wrapper, |by| each.execute(global, by)),
            Command::Stats(stats) => stats.execute(global),
            Command::Show(show) => show.execute(global),
            Command::List(list) => list.execute(global),
            Command::Export(export) => export.execute(global),
            Command::Resolve(resolve) => resolve.execute(global),
            Command::Expire(expire) => expire.execute(global),
            Command::Keep(keep) => keep.execute(global),
            Command::Reconcile(reconcile) => reconcile.execute(global),
            Command::Sweep => upkeep::sweep(global),
            Command::Compact => upkeep::compact(global),
            Command::Verify => upkeep::verify(global),
            Command::Backup { to } => upkeep::backup(global, to),
            Command::Salvage { to } => upkeep::salvage(global, to),
            Command::Copy(copy) => copy.execute(global),
            Command::Bench(bench) => bench.execute(global),
            Command::Completions { shell } => print_completions(*shell),
        }
    }
}

fn print_completions(shell: Shell) -> Result {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "onceledger", &mut script);
    let mut out = Out::new();
    out.write_all(&script)?;
    out.finish(Exit::OK)
}
