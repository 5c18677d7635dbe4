//! Walks JSON text into canonical bytes.
//!
//! `serde_json` checks the text and decodes its strings. The walk itself is done here, because
//! a parser would round long numbers, and two amounts must never share a fingerprint.

use std::borrow::Cow;
use std::io::Write;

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
    let canon = Canon::with_capacity(text.len() + text.len() / 4);
    let mut walker = Walker { rest: checked.get().as_bytes(), canon, number: Vec::new() };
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
fn below<'p>(paths: &[&'p Path], step: &[u8]) -> Vec<&'p Path> {
    let rest = |path: &&'p Path| path.split_first().filter(|(first, _)| first.as_bytes() == step);
    paths.iter().filter_map(rest).map(|(_, rest)| rest).collect()
}

/// Reads text that is known to be valid JSON.
struct Walker<'a> {
    rest: &'a [u8],
    canon: Canon,
    number: Vec<u8>,
}

impl<'a> Walker<'a> {
    /// The first byte of the next token. In valid text, separators say nothing new.
    fn peek(&mut self) -> u8 {
        self.take_while(|byte| byte <= b' ' || byte == b',' || byte == b':');
        self.rest.first().copied().unwrap_or(b']')
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let token;
        (token, self.rest) = self.rest.split_at(len.min(self.rest.len()));
        token
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|&&byte| wanted(byte)).count())
    }

    /// Takes the next byte if it is one of these.
    fn eat(&mut self, bytes: &[u8]) -> bool {
        self.rest.first().is_some_and(|next| bytes.contains(next)) && !self.take(1).is_empty()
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
        self.take(text.len());
        self.canon.bytes.push(tag);
    }

    fn object(&mut self, depth: usize, left_out: &[&Path]) -> Result<()> {
        self.take(1);
        let mark = self.canon.open(tag::MAP);
        while self.peek() == b'"' {
            let start = self.canon.bytes.len();
            let key = self.string()?;
            let left_out = if left_out.is_empty() { Vec::new() } else { below(left_out, &key) };
            let key_end = self.canon.bytes.len();
            self.value(depth, &left_out)?;
            if left_out.iter().any(|path| path.is_empty()) {
                self.canon.bytes.truncate(start);
            } else {
                self.canon.member(start, key_end);
            }
        }
        self.take(1);
        self.canon.close(mark);
        Ok(())
    }

    fn array(&mut self, depth: usize, left_out: &[&Path]) -> Result<()> {
        self.take(1);
        let mark = self.canon.open(tag::LIST);
        let left_out = below(left_out, b"*");
        while self.peek() != b']' {
            self.value(depth, &left_out)?;
        }
        self.take(1);
        self.canon.close(mark);
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let body = &self.rest[1..];
        let text = match memchr::memchr2(b'"', b'\\', body) {
            Some(end) if body[end] == b'"' => {
                self.take(end + 2);
                Cow::Borrowed(&body[..end])
            }
            _ => Cow::Owned(self.unescape()?),
        };
        self.canon.string(tag::TEXT, &text);
        Ok(text)
    }

    fn unescape(&mut self) -> Result<Vec<u8>> {
        let mut strings = serde_json::Deserializer::from_slice(self.rest).into_iter::<String>();
        let text = strings.next().transpose().map_err(|error| invalid(&error))?;
        self.take(strings.byte_offset());
        Ok(text.unwrap_or_default().into_bytes())
    }

    /// Writes a number as its sign, its significant digits, and a power of ten unless that is 0.
    fn number(&mut self) {
        let is_digit = |byte: u8| byte.is_ascii_digit();
        let is_negative = self.eat(b"-");
        let whole = self.take_while(is_digit);
        let fraction = if self.eat(b".") { self.take_while(is_digit) } else { &[] };
        let exponent = self.eat(b"eE").then(|| {
            String::from_utf8_lossy(self.take_while(|byte| is_digit(byte) || b"+-".contains(&byte)))
        });

        let text = &mut self.number;
        text.clear();
        text.extend(is_negative.then_some(b'-'));
        let sign = text.len();
        text.extend(whole.iter().chain(fraction).skip_while(|&&digit| digit == b'0'));
        if text.len() == sign {
            return self.canon.string(tag::DECIMAL, b"0");
        }
        let zeros = text.iter().rev().take_while(|&&digit| digit == b'0').count();
        text.truncate(text.len() - zeros);
        let shift = zeros as i128 - fraction.len() as i128;

        let power = exponent.map_or(Ok(0), |exponent| exponent.parse::<i64>().or(Err(exponent)));
        // Writing to a `Vec` cannot fail.
        let _ = match power.map(|power| i128::from(power) + shift) {
            Ok(0) => Ok(()),
            Ok(power) => write!(text, "e{power}"),
            // Too large to add up, so it stays as written: different values still differ.
            Err(exponent) => write!(text, "e{exponent}e{shift}"),
        };
        self.canon.string(tag::DECIMAL, text);
    }
}
