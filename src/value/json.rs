//! Walks JSON text into canonical bytes.
//!
//! `serde_json` checks the text and decodes its strings. The walk itself is done here, because
//! a parser would round long numbers, and two amounts must never share a fingerprint.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::value::RawValue;

use super::canonical::{Canon, tag};
use super::nesting::{MAX_DEPTH, TOO_DEEP};
use crate::error::{Error, Result};

/// The steps from the root to a field that is left out.
type Path = [String];

pub(super) fn walk(text: &[u8], left_out: &[&str]) -> Result<Vec<u8>> {
    let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
    let checked: &RawValue = serde_json::from_slice(text).map_err(|error| invalid(&error))?;
    let paths: Vec<_> = left_out.iter().copied().map(parse_path).collect();
    let mut walker = Walker { rest: checked.get(), canon: Canon::default(), number: String::new() };
    walker.canon.bytes.reserve(text.len() + text.len() / 4);
    walker.value(0, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
    Ok(walker.canon.bytes)
}

fn invalid(error: &serde_json::Error) -> Error {
    Error::InvalidJson(error.to_string())
}

fn parse_path(field: &str) -> Vec<String> {
    let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
    match field.strip_prefix('/') {
        Some(pointer) => pointer.split('/').map(unescape).collect(),
        None => vec![field.to_owned()],
    }
}

/// What remains of the paths that go through `step`.
fn below<'p>(paths: &[&'p Path], step: &str) -> Vec<&'p Path> {
    let rest = |path: &&'p Path| path.split_first().filter(|(first, _)| *first == step);
    paths.iter().filter_map(rest).map(|(_, rest)| rest).collect()
}

/// Reads text that is known to be valid JSON.
struct Walker<'a> {
    rest: &'a str,
    canon: Canon,
    number: String,
}

impl<'a> Walker<'a> {
    /// The first byte of the next token. In valid text, separators say nothing new.
    fn peek(&mut self) -> u8 {
        let is_token = |byte: u8| byte > b' ' && byte != b',' && byte != b':';
        self.advance(self.rest.bytes().position(is_token).unwrap_or(0));
        self.rest.bytes().next().unwrap_or(b']')
    }

    fn advance(&mut self, len: usize) -> &'a str {
        let (token, rest) = self.rest.split_at_checked(len).unwrap_or((self.rest, ""));
        self.rest = rest;
        token
    }

    fn value(&mut self, depth: usize, left_out: &[&Path]) -> Result<()> {
        match self.peek() {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(TOO_DEEP),
            b'{' => self.object(depth + 1, left_out)?,
            b'[' => self.array(depth + 1, left_out)?,
            b'"' => drop(self.string()?),
            b't' => self.literal("true", tag::TRUE),
            b'f' => self.literal("false", tag::FALSE),
            b'n' => self.literal("null", tag::UNIT),
            _ => self.number(),
        }
        Ok(())
    }

    fn literal(&mut self, text: &str, tag: u8) {
        self.advance(text.len());
        self.canon.bytes.push(tag);
    }

    fn object(&mut self, depth: usize, left_out: &[&Path]) -> Result<()> {
        self.advance(1);
        let mark = self.canon.open(tag::MAP);
        while self.peek() == b'"' {
            let start = self.canon.bytes.len();
            let left_out = below(left_out, &self.string()?);
            let key_end = self.canon.bytes.len();
            self.value(depth, &left_out)?;
            if left_out.iter().any(|path| path.is_empty()) {
                self.canon.bytes.truncate(start);
            } else {
                self.canon.member(start, key_end);
            }
        }
        self.advance(1);
        self.canon.close(mark);
        Ok(())
    }

    fn array(&mut self, depth: usize, left_out: &[&Path]) -> Result<()> {
        self.advance(1);
        let mark = self.canon.open(tag::LIST);
        let left_out = below(left_out, "*");
        while self.peek() != b']' {
            self.value(depth, &left_out)?;
        }
        self.advance(1);
        self.canon.close(mark);
        Ok(())
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        let body = &self.rest[1..];
        let plain = &body[..body.find('"').unwrap_or(body.len())];
        let text = if plain.contains('\\') {
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let text = strings.next().transpose().map_err(|error| invalid(&error))?;
            self.advance(strings.byte_offset());
            Cow::Owned(text.unwrap_or_default())
        } else {
            self.advance(plain.len() + 2);
            Cow::Borrowed(plain)
        };
        self.canon.string(tag::TEXT, text.as_bytes());
        Ok(text)
    }

    /// Writes a number as its sign, its significant digits, and a power of ten unless that is 0.
    fn number(&mut self) {
        let ends = |byte: u8| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let token = self.advance(self.rest.bytes().position(ends).unwrap_or(self.rest.len()));
        let (mantissa, exponent) = token.split_once(['e', 'E']).unwrap_or((token, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));

        let text = &mut self.number;
        text.clear();
        if whole.starts_with('-') {
            text.push('-');
        }
        match whole.trim_start_matches(['-', '0']) {
            "" => text.push_str(fraction.trim_start_matches('0')),
            whole => text.extend([whole, fraction]),
        }
        let zeros = text.len() - text.trim_end_matches('0').len();
        text.truncate(text.len() - zeros);
        let shift = zeros as i128 - fraction.len() as i128;

        // Writing to a `String` cannot fail.
        let _ = match exponent.parse::<i64>().map(|exponent| i128::from(exponent) + shift) {
            _ if text.is_empty() || text == "-" => return self.canon.string(tag::DECIMAL, b"0"),
            Ok(0) => Ok(()),
            Ok(power) => write!(text, "e{power}"),
            // Too large to add up, so it stays as written: different values still differ.
            Err(_) => write!(text, "e{exponent}e{shift}"),
        };
        self.canon.string(tag::DECIMAL, text.as_bytes());
    }
}
