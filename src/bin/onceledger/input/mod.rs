//! The one reader of users' files: CSV, TSV, JSON Lines, a JSON array, or a key on each line.
//!
//! A file's contents tell its format, and its name plays no part. `text` decodes it, `table`,
//! `lines` and `array` split it into rows, and `row` finds a row's fields, key and fingerprint.

mod array;
mod cells;
mod field;
mod header;
pub mod json;
mod lines;
mod place;
mod records;
mod row;
mod table;
mod text;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use clap::Args;
use encoding_rs::Encoding;

pub use self::cells::{composed, trim};
pub use self::field::Field;
use self::header::Header;
use self::lines::Lines;
pub use self::place::Place;
use self::place::{MAX_KEY, MAX_ROW};
use self::row::Visit;
pub use self::row::{Reading, Row};
use self::text::Text;
use crate::exit::{Exit, Result};
use crate::{os, progress};

#[derive(Args, Clone, Copy)]
pub struct EncodingArg {
    /// The file's encoding, unless it is UTF-8 or has a byte order mark: windows-1252, sjis
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
}

fn parse_encoding(name: &str) -> std::result::Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected an encoding such as windows-1252, shift_jis, gbk or utf-16le")
}

pub struct Input {
    name: String,
    file: File,
    encoding: Option<&'static Encoding>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path, EncodingArg { encoding }: EncodingArg) -> Result<Self> {
        let (name, file) = if path == Path::new("-") {
            ("standard input".to_owned(), os::stdin_as_file())
        } else {
            (path.display().to_string(), File::open(path))
        };
        let file = file.map_err(|error| Exit::USAGE.because(error).about(&name))?;
        Ok(Self { name, file, encoding })
    }

    /// Its name without its directory.
    pub fn short_name(&self) -> &str {
        self.name.rsplit(std::path::is_separator).next().unwrap_or(&self.name)
    }

    /// Gives each row to `visit`, until that fails. A table's header is the line that has all the
    /// `columns`. With none, the file is a list of keys.
    pub fn read(
        &self,
        columns: &[&Field],
        mut visit: impl FnMut(Place, Reading) -> Result<()>,
    ) -> Result<()> {
        self.read_from(&self.file, columns, &mut visit)
    }

    /// As [`read`](Self::read), with a progress bar, for a file that is of no use unless all of it
    /// can be read. A row that `visit` finds fault with ends the reading too.
    pub fn read_whole(
        &self,
        columns: &[&Field],
        mut visit: impl FnMut(Place, Row) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::bytes("Reading", self.size());
        self.read_from(bar.wrap_read(&self.file), columns, &mut |place, row| {
            let row = row.map_err(|why| Exit::USAGE.because(why));
            row.and_then(|row| visit(place, row)).map_err(|error| error.about(place))
        })
    }

    /// `None` for a pipe, which cannot be read twice, and for a file that cannot be read.
    pub fn count_rows(&self, columns: &[&Field]) -> io::Result<Option<u64>> {
        if self.size().is_none() {
            return Ok(None);
        }
        let (start, mut rows) = ((&self.file).stream_position()?, 0);
        let counted = self.read(columns, |_, _| {
            rows += 1;
            Ok(())
        });
        (&self.file).seek(io::SeekFrom::Start(start))?;
        Ok(counted.ok().map(|()| rows))
    }

    fn size(&self) -> Option<u64> {
        self.file.metadata().ok().filter(std::fs::Metadata::is_file).map(|about| about.len())
    }

    fn read_from(&self, source: impl Read, columns: &[&Field], visit: Visit<'_>) -> Result<()> {
        let text = Text::decode(source, self.encoding);
        text.and_then(|text| split(text, columns, visit)).map_err(|error| error.about(&self.name))
    }
}

fn split(mut text: Text<impl Read>, columns: &[&Field], visit: Visit<'_>) -> Result<()> {
    if columns.is_empty() {
        return Lines::new(text, MAX_KEY).visit(Row::Key, visit);
    }
    // JSON Lines may come slowly through a pipe, so their first row waits for no others.
    if text.look_ahead(1)?.first().is_none_or(|&first| first == b'{') {
        return Lines::new(text, MAX_ROW).visit(Row::Json, visit);
    }
    let head = text.look_ahead(header::SEARCHED_LINES)?;
    if array::is_array_of_rows(head) {
        return array::visit(text, visit);
    }
    let has_objects = head.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"{"));
    match Header::find(text.head(), columns) {
        Ok(header) => table::visit(text, header, visit),
        Err(_) if has_objects => Lines::new(text, MAX_ROW).visit(Row::Json, visit),
        Err(why) => Err(Exit::USAGE.because(why)),
    }
}
