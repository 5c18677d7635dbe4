//! Splitting CSV and TSV into records.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use super::place::{MAX_ROW, Place};
use crate::exit::{Exit, Result};

pub const UNCLOSED: &str = "a quote is not closed, so the rows after it cannot be told apart";

/// Records, each with the number of the line where it begins.
pub struct Records<R> {
    reader: csv::Reader<LineFeeds<R>>,
    record: ByteRecord,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let text = LineFeeds { text, last: b'\n', has_ended: false, unfinished: 0 };
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        Self { reader, record: ByteRecord::new() }
    }

    pub fn next(&mut self) -> Result<Option<(u64, &ByteRecord)>> {
        let before = Place::Line(self.reader.position().line());
        let is_read = self.reader.read_byte_record(&mut self.record).map_err(|error| {
            let is_too_long = self.reader.get_ref().unfinished > MAX_ROW;
            if is_too_long { Exit::USAGE } else { Exit::IO }.because(error).about(before)
        })?;
        if !is_read {
            return Ok(None);
        }
        self.reader.get_mut().unfinished = 0;
        // The parser's own place for a record is before the blank lines above it.
        let breaks = memchr::memchr_iter(b'\n', self.record.as_slice()).count() as u64;
        let after = self.reader.position().line().saturating_sub(breaks);
        // Every line is ended, so only an open quote makes the parser ask for more.
        if self.reader.get_ref().has_ended {
            return Err(Exit::USAGE.because(UNCLOSED).about(Place::Line(after)));
        }
        Ok(Some((after - 1, &self.record)))
    }
}

/// Ends every line with a line feed alone, so that neither a line's number nor a cell with a
/// break in it depends on the system that saved the file.
struct LineFeeds<R> {
    text: R,
    last: u8,
    has_ended: bool,
    /// The bytes given since a record last ended.
    unfinished: usize,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unfinished > MAX_ROW {
            let why = format!("it is longer than the limit of {MAX_ROW} bytes, or {UNCLOSED}");
            return Err(io::Error::other(why));
        }
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            let mut len = self.text.read(buffer)?;
            if len == 0 && matches!(self.last, b'\n' | b'\r') {
                self.has_ended = true;
                break;
            } else if len == 0 {
                (buffer[0], len) = (b'\n', 1);
            }
            for at in 0..len {
                let byte = buffer[at];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from((self.last, byte) != (b'\r', b'\n'));
                self.last = byte;
            }
        }
        self.unfinished += kept;
        Ok(kept)
    }
}
