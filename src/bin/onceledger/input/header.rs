//! Finding a table's header and its delimiter, below whatever title it has.

use super::field::{Field, fold, snake_case};
use super::records::Records;
use super::text::NOT_TEXT;
use super::{Place, cells};

/// How far down a header can be.
pub const SEARCHED_LINES: usize = 50;
const DELIMITERS: [u8; 4] = *b",;\t|";

pub struct Column {
    /// As the command sees it; empty if it has none.
    pub name: String,
    pub folded: String,
}

pub struct Header {
    pub delimiter: u8,
    pub line: u64,
    /// Up to the last that has a name.
    pub columns: Vec<Column>,
    /// Where the first of the fields that it was found by is.
    pub telltale: usize,
}

impl Header {
    /// The line of `head` that has all the `wanted` columns, under whichever delimiter suits it.
    pub fn find(head: &[u8], wanted: &[&Field]) -> Result<Self, String> {
        let mut lines = Vec::new();
        for delimiter in DELIMITERS {
            let mut records = Records::new(head, delimiter);
            for _ in 0..SEARCHED_LINES {
                let Ok(Some((line, record))) = records.next() else { break };
                lines.push(Self::new(delimiter, line, record));
            }
        }
        lines.sort_by_key(|line| line.line);
        let has_all = |line: &Self| wanted.iter().all(|field| line.position(field).is_some());
        let (mut headers, others): (Vec<_>, Vec<_>) = lines.into_iter().partition(has_all);
        // A title can be the very name of a column.
        if headers.iter().any(|header| header.width() > 1) {
            headers.retain(|header| header.width() > 1);
        }
        let Some(widest) = widest(&headers) else {
            return Err(why_none(head, &others, wanted));
        };
        if headers[widest].line != headers[0].line {
            let (first, second) = (headers[0].line, headers[widest].line);
            return Err(format!("line {first} and line {second} could each be the header"));
        }
        let mut header = headers.swap_remove(widest);
        header.telltale = wanted.first().and_then(|field| header.position(field)).unwrap_or(0);
        header.check().map_err(|why| format!("{}: {why}", Place::Line(header.line)))?;
        Ok(header)
    }

    fn new(delimiter: u8, line: u64, record: &csv::ByteRecord) -> Self {
        let column = |cell| {
            let cell = String::from_utf8_lossy(cell);
            let name = cells::value(&cell);
            Column { name: snake_case(&name), folded: fold(&name) }
        };
        let mut columns: Vec<_> = record.iter().map(column).collect();
        while columns.pop_if(|last| last.name.is_empty()).is_some() {}
        Self { delimiter, line, columns, telltale: 0 }
    }

    pub fn position(&self, field: &Field) -> Option<usize> {
        let is_it = |column: &Column| !column.name.is_empty() && column.folded == field.folded;
        self.columns.iter().position(is_it)
    }

    fn named(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.name.is_empty())
    }

    fn width(&self) -> usize {
        self.named().count()
    }

    fn check(&self) -> Result<(), String> {
        let mut seen = std::collections::HashSet::new();
        for Column { name, folded } in self.named() {
            if name.contains(['\u{FFFD}', '\0']) {
                return Err(NOT_TEXT.to_owned());
            }
            if !seen.insert(folded) {
                return Err(format!("two columns are named \"{name}\"; rename one"));
            }
        }
        Ok(())
    }
}

/// The first of those with the most names.
fn widest(lines: &[Header]) -> Option<usize> {
    (0..lines.len()).rev().max_by_key(|&index| lines[index].width())
}

fn why_none(head: &[u8], lines: &[Header], wanted: &[&Field]) -> String {
    let found =
        |line: &Header| wanted.iter().filter(|field| line.position(field).is_some()).count();
    let likeliest = lines.iter().rev().max_by_key(|line| (found(line), line.width()));
    let Some(likeliest) = likeliest.filter(|_| !head.contains(&0)) else {
        return NOT_TEXT.to_owned();
    };
    let names: Vec<_> = likeliest.named().take(40).map(|column| &*column.name).collect();
    if names.iter().any(|name| name.contains('\u{FFFD}')) {
        return NOT_TEXT.to_owned();
    }
    let missing = wanted.iter().filter(|field| likeliest.position(field).is_none());
    let missing: Vec<_> = missing.map(ToString::to_string).collect();
    format!(
        "it is not JSON, and has no header with the column {}; line {} has: {:.400}",
        missing.join(" or "),
        likeliest.line,
        names.join(", ")
    )
}
