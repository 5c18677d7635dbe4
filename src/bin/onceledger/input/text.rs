//! From a file's bytes to its text, with a look at how it begins.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::exit::{Exit, Result};

pub const NOT_TEXT: &str = "it is not UTF-8 text; save the file as UTF-8, or name its encoding \
                            with --encoding, such as windows-1252, shift_jis or utf-16le";
pub const UNDECODED: &str = "it has a character that could not be decoded; check --encoding, or \
                             export the file again as UTF-8";

const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();
/// How .xlsx, .ods and .numbers files begin, and how .xls files do.
const WORKBOOKS: [&[u8]; 2] = [b"PK\x03\x04", b"\xD0\xCF\x11\xE0"];
const MAX_HEAD: usize = 1 << 20;

/// UTF-8, unless the file only claimed to be. Reading it gives all of it, from the start.
pub struct Text<R> {
    head: Cursor<Vec<u8>>,
    head_lines: usize,
    rest: BufReader<DecodeReaderBytes<BufReader<R>, Vec<u8>>>,
    /// Whether bytes that fit no character have become U+FFFD, instead of staying as they were.
    pub is_lossy: bool,
}

impl<R: Read> Text<R> {
    pub fn decode(source: R, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut source = BufReader::with_capacity(64 << 10, source);
        let start = source.fill_buf().map_err(|error| Exit::USAGE.because(error))?;
        if WORKBOOKS.iter().any(|mark| start.starts_with(mark)) {
            return Err(Exit::USAGE
                .because("it is a workbook or a zip archive; save the sheet as \"CSV UTF-8\""));
        }
        let text = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(encoding.is_none())
            .build(source);
        let rest = BufReader::with_capacity(64 << 10, text);
        Ok(Self { head: Cursor::default(), head_lines: 0, rest, is_lossy: encoding.is_some() })
    }

    /// The first `lines` lines that are not blank, from their first visible character.
    pub fn look_ahead(&mut self, lines: usize) -> io::Result<&[u8]> {
        let head = self.head.get_mut();
        while self.head_lines < lines {
            let (start, room) = (head.len(), MAX_HEAD - head.len());
            if (&mut self.rest).take(room as u64).read_until(b'\n', head)? == 0 {
                break;
            }
            if start == 0 && head.starts_with(BYTE_ORDER_MARK) {
                head.drain(..BYTE_ORDER_MARK.len());
            }
            self.head_lines += usize::from(!visible(&head[start..]).is_empty());
        }
        Ok(visible(head))
    }

    /// All that has been looked at.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }
}

fn visible(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start()
}

impl<R: Read> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.head.read(buffer)? {
            0 => self.rest.read(buffer),
            len => Ok(len),
        }
    }
}
