//! The `onceledger` command line. It uses nothing but the library's public API.

#![warn(clippy::unwrap_used, clippy::expect_used)]

mod args;
mod audit;
mod commands;
mod exit;
mod lines;
mod open;
mod os;
mod output;
mod place;
mod supervisor;
mod time;
mod work;

use clap::Parser;

use crate::args::{Cli, Command};
use crate::exit::{Exit, Result};

fn main() {
    let exit = match Cli::try_parse() {
        Ok(cli) => dispatch(cli).unwrap_or_else(|failure| {
            output::note(&failure.message);
            failure.exit
        }),
        Err(error) => {
            match place::without_urls(&error.to_string()) {
                Some(complaint) => output::to_stderr(complaint.as_bytes()),
                None => drop(error.print()),
            }
            if error.use_stderr() { Exit::USAGE } else { Exit::OK }
        }
    };
    std::process::exit(exit.0)
}

fn dispatch(cli: Cli) -> Result {
    let Cli { global, supervised_by, command } = cli;
    match (command, supervised_by) {
        (Command::Run(_) | Command::Each(_), None) => supervisor::delegate(),
        (Command::Run(run), Some(wrapper)) => run.execute(&global, &supervisor::begin(wrapper)?),
        (Command::Each(each), Some(wrapper)) => each.execute(&global, &supervisor::begin(wrapper)?),
        (Command::Stats(stats), _) => stats.execute(&global),
        (Command::Show(show), _) => show.execute(&global),
        (Command::List(list), _) => list.execute(&global),
        (Command::Export(export), _) => export.execute(&global),
        (Command::Resolve(resolve), _) => resolve.execute(&global),
        (Command::Expire(expire), _) => expire.execute(&global),
        (Command::Reconcile(reconcile), _) => reconcile.execute(&global),
        (Command::Sweep, _) => commands::upkeep::sweep(&global),
        (Command::Compact, _) => commands::upkeep::compact(&global),
        (Command::Verify, _) => commands::upkeep::verify(&global),
        (Command::Backup { to }, _) => commands::upkeep::backup(&global, &to),
        (Command::Salvage { to }, _) => commands::upkeep::salvage(&global, &to),
        (Command::Copy(copy), _) => copy.execute(&global),
        (Command::Bench(bench), _) => bench.execute(&global),
        (Command::Completions { shell }, _) => args::print_completions(shell),
    }
}
