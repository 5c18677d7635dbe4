//! One row of a file: its fields, its key and its fingerprint. Errors say what is wrong with "it".

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use csv::StringRecord;
use onceledger::Fingerprint;
use serde_json::Value;

use super::header::{Column, Header};
use super::place::{MAX_KEY, Place};
use super::{Field, cells, json};
use crate::exit::CliError;

/// A row, or why it cannot be read.
pub type Reading = Result<Row, String>;

pub type Visit<'a> = &'a mut dyn FnMut(Place, Reading) -> Result<(), CliError>;

pub enum Row {
    /// A line of a plain list.
    Key(String),
    /// Text that is yet to be checked.
    Json(String),
    Cells(Arc<Header>, StringRecord),
}

impl Row {
    /// A field's value as a cell would hold it; `None` if the row has no such field.
    pub fn get(&self, field: &Field) -> Result<Option<Cow<'_, str>>, String> {
        Ok(match self {
            Self::Key(_) => None,
            Self::Json(text) => json::find(object(text)?, &field.name)?.map(json::as_text),
            Self::Cells(header, cells) => header.position(field).map(|at| cells[at].into()),
        })
    }

    /// A field's value in JSON. A table's are all strings.
    pub fn get_json(&self, field: &Field) -> Result<String, String> {
        let value = match self {
            Self::Json(text) => json::find(object(text)?, &field.name)?.map(str::to_owned),
            _ => self.get(field)?.map(|text| Value::from(text).to_string()),
        };
        value.ok_or_else(|| missing(field))
    }

    /// The values of several fields are joined by colons, and no other values join the same way.
    pub fn key(&self, fields: &[Field]) -> Result<String, String> {
        let key = match (self, fields) {
            (Self::Key(key), _) => key.clone(),
            (_, [field]) => self.key_part(field)?.into_owned(),
            _ => {
                let part =
                    |field| Ok(self.key_part(field)?.replace('%', "%25").replace(':', "%3A"));
                fields.iter().map(part).collect::<Result<Vec<_>, String>>()?.join(":")
            }
        };
        if key.len() > MAX_KEY {
            return Err(format!("its key is longer than the limit of {MAX_KEY} bytes"));
        }
        Ok(key)
    }

    fn key_part(&self, field: &Field) -> Result<Cow<'_, str>, String> {
        let part = match self {
            Self::Json(text) => {
                let value =
                    json::find(object(text)?, &field.name)?.ok_or_else(|| missing(field))?;
                // 7 and 7.0 would be two keys, and the row would run twice; so only digits count.
                if value.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
                    return Ok(value.into());
                }
                let neither = |_| format!("its {field} is neither a string nor an integer");
                Cow::Owned(serde_json::from_str(value).map_err(neither)?)
            }
            Self::Cells(header, cells) => {
                let value = &cells[header.position(field).ok_or_else(|| missing(field))?];
                if let Some(why) = cells::damage_to_key(value) {
                    return Err(format!("its {field} is {value}, {why}"));
                }
                cells::composed(value)
            }
            Self::Key(key) => key.into(),
        };
        if part.is_empty() {
            Err(format!("its {field} is empty"))
        } else if part.contains('\0') {
            Err("its key holds a NUL, which no command can be given".to_owned())
        } else {
            Ok(part)
        }
    }

    /// Whether one of these fields is there, and holds nothing.
    pub fn has_empty(&self, fields: &[Field]) -> bool {
        fields.iter().any(|field| matches!(self.get(field), Ok(Some(value)) if value.is_empty()))
    }

    /// The digest of what the row says, apart from the `ignored` fields. It fails for a row that
    /// is not fit to be acted on.
    pub fn fingerprint(&self, ignored: &[Field]) -> Result<Fingerprint, String> {
        let digest = |text: &str, ignored: &[&str]| {
            Fingerprint::of_json_without(text.as_bytes(), ignored).map_err(|why| why.to_string())
        };
        let Self::Cells(header, cells) = self else {
            let ignored: Vec<_> = ignored.iter().map(|field| &*field.name).collect();
            return digest(&self.to_json(), &ignored);
        };
        // Leaving out empty cells lets a sheet gain a column that its old rows do not use.
        let filled: Vec<_> = named(header, cells).filter(|(_, value)| !value.is_empty()).collect();
        if matches!(filled[..], [(_, only)] if only.contains(' ') && header.columns.len() > 1) {
            return Err("it has text in one column only, as a note does; remove it".to_owned());
        }
        let mut fields = BTreeMap::new();
        for (column, value) in filled {
            if ignored.iter().any(|field| field.folded == column.folded) {
                continue;
            }
            if let Some(why) = cells::damage(value) {
                return Err(format!("its \"{}\" is {value}, {why}", column.name));
            }
            fields.insert(&column.folded, cells::canonical(value));
        }
        digest(&serde_json::json!(fields).to_string(), &[])
    }

    /// The row on one line. JSON stays as it was written.
    pub fn to_json(&self) -> Cow<'_, str> {
        match self {
            Self::Key(key) => Value::from(&**key).to_string().into(),
            Self::Json(text) => text.into(),
            Self::Cells(..) => {
                serde_json::json!(BTreeMap::from_iter(self.fields())).to_string().into()
            }
        }
    }

    /// The top-level fields, with values as [`get`](Self::get) gives them.
    pub fn fields(&self) -> Vec<(String, Cow<'_, str>)> {
        match self {
            Self::Key(_) => Vec::new(),
            Self::Json(text) => {
                let members = json::members(text).unwrap_or_default().into_iter();
                members.map(|(name, value)| (name, json::as_text(value))).collect()
            }
            Self::Cells(header, cells) => named(header, cells)
                .map(|(column, value)| (column.name.clone(), value.into()))
                .collect(),
        }
    }
}

fn named<'a>(
    header: &'a Header,
    cells: &'a StringRecord,
) -> impl Iterator<Item = (&'a Column, &'a str)> {
    header.columns.iter().zip(cells).filter(|(column, _)| !column.name.is_empty())
}

fn object(text: &str) -> Result<&str, String> {
    let not_one = "it is not a JSON object; JSON Lines has one object on each line";
    if text.starts_with('{') { Ok(text) } else { Err(not_one.to_owned()) }
}

fn missing(field: &Field) -> String {
    format!("it has no field {field}")
}
