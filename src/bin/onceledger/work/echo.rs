//! Passing commands' output on to the user.

use std::io::{self, Write};

use parking_lot::Mutex;

use super::transcript::Stream;
use crate::exit::{Exit, Result};
use crate::{output, progress};

/// A failed write never stops a command, since that would leave its work half done.
#[derive(Default)]
pub struct Echo {
    /// In a batch, whole lines are written, so that jobs do not garble each other or the bar.
    by_line: bool,
    is_stdout_reserved: bool,
    first_error: Mutex<Option<io::Error>>,
}

impl Echo {
    pub fn for_batch(is_stdout_reserved: bool) -> Self {
        Self { by_line: true, is_stdout_reserved, ..Self::default() }
    }

    pub fn by_line(&self) -> bool {
        self.by_line
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let write = || {
            if stream == Stream::Stderr || self.is_stdout_reserved {
                return io::stderr().write_all(bytes);
            }
            let mut stdout = io::stdout().lock();
            stdout.write_all(bytes).and_then(|()| stdout.flush())
        };
        let written = progress::above(write);
        if let Some(error) = written.err().filter(|error| !output::is_closed_pipe(error)) {
            self.first_error.lock().get_or_insert(error);
        }
    }

    /// Gives `exit`, unless some of the output did not reach the user.
    pub fn finish(&self, exit: Exit) -> Result {
        self.first_error.lock().take().map_or(Ok(exit), |error| {
            Err(Exit::IO.because(format_args!("the command's output was not all written: {error}")))
        })
    }
}
