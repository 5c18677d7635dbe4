//! From a line of JSON to a key and a fingerprint.

use std::fmt;

use onceledger::Fingerprint;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

pub struct Row {
    pub key: String,
    pub fingerprint: Fingerprint,
    /// The row as it was written, and a newline.
    pub line: String,
}

pub struct RowReader<'a> {
    pub key_field: &'a str,
    pub ignored_fields: Vec<&'a str>,
    pub command: Fingerprint,
}

impl RowReader<'_> {
    pub fn read(&self, mut line: String) -> Result<Row, String> {
        if !line.starts_with('{') {
            return Err("it is not a JSON object; JSON Lines has one object on each line".into());
        }
        let key = self.key_of(&line)?;
        let row = Fingerprint::of_json_without(line.as_bytes(), &self.ignored_fields)
            .map_err(|error| error.to_string())?;
        let both = [*self.command.as_bytes(), *row.as_bytes()];
        line.push('\n');
        Ok(Row { key, fingerprint: Fingerprint::of_bytes(both.as_flattened()), line })
    }

    fn key_of(&self, line: &str) -> Result<String, String> {
        let field = self.key_field;
        let mut parser = serde_json::Deserializer::from_str(line);
        let values = parser.deserialize_map(ValuesOf(field));
        let values = values.and_then(|values| parser.end().map(|()| values));
        // The parser sees one line, so its own line number would only mislead.
        let not_json = |error: serde_json::Error| {
            format!("it is not JSON: {error}").replace(" at line 1 column ", " at column ")
        };
        let value = match values.map_err(not_json)?[..] {
            [value] => value.get(),
            [] => return Err(format!("it has no field \"{field}\"")),
            _ => return Err(format!("it has the field \"{field}\" more than once")),
        };
        // 7 and 7.0 would be two keys, and the row would run twice; so only digits count.
        if value.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(value.to_owned());
        }
        match serde_json::from_str::<String>(value) {
            Ok(key) if key.contains('\0') => {
                Err("its key holds a NUL, which no command can be given".into())
            }
            Ok(key) => Ok(key),
            Err(_) => Err(format!("its \"{field}\" is neither a string nor an integer")),
        }
    }
}

/// Finds every value of one field as it is written, so that no long number is rounded.
struct ValuesOf<'a>(&'a str);

impl<'de> Visitor<'de> for ValuesOf<'_> {
    type Value = Vec<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut values = Vec::new();
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if name == self.0 {
                values.push(value);
            }
        }
        Ok(values)
    }
}
