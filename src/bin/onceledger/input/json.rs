//! Looking into JSON text. Values stay as they are written, so that no long number is rounded.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufReader, Read};

use serde::Deserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::text::{Text, UNDECODED};
use super::{MAX_ROW, Place, Row, Visit};
use crate::exit::{CliError, Exit};

/// An object's members, in their order. A name can come twice.
pub fn members(object: &str) -> Result<Vec<(String, &str)>, String> {
    let mut parser = serde_json::Deserializer::from_str(object);
    let members = parser.deserialize_map(Members);
    // The parser sees one row, so its own line number would only mislead.
    members.and_then(|members| parser.end().map(|()| members)).map_err(|error| {
        format!("it is not JSON: {error}").replace(" at line 1 column ", " at column ")
    })
}

/// The value of a top-level field or, failing that, of a JSON Pointer.
pub fn find<'a>(text: &'a str, field: &str) -> Result<Option<&'a str>, String> {
    let step = |value: Option<&'a str>, step: &str| {
        let name = step.replace("~1", "/").replace("~0", "~");
        value.map_or(Ok(None), |value| step_into(value, &name))
    };
    match (step_into(text, field)?, field.strip_prefix('/')) {
        (None, Some(pointer)) => pointer.split('/').try_fold(Some(text), step),
        (named, _) => Ok(named),
    }
}

fn step_into<'a>(text: &'a str, name: &str) -> Result<Option<&'a str>, String> {
    if !text.starts_with('{') {
        let items = serde_json::from_str::<Vec<&RawValue>>(text).unwrap_or_default();
        return Ok(name.parse().ok().and_then(|index: usize| Some(items.get(index)?.get())));
    }
    let mut values = members(text)?.into_iter().filter(|(member, _)| member == name);
    match (values.next(), values.next()) {
        (first, None) => Ok(first.map(|(_, value)| value)),
        _ => Err(format!("it has the field \"{name}\" more than once")),
    }
}

/// A value as a cell would hold it: a string without its quotes, and `null` as nothing.
pub fn as_text(value: &str) -> Cow<'_, str> {
    match value {
        "null" => "".into(),
        _ if value.starts_with('"') => serde_json::from_str(value).map_or(value.into(), Cow::Owned),
        _ => value.into(),
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry::<_, &RawValue>()? {
            members.push((name, value.get()));
        }
        Ok(members)
    }
}

/// A table's title can begin with a bracket too.
pub(super) fn is_array_of_rows(head: &[u8]) -> bool {
    let first = head.strip_prefix(b"[").map(|inside| inside.trim_ascii_start().first());
    matches!(first, Some(None | Some(b'{' | b']')))
}

/// Holds one item in memory at a time.
pub(super) fn visit_array(text: Text<impl Read>, visit: Visit<'_>) -> Result<(), CliError> {
    let mut items = Items { visit, is_lossy: text.is_lossy, stopped_by: None };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(text));
    let parsed = parser.deserialize_seq(&mut items).and_then(|()| parser.end());
    parsed.map_err(|error| match items.stopped_by {
        Some(error) => error,
        None if error.is_io() => Exit::IO.because(error),
        None => Exit::USAGE.because(format_args!("it is not one JSON array in UTF-8: {error}")),
    })
}

struct Items<'a> {
    visit: Visit<'a>,
    is_lossy: bool,
    stopped_by: Option<CliError>,
}

impl<'de> Visitor<'de> for &mut Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut number = 0;
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            number += 1;
            // No string holds a line break, so joining the lines changes no value.
            let line: String = item.get().split(['\n', '\r']).map(str::trim_ascii).collect();
            let row = if line.len() > MAX_ROW {
                Err(format!("it is longer than the limit of {MAX_ROW} bytes"))
            } else if self.is_lossy && line.contains('\u{FFFD}') {
                Err(UNDECODED.to_owned())
            } else {
                Ok(Row::Json(line))
            };
            if let Err(error) = (self.visit)(Place::Item(number), row) {
                self.stopped_by = Some(error);
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
