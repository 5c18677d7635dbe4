use std::io;

use clap::{Args, ValueEnum};
use csv::{QuoteStyle, Writer, WriterBuilder};
use onceledger::Entry;

use crate::args::{Global, Selection};
use crate::exit::{Exit, Result};
use crate::output::text::without_formulas;
use crate::output::view::{Details, Summary};
use crate::output::{Out, json, text};

const HELP: &str = "\
Examples:
  onceledger export --ledger payments.ledger > everything.jsonl
  onceledger export --ledger payments.ledger --scope charges --since 24h --format csv > day.csv";

const COLUMNS: [&str; 10] = [
    "scope",
    "key",
    "state",
    "cause",
    "attempts",
    "created_at",
    "since",
    "expires_at",
    "result",
    "downstream_key",
];

/// Write keys with their results, as JSON Lines or CSV
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Export {
    /// JSON Lines has everything; CSV leaves out histories, requests, steps and failures
    #[arg(long, value_enum, default_value_t = Format::Jsonl, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

impl Export {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        let mut entries = self.selection.entries(&ledger)?;
        let mut out = Out::new();
        match self.format {
            Format::Jsonl => {
                while let Some(entry) = entries.next().filter(|_| !out.is_closed()) {
                    out.json(&Details::of(&entry?))?;
                }
            }
            Format::Csv => {
                let mut csv =
                    WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(&mut out);
                csv.write_record(COLUMNS).map_err(io::Error::from)?;
                while let Some(entry) = entries.next().filter(|_| !csv.get_ref().is_closed()) {
                    write_row(&mut csv, &entry?)?;
                }
                csv.flush()?;
            }
        }
        out.finish(Exit::OK)
    }
}

fn write_row(csv: &mut Writer<&mut Out>, entry: &Entry) -> io::Result<()> {
    let summary = Summary::of(entry);
    let result = entry.result().and_then(json::of_payload);
    Ok(csv.write_record([
        without_formulas(&text::scope(&summary.scope)),
        without_formulas(&text::key(entry.key())),
        summary.state,
        summary.cause.unwrap_or_default(),
        summary.attempts.to_string(),
        summary.created_at,
        summary.since,
        summary.expires_at.unwrap_or_default(),
        without_formulas(&result.as_ref().map(json::to_string).transpose()?.unwrap_or_default()),
        summary.downstream_key,
    ])?)
}
