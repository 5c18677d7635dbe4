//! The one error type.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A result whose error is a ledger [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, and what became of the key.
///
/// Neither `Display` nor `Debug` shows keys, requests or results, so errors are safe to log.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The key has no bytes. Nothing changed.
    #[error("the key is empty; a key has 1 to 1,024 bytes")]
    EmptyKey,

    /// A scope was named with the empty string. Nothing changed.
    #[error("a scope's name is empty")]
    EmptyScope,

    /// Something is over its limit.
    #[error("the {what} is too large: {size}, where the limit is {limit}")]
    TooLarge {
        /// What was measured, and in which unit.
        what: &'static str,
        /// Its size.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },

    /// A value nests too deeply to be fingerprinted or stored.
    #[error("the value nests deeper than the limit of {limit} levels")]
    TooDeep {
        /// The most levels that are allowed.
        limit: usize,
    },

    /// A value's `Serialize` implementation failed.
    #[error("the value cannot be encoded: {0}")]
    Encode(String),

    /// Text given as JSON is not JSON.
    #[error("the text is not JSON: {0}")]
    InvalidJson(String),

    /// A value would be replayed as a different one, or not at all.
    #[error(
        "a `{type_name}` does not decode to the value that was encoded; \
         look for `Some(None)`, or `skip_serializing_if` without `default`"
    )]
    NotReplayable {
        /// The value's type.
        type_name: &'static str,
    },

    /// Stored bytes do not decode as the type that was asked for.
    #[error(transparent)]
    Decode(Box<DecodeError>),

    /// The key is settled, but its result was never saved.
    #[error("the work is done, but its result is unavailable")]
    ResultUnavailable,

    /// The key was settled without its result, for the reason inside. The work will not run again.
    #[error("the key is settled, but its result was not saved: {0}")]
    ResultNotSaved(Box<Error>),

    /// A call or an option cannot be honoured here. The text says what to use instead.
    #[error("{0}")]
    Unsupported(&'static str),

    /// The key was claimed without a stored request.
    #[error("no request is stored with this key; claim or accept it with `Request::stored`")]
    NoRequest,

    /// Someone retried or settled the key since this attempt began. Nothing changed.
    #[error("this attempt no longer holds the key: someone has retried or settled it since")]
    Superseded,

    /// Only a settled key can be expired. Nothing changed.
    #[error("the key is not settled, so it cannot be expired; resolve it first")]
    Unsettled,

    /// The size cap is reached or the disk is full. Nothing changed.
    #[error("the ledger is full; it accepts new keys again once there is room")]
    Full,

    /// Another process, probably a frozen one, held the ledger past the busy timeout.
    #[error("the ledger is busy: another process has held it past the timeout")]
    Busy,

    /// The ledger is being drained for shutdown. Nothing changed.
    #[error("the ledger is draining and grants no new claims")]
    Draining,

    /// The handle was inherited through `fork`, and shares its locks with the parent.
    #[error("this ledger was opened by another process; open it again after forking")]
    Forked,

    /// A PostgreSQL URL cannot be used, for the reason inside, which does not quote it.
    #[error("the PostgreSQL URL is not usable: {0}")]
    InvalidUrl(String),

    /// A [`Builder`](crate::Builder) option was set that this kind of ledger cannot honour.
    #[error("the option `{option}` does not apply to a ledger in {store}; leave it out")]
    UnsupportedOption {
        /// The name of the builder's method.
        option: &'static str,
        /// Where the ledger is: "a directory" or "PostgreSQL".
        store: &'static str,
    },

    /// There is no ledger to open.
    #[error("there is no ledger at {}", .0.display())]
    NotFound(PathBuf),

    /// The path holds something else, which was left untouched.
    #[error("{} holds something other than a ledger; choose a new or empty place", .0.display())]
    NotALedger(PathBuf),

    /// A copy's destination holds something already, which was left untouched.
    #[error("{} is not empty; choose a new or empty place", .0.display())]
    NotEmpty(PathBuf),

    /// A ledger that is open cannot be salvaged, since it could change meanwhile.
    #[error("{} is open; stop the processes that use it first", .0.display())]
    InUse(PathBuf),

    /// Release 0.1 is still using the ledger, so it cannot be migrated. It was left untouched.
    #[error(
        "{} is in use by onceledger 0.1; stop those processes (on PostgreSQL, also let their \
         leases end), and then open it again to migrate it",
        .0.display()
    )]
    OlderRelease(PathBuf),

    /// A later release wrote the ledger, which was left untouched.
    #[error("the ledger needs a newer onceledger (format {version}, features {features:#x})")]
    NewerFormat {
        /// The ledger's format version.
        version: u32,
        /// The features that it requires.
        features: u64,
    },

    /// Locks and syncs on a network filesystem cannot keep the ledger's promises.
    #[error("{} is on a network filesystem; a ledger needs a local disk", .0.display())]
    NetworkFilesystem(PathBuf),

    /// Stored data failed a check. The ledger refuses to guess.
    #[error("the ledger is damaged ({0}); stop using it, and salvage or restore it")]
    Damaged(Damage),

    /// The storage failed. A claim was not granted; a settle may or may not have been saved, and
    /// if it was not, the key is in doubt.
    #[error("the ledger's storage failed: {0}")]
    Io(Arc<io::Error>),

    /// A bug in this crate.
    #[error("internal error: {0}")]
    Internal(&'static str),
}

impl Error {
    pub(crate) fn damaged(file: &str, detail: impl Into<String>) -> Self {
        Self::Damaged(Damage { file: file.to_owned(), detail: detail.into() })
    }

    pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<()> {
        if size > limit {
            return Err(Self::TooLarge { what, size, limit });
        }
        Ok(())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull
            | io::ErrorKind::QuotaExceeded
            | io::ErrorKind::FileTooLarge => Self::Full,
            io::ErrorKind::WouldBlock => Self::Busy,
            _ => Self::Io(Arc::new(error)),
        }
    }
}

/// One damaged part of a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}: {detail}")]
#[non_exhaustive]
pub struct Damage {
    /// The file's name inside the ledger's directory.
    pub file: String,
    /// What is wrong with it.
    pub detail: String,
}

/// Stored bytes that do not decode as the type that was asked for.
#[derive(Clone, thiserror::Error)]
#[error("the {} stored bytes do not decode as `{type_name}`", .bytes.len())]
pub struct DecodeError {
    pub(crate) type_name: &'static str,
    pub(crate) bytes: Vec<u8>,
    pub(crate) detail: String,
}

impl DecodeError {
    /// The bytes as stored: MessagePack, unless they were saved raw.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The decoder's own message. It can quote the stored value, so `Display` leaves it out.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

impl fmt::Debug for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecodeError").field("type_name", &self.type_name).finish_non_exhaustive()
    }
}
