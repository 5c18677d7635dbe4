mod batch;
mod row;
mod tally;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::thread;

use clap::Args;
use crossbeam::channel::Receiver;

use self::batch::Batch;
use self::row::RowReader;
use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::input::{EncodingArg, Field, Input, Place, Reading};
use crate::supervisor::Supervisor;
use crate::work::echo::Echo;
use crate::work::{Opening, Work};
use crate::{output, progress};

const HELP: &str = "\
The command gets one row as JSON on its standard input, the row's key in ONCELEDGER_KEY, and a
field such as \"Payout ID\" in ONCELEDGER_FIELD_PAYOUT_ID. Its exit status counts as for `run`. The
command line and the row together are the fingerprint.

Examples:
  onceledger each --ledger jobs.ledger --input payouts.csv --key-field id --dry-run -- ./pay
  onceledger each --ledger jobs.ledger --scope mail --key-field id --jobs 8 -- ./mail < due.jsonl";

/// Give each row of a file to a command, once
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Each {
    /// CSV, TSV, JSON Lines or a JSON array; - for standard input
    #[arg(long, value_name = "FILE", default_value = "-")]
    input: PathBuf,
    #[command(flatten)]
    encoding: EncodingArg,
    /// The column, field or JSON Pointer that holds a row's key; repeat it for a key of several
    #[arg(long = "key-field", value_name = "NAME", required = true)]
    key_fields: Vec<Field>,
    /// A column, field or JSON Pointer that may differ between runs; can be repeated
    #[arg(long = "ignore-field", value_name = "NAME")]
    ignored_fields: Vec<Field>,
    /// Count the rows that would run, be skipped or mismatch, and run none
    #[arg(long)]
    dry_run: bool,
    /// How many rows to work on at a time
    #[arg(long, short, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    #[command(flatten)]
    work: Work,
}

impl Each {
    pub fn execute(&self, global: &Global, supervisor: &Supervisor) -> Result {
        let input = Input::open(&self.input, self.encoding)?;
        let opening = if self.dry_run { Opening::DryRun } else { Opening::Batch };
        let scope = self.work.open_scope(global, opening)?;
        let columns: Vec<_> = self.key_fields.iter().collect();
        let total = if io::stderr().is_terminal() { input.count_rows(&columns)? } else { None };
        let bar = progress::count("Rows", total);
        let echo = Echo::for_batch(global.json);
        let reader = RowReader {
            key_fields: &self.key_fields,
            ignored_fields: &self.ignored_fields,
            command: self.work.fingerprint(),
        };
        let batch = Batch::new(&self.work, reader, scope, supervisor, &echo, bar.clone());
        let batch = if self.dry_run { batch.dry_run() } else { batch };

        let rows = self.start_reading(input);
        thread::scope(|threads| {
            for _ in 0..self.jobs {
                threads.spawn(|| batch.work_through(&rows));
            }
        });
        bar.finish_and_clear();

        let (tally, stopped_by) = batch.finish();
        if global.json {
            output::report(true, &tally, "")?;
        } else if stopped_by.is_none() || !tally.is_empty() {
            output::to_stderr(format!("{tally}\n").as_bytes());
        }
        stopped_by.map_or_else(|| echo.finish(tally.exit()), Err)
    }

    /// Its thread is never joined, since an interrupted batch must not wait for more input.
    fn start_reading(&self, input: Input) -> Receiver<Result<(Place, Reading)>> {
        let (sender, rows) = crossbeam::channel::bounded(usize::from(self.jobs.max(16)));
        let key_fields = self.key_fields.clone();
        thread::spawn(move || {
            let send = |row| sender.send(row).map_err(|_| Exit::IO.because("the batch has ended"));
            let columns: Vec<_> = key_fields.iter().collect();
            input
                .read(&columns, |place, row| send(Ok((place, row))))
                .or_else(|error| send(Err(error)))
        });
        rows
    }
}
