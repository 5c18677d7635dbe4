//! Writing to standard output and standard error.

pub mod json;
pub mod table;
pub mod text;
pub mod view;

use std::fmt;
use std::io::{self, BufWriter, Stdout, Write};

use serde::Serialize;

use crate::exit::{Exit, Result};
use crate::progress;

/// Buffered standard output. Once its reader has gone, it discards what it is given.
pub struct Out {
    writer: BufWriter<Stdout>,
    is_closed: bool,
}

impl Out {
    pub fn new() -> Self {
        Self { writer: BufWriter::with_capacity(64 << 10, io::stdout()), is_closed: false }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Writes one line of JSON.
    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.unless_closed(|writer| {
            json::write(&mut *writer, value)?;
            writer.write_all(b"\n")
        })
    }

    pub fn finish(mut self, exit: Exit) -> Result {
        self.flush()?;
        Ok(exit)
    }

    fn unless_closed(
        &mut self,
        write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let written = write(&mut self.writer);
        self.is_closed = written.as_ref().is_err_and(is_closed_pipe);
        if self.is_closed { Ok(()) } else { written }
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unless_closed(|writer| writer.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.unless_closed(Write::flush)
    }
}

pub fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

/// Prints the outcome of a command that has one thing to say.
pub fn report(as_json: bool, value: &impl Serialize, sentence: impl fmt::Display) -> Result {
    let mut out = Out::new();
    if as_json { out.json(value) } else { writeln!(out, "{sentence}") }?;
    out.finish(Exit::OK)
}

/// Tells the user something on standard error.
pub fn note(message: impl fmt::Display) {
    to_stderr(format!("onceledger: {}\n", text::printable(&message.to_string())).as_bytes());
}

/// There is nowhere to report a failure of standard error.
pub fn to_stderr(bytes: &[u8]) {
    let _ = progress::above(|| io::stderr().write_all(bytes));
}
