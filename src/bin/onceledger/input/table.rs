//! The rows of CSV and TSV.

use std::io::Read;
use std::sync::Arc;

use csv::{ByteRecord, StringRecord};

use super::field::folds_to;
use super::header::Header;
use super::records::{Records, UNCLOSED};
use super::row::{Row, Visit};
use super::text::{NOT_TEXT, UNDECODED};
use super::{Place, cells};
use crate::exit::{Exit, Result};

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
