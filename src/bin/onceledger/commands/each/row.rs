//! From a row of the file to what its command is given.

use std::collections::BTreeMap;

use onceledger::{Fingerprint, Payload, Request};

use crate::input::{Field, Row};
use crate::stored;
use crate::work::{FIELD_PREFIX, Feed};

/// Systems limit the size of one variable and of all together, and a command that passes either
/// limit cannot start. Standard input has every field, however long.
const MAX_VARIABLE: usize = 16 << 10;
const MAX_VARIABLES: usize = 256 << 10;

pub struct KeyedRow {
    pub key: String,
    pub fingerprint: Fingerprint,
    row: Row,
}

pub struct RowReader<'a> {
    pub key_fields: &'a [Field],
    pub ignored_fields: &'a [Field],
    pub command: Fingerprint,
}

impl RowReader<'_> {
    pub fn read(&self, row: Row) -> Result<KeyedRow, String> {
        let key = row.key(self.key_fields)?;
        let both = [*self.command.as_bytes(), *row.fingerprint(self.ignored_fields)?.as_bytes()];
        Ok(KeyedRow { key, fingerprint: Fingerprint::of_bytes(both.as_flattened()), row })
    }
}

impl KeyedRow {
    /// The row is stored until its key is settled, so that a doubt shows what was to be done.
    pub fn request(&self, limit: usize) -> Request {
        let text = self.row.to_json();
        let payload = stored::encode_json(&text).unwrap_or_else(|_| Payload::raw(text.as_bytes()));
        if payload.bytes().is_ok_and(|bytes| bytes.len() <= limit) {
            return Request::new(self.fingerprint, payload);
        }
        self.fingerprint.into()
    }

    pub fn feed(&self) -> Feed {
        // Two fields that would share a variable both go without, since either could be meant.
        let mut variables = BTreeMap::new();
        for (name, value) in self.row.fields() {
            variables
                .entry(variable_name(&name))
                .and_modify(|one| *one = None)
                .or_insert(Some(value));
        }
        let mut room = MAX_VARIABLES;
        let variables = variables.into_iter().filter_map(|(name, value)| {
            let value = value.filter(|value| !value.contains('\0'))?;
            let size = Some(name.len() + value.len() + 16).filter(|&size| size <= MAX_VARIABLE)?;
            room = room.checked_sub(size)?;
            Some((name, value.into_owned()))
        });
        Feed { variables: variables.collect(), line: format!("{}\n", self.row.to_json()) }
    }
}

/// `amount_(eur)` is in `ONCELEDGER_FIELD_AMOUNT_EUR`.
fn variable_name(field: &str) -> String {
    let words = field.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!("{FIELD_PREFIX}{}", words.collect::<Vec<_>>().join("_").to_uppercase())
}
