//! JSON that is safe on a terminal, and stored values as JSON.

use std::fmt;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use onceledger::Payload;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};

use super::text;

/// JSON itself only requires the ASCII controls to be escaped.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, to: &mut W, s: &str) -> io::Result<()> {
        if text::is_plain(s.as_bytes()) {
            return to.write_all(s.as_bytes());
        }
        let mut written = 0;
        for (at, c) in s.char_indices().filter(|&(_, c)| text::is_unsafe(c)) {
            write!(to, "{}\\u{:04x}", &s[written..at], u32::from(c))?;
            written = at + c.len_utf8();
        }
        to.write_all(&s.as_bytes()[written..])
    }
}

pub fn write(to: impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(to, TerminalSafe))?)
}

pub fn to_string(value: &impl Serialize) -> io::Result<String> {
    let mut bytes = Vec::new();
    write(&mut bytes, value)?;
    String::from_utf8(bytes).map_err(io::Error::other)
}

/// A payload as JSON; `None` if it was never saved. Bytes that are not text become
/// `{"base64": ..}`.
pub fn of_payload(payload: &Payload) -> Option<Value> {
    let bytes = payload.bytes().ok()?;
    Some(match str::from_utf8(bytes) {
        Ok(text) if payload.is_raw() => text.into(),
        _ if payload.is_raw() => binary(bytes),
        _ => payload.decode().map_or_else(|_| binary(bytes), |AnyValue(value)| value),
    })
}

fn binary(bytes: &[u8]) -> Value {
    json!({ "base64": BASE64_STANDARD.encode(bytes) })
}

/// Unlike `Value`, it also takes what JSON lacks: bytes, NaN, and map keys that are not strings.
struct AnyValue(Value);

impl<'de> Deserialize<'de> for AnyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValueVisitor).map(Self)
    }
}

struct AnyValueVisitor;

impl<'de> Visitor<'de> for AnyValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Widening would print 0.1 as 0.10000000149011612.
    fn visit_f32<E: serde::de::Error>(self, value: f32) -> Result<Value, E> {
        self.visit_f64(value.to_string().parse().map_err(E::custom)?)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Number::from_f64(value).map_or_else(|| value.to_string().into(), Value::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_bytes<E>(self, value: &[u8]) -> Result<Value, E> {
        Ok(binary(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(AnyValue(item)) = seq.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((AnyValue(name), AnyValue(value))) = map.next_entry()? {
            let name = if let Value::String(name) = name { name } else { name.to_string() };
            members.insert(name, value);
        }
        Ok(members.into())
    }
}
