//! Files with a row on each line.

use std::io::{BufRead, BufReader, Read};

use super::row::{Row, Visit};
use super::text::{NOT_TEXT, Text, UNDECODED};
use super::{Place, trim};
use crate::exit::Result;

pub struct Lines<R> {
    reader: BufReader<Text<R>>,
    limit: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(text: Text<R>, limit: usize) -> Self {
        Self { reader: BufReader::new(text), limit }
    }

    /// Visits the lines that are not blank, without the space around them.
    pub fn visit(mut self, as_row: fn(String) -> Row, visit: Visit<'_>) -> Result<()> {
        // Room for a byte order mark and a line ending, which do not count.
        let most = self.limit + "\u{FEFF}\r\n".len();
        let (mut bytes, mut number) = (Vec::new(), 0);
        while (&mut self.reader).take(most as u64).read_until(b'\n', &mut bytes)? > 0 {
            number += 1;
            let is_cut = bytes.len() == most && !bytes.ends_with(b"\n");
            match self.check(&bytes, is_cut) {
                Ok("") => {}
                text => visit(Place::Line(number), text.map(|text| as_row(text.to_owned())))?,
            }
            if is_cut {
                self.reader.skip_until(b'\n')?;
            }
            bytes.clear();
        }
        Ok(())
    }

    fn check<'a>(&self, line: &'a [u8], is_cut: bool) -> std::result::Result<&'a str, String> {
        match str::from_utf8(line).map(trim) {
            text if is_cut || text.is_ok_and(|text| text.len() > self.limit) => {
                Err(format!("it is longer than the limit of {} bytes", self.limit))
            }
            Ok(text) if text.contains('\r') => {
                Err("it holds a bare carriage return; end lines with LF or CRLF".to_owned())
            }
            Ok(text) if self.reader.get_ref().is_lossy && text.contains('\u{FFFD}') => {
                Err(UNDECODED.to_owned())
            }
            Ok(text) if !text.contains('\0') => Ok(text),
            _ => Err(NOT_TEXT.to_owned()),
        }
    }
}
