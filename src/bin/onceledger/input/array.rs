//! The rows of a JSON array.

use std::fmt;
use std::io::{BufReader, Read};

use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::place::{MAX_ROW, Place};
use super::row::{Row, Visit};
use super::text::{Text, UNDECODED};
use crate::exit::{CliError, Exit};

/// A table's title can begin with a bracket too.
pub(super) fn is_array_of_rows(head: &[u8]) -> bool {
    let first = head.strip_prefix(b"[").map(|inside| inside.trim_ascii_start().first());
    matches!(first, Some(None | Some(b'{' | b']')))
}

/// Holds one item in memory at a time.
pub(super) fn visit(text: Text<impl Read>, visit: Visit<'_>) -> Result<(), CliError> {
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
