//! Reading text a line at a time, however it was saved.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// A line that is not blank, without the space around it, or why it cannot be read.
pub struct Line {
    pub number: u64,
    pub text: Result<String, String>,
}

pub struct Lines<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    limit: usize,
    number: u64,
    /// The rest of an overlong line is skipped only when the next is asked for.
    is_mid_line: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R, limit: usize) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source);
        Self { reader: BufReader::new(text), limit, number: 0, is_mid_line: false }
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        if std::mem::take(&mut self.is_mid_line) {
            self.reader.skip_until(b'\n')?;
        }
        let mut bytes = Vec::new();
        // Room for a byte order mark and a line ending, which do not count.
        let most = self.limit + "\u{FEFF}\r\n".len();
        while (&mut self.reader).take(most as u64).read_until(b'\n', &mut bytes)? > 0 {
            self.number += 1;
            self.is_mid_line = bytes.len() == most && !bytes.ends_with(b"\n");
            let text = match str::from_utf8(&bytes).map(trim) {
                text if self.is_mid_line || text.is_ok_and(|text| text.len() > self.limit) => {
                    Err(format!("it is longer than the limit of {} bytes", self.limit))
                }
                Ok("") => {
                    bytes.clear();
                    continue;
                }
                Ok(text) if text.contains('\r') => {
                    Err("it holds a bare carriage return; end lines with LF or CRLF".to_owned())
                }
                Ok(text) if !text.contains('\0') => Ok(text.to_owned()),
                _ => Err("it is not UTF-8 text; save the file as UTF-8".to_owned()),
            };
            return Ok(Some(Line { number: self.number, text }));
        }
        Ok(None)
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Files that were joined have a byte order mark wherever one of them began.
pub fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{FEFF}').trim()
}
