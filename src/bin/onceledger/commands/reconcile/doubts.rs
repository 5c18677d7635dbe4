//! What the file says of the keys in doubt, and completing those that it proves.

use std::collections::HashMap;
use std::path::Path;

use clap::Args;
use csv::{QuoteStyle, WriterBuilder};
use onceledger::{Ledger, Payload, Scope};

use super::values::Pairing;
use crate::args::Columns;
use crate::audit::{self, Consent, MAX_REASON};
use crate::bulk::{Chosen, Job};
use crate::exit::{Exit, Result};
use crate::input::{Field, Place, Row};
use crate::output::text;
use crate::stored;

/// A file with one of these columns lists failures too, so a row alone proves nothing.
const VERDICTS: [&str; 4] = ["status", "state", "outcome", "result"];

#[derive(Args)]
pub struct Apply {
    /// Complete the doubts that the file proves; this never frees a key
    #[arg(long = "apply")]
    pub is_asked: bool,
    /// Store this column in their results, under its own name or as FIELD; can be repeated
    #[arg(long = "result-field", value_name = "NAME[=FIELD]")]
    #[arg(requires_all = ["is_asked", "naming"])]
    pub result_fields: Vec<Pairing>,
    #[command(flatten)]
    consent: Consent,
}

struct Doubt {
    chosen: Chosen,
    downstream_key: String,
    /// The first row that has its key and counts.
    evidence: Option<Evidence>,
    /// A row that has its key and does not count, and why.
    left_out: Option<(Place, String)>,
    is_agreed: bool,
    /// Whether it is from the period, and no row has it at all.
    is_missing: bool,
    /// Whether another scope has the same key, so that a row could be that one's.
    has_rivals: bool,
}

struct Evidence {
    note: String,
    result: Payload,
}

/// The keys that were in doubt before the file was read, by what they are matched by.
pub struct Doubts(HashMap<String, Doubt>);

impl Doubts {
    pub fn of(scope: &Scope, columns: &Columns) -> Result<Self> {
        let doubt = |entry: onceledger::Result<_>| {
            let entry = entry?;
            let chosen = Chosen::of(&entry);
            let doubt = Doubt {
                chosen,
                downstream_key: entry.downstream_key(),
                is_missing: false,
                evidence: None,
                left_out: None,
                is_agreed: false,
                has_rivals: false,
            };
            Ok((columns.id_of(&entry), doubt))
        };
        Ok(Self(scope.doubts().map(doubt).collect::<Result<_>>()?))
    }

    pub fn note_left_out(&mut self, id: &str, place: Place, row: &Row, field: &Field) {
        if let Some(doubt) = self.0.get_mut(id) {
            let value = row.get(field).ok().flatten().unwrap_or_default();
            doubt.left_out = Some((place, format!("{} is {value:.60}", field.name)));
        }
    }

    pub fn left_out(&self, id: &str) -> Option<(Place, String)> {
        self.0.get(id)?.left_out.clone()
    }

    pub fn note_agreement(&mut self, id: &str) {
        self.0.get_mut(id).into_iter().for_each(|doubt| doubt.is_agreed = true);
    }

    pub fn note_missing(&mut self, id: &str) {
        self.0.get_mut(id).into_iter().for_each(|doubt| doubt.is_missing = true);
    }

    /// Writes the doubts that the file lacks, as CSV for a person to check and for `resolve`.
    pub fn write_missing(&self, to: &Path) -> csv::Result<()> {
        let mut missing: Vec<_> = self.0.values().filter(|doubt| doubt.is_missing).collect();
        missing.sort_by_key(|doubt| (&doubt.chosen.path, &doubt.chosen.key));
        let mut csv = WriterBuilder::new().quote_style(QuoteStyle::Always).from_path(to)?;
        csv.write_record(["scope", "key", "downstream_key"])?;
        for Doubt { chosen, downstream_key, .. } in missing {
            let [scope, key] = [text::scope(&chosen.path), text::key(&chosen.key)]
                .map(|cell| text::without_formulas(&cell));
            csv.write_record([&scope, &key, downstream_key])?;
        }
        Ok(csv.flush()?)
    }

    pub fn note_rivals(&mut self, id: &str) {
        self.0.get_mut(id).into_iter().for_each(|doubt| doubt.has_rivals = true);
    }
}

impl Apply {
    /// Keeps the row as evidence, if `id` is in doubt. `source` says where it is.
    pub fn note_row(
        &self,
        doubts: &mut Doubts,
        columns: &Columns,
        id: &str,
        row: &Row,
        source: impl std::fmt::Display,
    ) -> std::result::Result<(), String> {
        let Some(doubt) =
            doubts.0.get_mut(id).filter(|doubt| self.is_asked && doubt.evidence.is_none())
        else {
            return Ok(());
        };
        let has = |&name: &&str| matches!(row.get(&name.into()), Ok(Some(_)));
        if let Some(name) = VERDICTS.into_iter().find(has).filter(|_| !columns.has_conditions()) {
            return Err(format!(
                "say which \"{name}\" proves that work was done, as in --where {name}=paid"
            ));
        }
        let mut note = format!("{source}: {}", row.to_json());
        note.truncate(note.floor_char_boundary(MAX_REASON));
        doubt.evidence = Some(Evidence { note, result: self.result_of(row)? });
        Ok(())
    }

    fn result_of(&self, row: &Row) -> std::result::Result<Payload, String> {
        let member = |Pairing { column, field }: &Pairing| {
            Ok(format!("{}:{}", serde_json::Value::from(&**field), row.get_json(column)?))
        };
        let text = match &self.result_fields[..] {
            [] => return Ok(Payload::unavailable()),
            [whole] if whole.field.is_empty() => row.get_json(&whole.column)?,
            all => {
                let members =
                    all.iter().map(member).collect::<std::result::Result<Vec<_>, String>>();
                format!("{{{}}}", members?.join(","))
            }
        };
        stored::encode_json(&text).map_err(|error| error.message)
    }

    /// Gives the number of doubts that it completed.
    pub fn complete(&self, ledger: &Ledger, columns: &Columns, doubts: Doubts) -> Result<u64> {
        let proofs = doubts.0.into_values().filter(|doubt| doubt.is_agreed);
        let proofs: Vec<_> =
            proofs.filter_map(|mut doubt| Some((doubt.evidence.take()?, doubt))).collect();
        if proofs.is_empty() {
            return Ok(0);
        }
        let count = text::count(proofs.len() as u64, "doubt");
        self.consent.ask(&format!("This completes {count} that the file has."))?;
        let job = Job::default();
        job.apply("Completing", proofs.into_iter().map(Ok), async |(evidence, doubt)| {
            let Doubt { chosen, has_rivals, .. } = &doubt;
            let scope = chosen.scope(ledger).note(evidence.note);
            let fault = if stored::needs_response(
                &chosen.unchanged(&scope).await?,
                &evidence.result,
                false,
            ) {
                "is an HTTP request's; give its client a result, with --result-field"
            } else if *has_rivals {
                "is in another scope too, so the row could be that one's; use --downstream-field"
            } else if !columns.is_by_downstream_key()
                && audit::was_expired(ledger, &chosen.path, &chosen.key).await?
            {
                "was expired, so the row could be its earlier use's; use --downstream-field"
            } else {
                chosen.take_doubt(&scope).await?.complete_async(evidence.result).await?;
                return Ok(true);
            };
            Err(Exit::WRONG_STATE.because(format_args!("{} {fault}", chosen.name())))
        })?;
        Ok(job.changed())
    }
}
