//! The file's rows and the ledger's keys go into `shards`, and `compare` finds each shard's
//! differences. `doubts` keeps what the file says of the keys in doubt.

mod compare;
mod doubts;
mod report;
mod shards;
mod values;

use std::path::PathBuf;

use clap::Args;
use onceledger::Scope;

use self::compare::Comparison;
use self::doubts::{Apply, Doubts};
use self::report::{Difference, Kind, Report, Totals};
use self::shards::{Here, SHARDS, Shards, Side, There};
use self::values::Pairing;
use crate::args::{Columns, Global, Period, ScopeArg, scope_at};
use crate::exit::{Exit, Result};
use crate::input::{Input, Row};
use crate::output::{self, Out};
use crate::progress;

const HELP: &str = "\
The file lists the work that took effect. The differences are:
  only here            completed in the ledger, and not in the file
  only there           in the file, and absent, refused or not begun in the ledger
  there twice          in the file more than once
  differs              in both, with another value in a column of --compare
  in doubt but there   in doubt in the ledger, and in the file: --apply completes it
  in doubt left out    in doubt in the ledger, and in a row that --where left out
It exits 0 if none is left, and 1 otherwise.

Examples:
  onceledger reconcile --ledger payments.ledger --scope charges \\
      --since 2027-01-01 --until 2027-01-02 gateway-keys.txt
  onceledger reconcile --ledger jobs.ledger --scope payouts report.csv \\
      --downstream-field 'Idempotency Key' --where status=succeeded --compare amount --apply";

/// Compare a scope's keys with an outside system's export
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Reconcile {
    /// CSV, TSV, JSON Lines, a JSON array or a key on each line; - for standard input
    file: PathBuf,
    #[command(flatten)]
    scope: ScopeArg,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    columns: Columns,
    /// Compare this column with the result's field of that name, or with FIELD; can be repeated
    #[arg(long = "compare", value_name = "NAME[=FIELD]", requires = "naming")]
    pairings: Vec<Pairing>,
    #[command(flatten)]
    apply: Apply,
    /// Write the doubts that no row has to this CSV file, for `resolve --input`
    #[arg(long, value_name = "FILE")]
    missing: Option<PathBuf>,
}

impl Reconcile {
    pub fn execute(&self, global: &Global) -> Result {
        self.period.check()?;
        let ledger = global.open()?;
        let scope = scope_at(&ledger, &self.scope.path());
        let mut out = Out::new();
        let mut report = Report::new(&mut out, global.json);
        let (mut shards, mut doubts) = (Shards::new(), Doubts::of(&scope, &self.columns)?);
        let looks_like_table = self.read_file(&mut shards, &mut doubts, &mut report)?;
        self.read_ledger(&scope, &mut shards)?;

        let (columns, pairings) = (&self.columns, &self.pairings);
        let mut comparison =
            Comparison { columns, pairings, doubts: &mut doubts, report: &mut report };
        for shard in progress::count("Comparing", Some(SHARDS)).wrap_iter(shards.into_shards()) {
            comparison.compare(shard)?;
        }
        report.conclude()?;
        if looks_like_table && report.totals.matched == 0 {
            output::note(
                "each line was read as one key; \
                 if the file has columns, name one with --key-field or --downstream-field",
            );
        }
        if let Some(path) = &self.missing {
            doubts
                .write_missing(path)
                .map_err(|error| Exit::IO.because(error).about(path.display()))?;
            let Totals { only_here, only_there, in_doubt_not_there, .. } = report.totals;
            if in_doubt_not_there > 0 && only_here + only_there > 0 {
                output::note(
                    "other keys are on one side only, so the file may be incomplete; \
                     free no missing doubt until you know why",
                );
            }
        }
        if self.apply.is_asked {
            report.totals.completed = self.apply.complete(&ledger, columns, doubts)?;
        }
        let is_clean = report.differences == report.totals.completed;
        report.close(self.apply.is_asked)?;
        Ok(if is_clean { Exit::OK } else { Exit::FAILED })
    }

    /// Gives whether a file that was read as a plain list seems to have columns.
    fn read_file(
        &self,
        shards: &mut Shards,
        doubts: &mut Doubts,
        report: &mut Report<'_>,
    ) -> Result<bool> {
        let (columns, input) = (&self.columns, Input::open(&self.file, self.columns.encoding)?);
        let paired = self.pairings.iter().chain(&self.apply.result_fields);
        let mut required = columns.required();
        required.extend(paired.map(|pairing| &pairing.column));
        let (bad, mut looks_like_table) = (|why| Exit::USAGE.because(why), false);
        input.read_whole(&required, |place, row| {
            looks_like_table |=
                matches!(&row, Row::Key(key) if key.contains([',', ';', '\t', '{']));
            let key = row.key(columns.naming());
            if let Some(field) = columns.leaves_out(&row).map_err(bad)? {
                report.totals.rows_left_out += 1;
                doubts.note_left_out(&columns.id(&key.unwrap_or_default()), place, &row, field);
                return Ok(());
            }
            // Work that was done by hand, at the gateway, has no key.
            if key.is_err() && row.has_empty(columns.naming()) {
                let (there, detail) = (Some((place, 1)), key.err());
                let (kind, key) = (Kind::OnlyThere, Vec::new());
                return Ok(report.add(Difference {
                    kind,
                    key,
                    path: None,
                    state: None,
                    there,
                    detail,
                })?);
            }
            let key = key.map_err(bad)?;
            let id = columns.id(&key).into_owned();
            let source = format_args!("{}, {place}", input.short_name());
            self.apply.note_row(doubts, columns, &id, &row, source).map_err(bad)?;
            let values = values::of_row(&self.pairings, &row).map_err(bad)?;
            shards.add(&id, &Side::There(There { key, place, values }))
        })?;
        Ok(looks_like_table)
    }

    fn read_ledger(&self, scope: &Scope, shards: &mut Shards) -> Result<()> {
        for entry in progress::count("Reading the ledger", None).wrap_iter(scope.list()) {
            let entry = entry?;
            let id = self.columns.id_of(&entry);
            let here = Here {
                id: id.clone(),
                key: entry.key().to_vec(),
                path: entry.scope(),
                state: entry.state,
                is_expected: self.period.contains(entry.created_at),
                values: values::of_entry(&self.pairings, &entry),
            };
            shards.add(&id, &Side::Here(here))?;
        }
        Ok(())
    }
}
