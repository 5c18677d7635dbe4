//! The numbers of `serde_json` under its feature `arbitrary_precision`.
//!
//! Any crate in a program can turn that on, and each number then reaches a serializer as a struct
//! that holds its text. Here it becomes a number again, so that fingerprints stay as they were.

use serde::Serializer;

use super::{Canon, tag};
use crate::value::{WalkError, json};

pub(super) const STRUCT_NAME: &str = "$serde_json::private::Number";

/// The most significant digits that anyone writes for an `f64`.
const FLOAT_DIGITS: usize = 17;

impl Canon {
    pub(super) fn json_number(&mut self, text: &str) -> Result<(), WalkError> {
        if let Ok(natural) = text.parse::<u64>() {
            return self.serialize_u64(natural);
        }
        // Without the feature, `-0` is read as a float.
        if let Ok(negative @ ..0) = text.parse::<i64>() {
            return self.serialize_i64(negative);
        }
        let digits = text.split(['e', 'E']).next().unwrap_or(text).replace(['-', '.'], "");
        match serde_json::from_str(text) {
            Ok(float) if digits.trim_matches('0').len() <= FLOAT_DIGITS => {
                self.serialize_f64(float)
            }
            // Rounding would give two amounts one fingerprint.
            _ => {
                let exact = json::walk(text.as_bytes(), &[]);
                self.bytes.extend(exact.map_err(|error| WalkError(Box::new(error)))?);
                Ok(())
            }
        }
    }

    /// Takes back the string that was written from `start` on.
    pub(super) fn take_text(&mut self, start: usize) -> Option<String> {
        let (&tag::TEXT, rest) = self.bytes.get(start..)?.split_first()? else {
            return None;
        };
        let length_ends = rest.iter().position(|byte| byte & 0x80 == 0)?;
        let text = String::from_utf8(rest[length_ends + 1..].to_vec()).ok()?;
        self.bytes.truncate(start);
        Some(text)
    }
}
