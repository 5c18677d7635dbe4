//! Looking into JSON text. Values stay as they are written, so that no long number is rounded.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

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
