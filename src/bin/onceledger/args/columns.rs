//! Which rows of a file count, and how they name the ledger's keys.

use std::borrow::Cow;

use clap::Args;
use onceledger::Entry;

use crate::input::{self, EncodingArg, Field, Row};
use crate::output::text;

#[derive(Args)]
pub struct Columns {
    /// The file's column that holds keys; repeat it as for `each` [default: a key on each line]
    #[arg(long = "key-field", value_name = "NAME", group = "naming")]
    key_fields: Vec<Field>,
    /// The file's column that holds downstream keys
    #[arg(long, value_name = "NAME", group = "naming")]
    downstream_field: Option<Field>,
    /// Only rows with this value, in any case; repeat it for other values or other columns
    #[arg(long = "where", value_name = "NAME=VALUE", requires = "naming")]
    #[arg(value_parser = parse_condition)]
    conditions: Vec<Condition>,
    #[command(flatten)]
    pub encoding: EncodingArg,
}

#[derive(Clone)]
struct Condition {
    field: Field,
    value: String,
}

fn parse_condition(text: &str) -> Result<Condition, &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, as in status=paid")?;
    Ok(Condition { field: name.trim().into(), value: comparable(value) })
}

fn comparable(value: &str) -> String {
    input::composed(value.trim()).to_lowercase()
}

/// Gateways print UUIDs in either case, with or without their hyphens.
pub fn downstream_id(key: &str) -> String {
    key.chars().filter(|&c| c != '-').map(|c| c.to_ascii_lowercase()).collect()
}

impl Columns {
    /// Those that name a key. With none, the file is a plain list.
    pub fn naming(&self) -> &[Field] {
        self.downstream_field.as_ref().map_or(&self.key_fields, std::slice::from_ref)
    }

    /// All that a table must have.
    pub fn required(&self) -> Vec<&Field> {
        self.naming().iter().chain(self.conditions.iter().map(|one| &one.field)).collect()
    }

    pub fn is_by_downstream_key(&self) -> bool {
        self.downstream_field.is_some()
    }

    pub fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// The field that leaves the row out, if one does.
    pub fn leaves_out(&self, row: &Row) -> Result<Option<&Field>, String> {
        for Condition { field, .. } in &self.conditions {
            let value = comparable(&row.get(field)?.unwrap_or_default());
            if !self.conditions.iter().any(|one| one.field == *field && one.value == value) {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    /// What a key in the file is matched by. Files lose the space around a key.
    pub fn id<'a>(&self, key: &'a str) -> Cow<'a, str> {
        if self.is_by_downstream_key() {
            return downstream_id(key).into();
        }
        input::composed(input::trim(key))
    }

    /// What a key in the ledger is matched by.
    pub fn id_of(&self, entry: &Entry) -> String {
        match str::from_utf8(entry.key()) {
            _ if self.is_by_downstream_key() => self.id(&entry.downstream_key()).into_owned(),
            Ok(key) => self.id(key).into_owned(),
            // No key in a file holds a NUL.
            Err(_) => format!("\0{}", text::key(entry.key())),
        }
    }
}
