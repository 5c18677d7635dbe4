//! Pairing the file's columns with the fields of stored results.

use onceledger::{Entry, Fingerprint, State};

use crate::input::{self, Field, Row, json};
use crate::stored;

/// A column of the file, and the field of a result that holds the same thing.
#[derive(Clone)]
pub struct Pairing {
    pub column: Field,
    /// A name or a JSON Pointer; empty for the whole result.
    pub field: String,
}

impl From<&str> for Pairing {
    fn from(text: &str) -> Self {
        let (column, field) = text.split_once('=').unwrap_or((text, text));
        Self { column: column.into(), field: field.to_owned() }
    }
}

pub fn of_row(pairings: &[Pairing], row: &Row) -> Result<Vec<String>, String> {
    let value = |pairing: &Pairing| Ok(row.get(&pairing.column)?.unwrap_or_default().into_owned());
    pairings.iter().map(value).collect()
}

/// A doubt has no result yet, so its stored request stands in.
pub fn of_entry(pairings: &[Pairing], entry: &Entry) -> Option<Vec<Option<String>>> {
    let payload = match entry.state {
        _ if pairings.is_empty() => None,
        State::Completed => entry.result(),
        State::InDoubt => entry.request(),
        _ => None,
    };
    let text = stored::as_json(payload?)?;
    let value = |pairing: &Pairing| match &*pairing.field {
        "" => Some(text.clone()),
        field => json::find(&text, field).ok()?.map(str::to_owned),
    };
    Some(pairings.iter().map(value).collect())
}

/// Says how the two sides differ, if they do. A request need not have every field of a result.
pub fn difference(
    pairings: &[Pairing],
    state: State,
    here: &[Option<String>],
    there: &[String],
) -> Option<String> {
    let tell = |((pairing, here), there): ((&Pairing, &Option<String>), &String)| {
        let column = &pairing.column.name;
        match here.as_deref().map(json::as_text) {
            Some(here) if agree(here.trim(), there.trim()) => None,
            Some(here) => Some(format!("{column} is {here:.60} here, and {there:.60} there")),
            None if state == State::InDoubt => None,
            None => Some(format!("the result has no field \"{}\"", pairing.field)),
        }
    };
    let differences: Vec<_> = pairings.iter().zip(here).zip(there).filter_map(tell).collect();
    (!differences.is_empty()).then(|| differences.join("; "))
}

fn agree(here: &str, there: &str) -> bool {
    input::composed(here) == input::composed(there)
        || number(here).is_some_and(|here| number(there) == Some(here))
        || ["true", "false"].contains(&here) && here.eq_ignore_ascii_case(there)
}

/// A digest of a number's exact value, so that `4.5`, `4.50` and `4,50` agree. `1,234` could be
/// either of two numbers, and `007` is an id, so they agree only with the same text.
fn number(text: &str) -> Option<Fingerprint> {
    let text = match text.split_once(',') {
        Some((whole, fraction)) if fraction.len() != 3 => format!("{whole}.{fraction}"),
        _ => text.to_owned(),
    };
    let is_number = text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
    Fingerprint::of_json(text.as_bytes()).ok().filter(|_| is_number)
}
