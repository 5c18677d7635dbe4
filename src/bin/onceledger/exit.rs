//! Exit statuses, and the errors that carry them.

use std::{fmt, io};

use onceledger::Error;

pub type Result<T = Exit> = std::result::Result<T, CliError>;

/// An exit status. Errors start at 64, clear of the statuses that wrapped commands mostly use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub i32);

impl Exit {
    pub const OK: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(64);
    pub const MISMATCH: Self = Self(65);
    pub const NO_LEDGER: Self = Self(66);
    pub const NO_KEY: Self = Self(67);
    pub const WRONG_STATE: Self = Self(68);
    pub const IN_PROGRESS: Self = Self(69);
    pub const IN_DOUBT: Self = Self(70);
    pub const DAMAGED: Self = Self(71);
    pub const BUSY: Self = Self(72);
    pub const FULL: Self = Self(73);
    pub const IO: Self = Self(74);
    pub const RELEASED: Self = Self(75);
    pub const OUTPUT_LOST: Self = Self(76);
    pub const NOT_CONFIRMED: Self = Self(77);
    pub const WAITED_TOO_LONG: Self = Self(78);
    pub const CANNOT_START: Self = Self(126);
    pub const NO_SUCH_COMMAND: Self = Self(127);

    pub fn because(self, message: impl fmt::Display) -> CliError {
        CliError { exit: self, message: message.to_string() }
    }
}

pub const HELP: &str = "\
Exit statuses (run also gives its command's own):
  0   success                      71  the ledger is damaged
  1   a difference, or failed rows 72  the ledger is busy
  64  bad arguments or input       73  the disk is full
  65  key used by another command  74  input or output failed
  66  no usable ledger there       75  released: try again
  67  no such key                  76  done, but its output was not kept
  68  key in the wrong state       77  not confirmed
  69  in progress                  78  an item has waited too long
  70  in doubt                     126 the command cannot start
                                   127 no such command";

#[derive(Debug)]
pub struct CliError {
    pub exit: Exit,
    pub message: String,
}

impl CliError {
    /// Names the file or line that the error is about.
    pub fn about(self, what: impl fmt::Display) -> Self {
        self.exit.because(format_args!("{what}: {}", self.message))
    }
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        let exit = match error {
            Error::EmptyKey
            | Error::EmptyScope
            | Error::TooLarge { .. }
            | Error::TooDeep { .. }
            | Error::InvalidJson(_)
            | Error::InvalidUrl(_)
            | Error::Unsupported(_)
            | Error::NotEmpty(_) => Exit::USAGE,
            Error::NotFound(_)
            | Error::Moved(_)
            | Error::ReadOnly(_)
            | Error::NotALedger(_)
            | Error::NewerFormat { .. }
            | Error::NetworkFilesystem(_) => Exit::NO_LEDGER,
            Error::Unsettled | Error::Superseded => Exit::WRONG_STATE,
            Error::ResultNotSaved(_) => Exit::OUTPUT_LOST,
            Error::Damaged(_) => Exit::DAMAGED,
            Error::Busy | Error::InUse(_) | Error::OlderRelease(_) => Exit::BUSY,
            Error::Full => Exit::FULL,
            _ => Exit::IO,
        };
        exit.because(error)
    }
}

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        Exit::IO.because(error)
    }
}
