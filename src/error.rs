//! The one error type.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// A result whose error is a ledger [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, and what became of the key.
///
/// Neither `Display` nor `Debug` shows keys, requests or results, so errors are safe to log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The key has no bytes. Nothing changed.
    EmptyKey,

    /// A scope was named with the empty string. Nothing changed.
    EmptyScope,

    /// Something is over its limit.
    TooLarge {
        /// What was measured, and in which unit.
        what: &'static str,
        /// Its size.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },

    /// A value nests too deeply to be fingerprinted or stored.
    TooDeep {
        /// The most levels that are allowed.
        limit: usize,
    },

    /// A value's `Serialize` implementation failed.
    Encode(String),

    /// Text given as JSON is not JSON.
    InvalidJson(String),

    /// A value would be replayed as a different one, or not at all.
    NotReplayable {
        /// The value's type.
        type_name: &'static str,
    },

    /// Stored bytes do not decode as the type that was asked for.
    Decode(Box<DecodeError>),

    /// The key is settled, but its result was never saved.
    ResultUnavailable,

    /// The key was settled without its result, for the reason inside. The work will not run again.
    ResultNotSaved(Box<Error>),

    /// A call or an option cannot be honoured here. The text says what to use instead.
    Unsupported(&'static str),

    /// The key was claimed without a stored request.
    NoRequest,

    /// Someone retried or settled the key since this attempt began. Nothing changed.
    Superseded,

    /// Only a settled key can be expired. Nothing changed.
    Unsettled,

    /// The size cap is reached or the disk is full. Nothing changed.
    Full,

    /// Another process, probably a frozen one, held the ledger past the busy timeout.
    Busy,

    /// The ledger is being drained for shutdown. Nothing changed.
    Draining,

    /// The handle was inherited through `fork`, and shares its locks with the parent.
    Forked,

    /// A PostgreSQL URL cannot be used, for the reason inside, which does not quote it.
    InvalidUrl(String),

    /// There is no ledger to open.
    NotFound(PathBuf),

    /// The path holds something else, which was left untouched.
    NotALedger(PathBuf),

    /// A copy's destination holds something already, which was left untouched.
    NotEmpty(PathBuf),

    /// A ledger that is open cannot be salvaged, since it could change meanwhile.
    InUse(PathBuf),

    /// The ledger's directory was moved, deleted or replaced while this handle had it open. Its
    /// path may hold another ledger by now, so the handle grants nothing. Nothing changed.
    Moved(PathBuf),

    /// The ledger could only be opened for reading. Nothing changed.
    ReadOnly(PathBuf),

    /// Release 0.1 is still using the ledger, so it cannot be migrated. It was left untouched.
    OlderRelease(PathBuf),

    /// A later release wrote the ledger, which was left untouched.
    NewerFormat {
        /// The ledger's format version.
        version: u32,
        /// The features that it requires.
        features: u64,
    },

    /// Locks and syncs on a network filesystem cannot keep the ledger's promises.
    NetworkFilesystem(PathBuf),

    /// Stored data failed a check. The ledger refuses to guess.
    Damaged(Damage),

    /// The storage failed. A claim was not granted; a settle may or may not have been saved, and
    /// if it was not, the key is in doubt.
    Io(Arc<io::Error>),

    /// A bug in this crate.
    Internal(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EmptyKey => f.write_str("the key is empty; a key has 1 to 1,024 bytes"),
            Self::EmptyScope => f.write_str("a scope's name is empty"),
            Self::TooLarge { what, size, limit } => {
                write!(f, "the {what} is too large: {size}, where the limit is {limit}")
            }
            Self::TooDeep { limit } => {
                write!(f, "the value nests deeper than the limit of {limit} levels")
            }
            Self::Encode(why) => write!(f, "the value cannot be encoded: {why}"),
            Self::InvalidJson(why) => write!(f, "the text is not JSON: {why}"),
            Self::NotReplayable { type_name } => write!(
                f,
                "a `{type_name}` does not decode to the value that was encoded; \
         look for `Some(None)`, or `skip_serializing_if` without `default`"
            ),
            Self::Decode(why) => why.fmt(f),
            Self::ResultUnavailable => {
                f.write_str("the work is done, but its result is unavailable")
            }
            Self::ResultNotSaved(why) => {
                write!(f, "the key is settled, but its result was not saved: {why}")
            }
            Self::Unsupported(why) => why.fmt(f),
            Self::NoRequest => f.write_str(
                "no request is stored with this key; claim or accept it with `Request::stored`",
            ),
            Self::Superseded => f.write_str(
                "this attempt no longer holds the key: someone has retried or settled it since",
            ),
            Self::Unsettled => {
                f.write_str("the key is not settled, so it cannot be expired; resolve it first")
            }
            Self::Full => {
                f.write_str("the ledger is full; it accepts new keys again once there is room")
            }
            Self::Busy => {
                f.write_str("the ledger is busy: another process has held it past the timeout")
            }
            Self::Draining => f.write_str("the ledger is draining and grants no new claims"),
            Self::Forked => f.write_str(
                "this ledger was opened by another process; open it again after forking",
            ),
            Self::InvalidUrl(why) => write!(f, "the PostgreSQL URL is not usable: {why}"),
            Self::NotFound(path) => write!(f, "there is no ledger at {}", path.display()),
            Self::NotALedger(path) => write!(
                f,
                "{} holds something other than a ledger; choose a new or empty place",
                path.display()
            ),
            Self::NotEmpty(path) => {
                write!(f, "{} is not empty; choose a new or empty place", path.display())
            }
            Self::InUse(path) => {
                write!(f, "{} is open; stop the processes that use it first", path.display())
            }
            Self::Moved(path) => write!(
                f,
                "the ledger that was opened at {} has been moved, deleted or replaced; \
                 put it back, or open the path again",
                path.display()
            ),
            Self::ReadOnly(path) => write!(
                f,
                "{} is read-only here; back it up to a writable place to change it",
                path.display()
            ),
            Self::OlderRelease(path) => write!(
                f,
                "{} is in use by onceledger 0.1; stop those processes (on PostgreSQL, also let their \
         leases end), and then open it again to migrate it",
                path.display()
            ),
            Self::NewerFormat { version, features } => write!(
                f,
                "the ledger needs a newer onceledger (format {version}, features {features:#x})"
            ),
            Self::NetworkFilesystem(path) => write!(
                f,
                "{} is on a network filesystem; a ledger needs a local disk \
                 (if it is one, set the option to trust the filesystem)",
                path.display()
            ),
            Self::Damaged(why) => {
                write!(f, "the ledger is damaged ({why}); stop using it, and salvage or restore it")
            }
            Self::Io(why) => write!(f, "the ledger's storage failed: {why}"),
            Self::Internal(why) => write!(f, "internal error: {why}"),
        }
    }
}

/// Written out, since a derive would give the `Arc` or the `Box`, which callers cannot downcast to
/// the error inside.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io(cause) => Some(&**cause),
            Self::ResultNotSaved(cause) => Some(&**cause),
            Self::Damaged(damage) => Some(damage),
            _ => None,
        }
    }
}

impl Error {
    pub(crate) fn damaged(file: &str, detail: impl Into<String>) -> Self {
        Self::Damaged(Damage { file: file.to_owned(), detail: detail.into() })
    }

    /// Whether every later call through the handle would fail too, so that a loop should stop.
    pub(crate) fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::Damaged(_)
                | Self::Forked
                | Self::Moved(_)
                | Self::ReadOnly(_)
                | Self::NewerFormat { .. }
        )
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
