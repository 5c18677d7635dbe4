//! The rows of CSV and TSV.

use std::io::{self, Read};
use std::sync::Arc;

use csv::{ByteRecord, ReaderBuilder, StringRecord};

use super::field::folds_to;
use super::header::Header;
use super::text::{NOT_TEXT, UNDECODED};
use super::{MAX_ROW, Place, Row, Visit, cells};
use crate::exit::{Exit, Result};

const UNCLOSED: &str = "a quote is not closed, so the rows after it cannot be told apart";

pub fn visit(text: impl Read, header: Header, visit: Visit<'_>) -> Result<()> {
    let mut records = Records::new(text, header.delimiter);
    let header = Arc::new(header);
    while let Some((line, record)) = records.next()? {
        if line <= header.line {
            continue;
        }
        let place = Place::Line(line);
        let cells = match decode(record) {
            Ok(cells) if cells.as_slice().is_empty() => continue,
            Ok(cells) if is_header(&cells, &header, place)? => continue,
            cells => cells.and_then(|cells| check(&cells, &header).map(|()| cells)),
        };
        visit(place, cells.map(|cells| Row::Cells(header.clone(), cells)))?;
    }
    Ok(())
}

fn decode(record: &ByteRecord) -> std::result::Result<StringRecord, String> {
    let mut cells = StringRecord::with_capacity(record.as_slice().len(), record.len());
    for cell in record {
        cells.push_field(&cells::value(str::from_utf8(cell).map_err(|_| NOT_TEXT)?));
    }
    Ok(cells)
}

/// Files that were joined repeat their header. One that differs would put values in wrong fields.
fn is_header(cells: &StringRecord, header: &Header, place: Place) -> Result<bool> {
    let matches =
        |at: usize| cells.get(at).is_some_and(|cell| folds_to(cell, &header.columns[at].folded));
    let has_all_names = || {
        let is_there = |folded| cells.iter().any(|cell| folds_to(cell, folded));
        header.columns.iter().all(|column| is_there(&column.folded))
    };
    if !matches(header.telltale) && !has_all_names() {
        return Ok(false);
    }
    if (0..header.columns.len()).all(matches) {
        return Ok(true);
    }
    Err(Exit::USAGE.because("it is a second header, with other columns").about(place))
}

fn check(cells: &StringRecord, header: &Header) -> std::result::Result<(), String> {
    let (text, width) = (cells.as_slice(), header.columns.len());
    // A stray quote runs on to the next one, and takes the rows between them into its cell.
    let holds_rows = |cell: &str| {
        cell.contains('\n')
            && cell.contains(char::from(header.delimiter))
            && cell.matches('"').count() % 2 == 1
    };
    if text.contains('\0') {
        Err("it holds a NUL, which is not text".to_owned())
    } else if text.contains('\u{FFFD}') {
        Err(UNDECODED.to_owned())
    } else if text.contains('\n') && cells.iter().any(holds_rows) {
        Err(UNCLOSED.to_owned())
    } else if cells.len() < width {
        Err(format!("it has only {} of the header's {width} columns", cells.len()))
    } else if cells.iter().skip(width).any(|cell| !cell.is_empty()) {
        let delimiter = char::from(header.delimiter).escape_default();
        Err(format!(
            "it has more than the header's {width} columns; put quotes around a value with \"{delimiter}\" in it"
        ))
    } else {
        Ok(())
    }
}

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
