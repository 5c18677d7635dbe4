mod batch;
mod row;
mod tally;

use std::io::{self, Seek};
use std::thread;
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use self::batch::Batch;
use self::row::RowReader;
use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::lines::Lines;
use crate::supervisor::Supervisor;
use crate::work::Work;
use crate::work::echo::Echo;
use crate::{os, output};

const MAX_ROW: usize = 16 << 20;

const HELP: &str = "\
The command gets one row on its standard input, and the row's key in ONCELEDGER_KEY. Its exit
status counts as for `run`. The command line and the row together are the fingerprint.

Examples:
  onceledger each --ledger jobs.ledger --key-field id -- ./pay < payouts.jsonl
  onceledger each --ledger jobs.ledger --scope mail --key-field id --jobs 8 -- ./mail < due.jsonl";

/// Give each row of JSON Lines on standard input to a command, once
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Each {
    /// The top-level field that holds a row's key: a string or an integer
    #[arg(long, value_name = "NAME")]
    key_field: String,
    /// A field that may differ between runs, by name or JSON Pointer; can be repeated
    #[arg(long = "ignore-field", value_name = "NAME")]
    ignored_fields: Vec<String>,
    /// How many rows to work on at a time
    #[arg(long, short, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    #[command(flatten)]
    work: Work,
}

impl Each {
    pub fn execute(&self, global: &Global, supervisor: &Supervisor) -> Result {
        let scope = self.work.open_scope(global, None)?;
        let bar = progress_bar()?;
        let echo = Echo::above(bar.clone(), global.json);
        let reader = RowReader {
            key_field: &self.key_field,
            ignored_fields: self.ignored_fields.iter().map(String::as_str).collect(),
            command: self.work.fingerprint(),
        };
        let batch = Batch::new(&self.work, reader, scope, supervisor, &echo, bar.clone());

        // Never joined: an interrupted batch must not wait for more input.
        let (sender, rows) = crossbeam::channel::bounded(usize::from(self.jobs.max(16)));
        thread::spawn(move || {
            Lines::new(io::stdin(), MAX_ROW).try_for_each(|line| sender.send(line).ok())
        });
        thread::scope(|threads| {
            for _ in 0..self.jobs {
                threads.spawn(|| batch.work_through(&rows));
            }
        });
        bar.finish_and_clear();

        let (tally, stopped_by) = batch.finish();
        if global.json {
            output::report(true, &tally, "")?;
        } else {
            output::to_stderr(format!("{tally}\n").as_bytes());
        }
        stopped_by.map_or_else(|| echo.finish(tally.exit()), Err)
    }
}

/// It is hidden unless standard error is a terminal.
fn progress_bar() -> Result<ProgressBar> {
    let bar = ProgressBar::no_length();
    if bar.is_hidden() {
        return Ok(bar);
    }
    let template = match count_rows()? {
        Some(rows) => {
            bar.set_length(rows);
            "{bar:20} {pos}/{len}, {eta} left: {wide_msg}"
        }
        None => "{spinner} {pos} in {elapsed}: {wide_msg}",
    };
    bar.set_style(ProgressStyle::with_template(template).map_err(|error| Exit::IO.because(error))?);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar)
}

/// `None` unless standard input is a file, which can be read twice.
fn count_rows() -> io::Result<Option<u64>> {
    let mut file = os::stdin_as_file()?;
    if !file.metadata()?.is_file() {
        return Ok(None);
    }
    let start = file.stream_position()?;
    let rows = Lines::new(&file, MAX_ROW).try_fold(0, |rows, line| line.map(|_| rows + 1))?;
    file.seek(io::SeekFrom::Start(start))?;
    Ok(Some(rows))
}
