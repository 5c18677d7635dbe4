//! The `onceledger` command line. It uses nothing but the library's public API.
//!
//! Each module in `commands` has one command's arguments and what it does. They share the
//! arguments in `args`, `input` to read files, `work` to run a command under a claim, `bulk` to
//! change keys, and `output` to print.

#![warn(clippy::unwrap_used, clippy::expect_used)]

mod args;
mod audit;
mod bulk;
mod commands;
mod exit;
mod input;
mod location;
mod os;
mod output;
mod progress;
mod stored;
mod supervisor;
mod time;
mod work;

use clap::Parser;

use crate::commands::Cli;
use crate::exit::Exit;

fn main() {
    let exit = match Cli::try_parse() {
        Ok(cli) => cli.execute().unwrap_or_else(|error| {
            output::note(&error.message);
            error.exit
        }),
        Err(error) => {
            match location::without_urls(&error.to_string()) {
                Some(complaint) => output::to_stderr(complaint.as_bytes()),
                None => drop(error.print()),
            }
            if error.use_stderr() { Exit::USAGE } else { Exit::OK }
        }
    };
    std::process::exit(exit.0)
}
