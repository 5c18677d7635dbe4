//! What went wrong with a statement, and whether it is worth another try.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use crate::error::Error;

pub(crate) enum Fault {
    /// Another transaction was in the way. This one was rolled back.
    Conflict,
    /// The server's clock was stepped, so its answer was not used. Nothing was committed.
    ClockStepped,
    /// The session does not keep prepared statements, as behind some poolers. Nothing ran.
    Unprepared,
    /// The connection is of no more use, and a new one may be. A commit may have happened.
    Lost(Error),
    /// The transaction was rolled back, and another would be too.
    Refused(Error),
    /// As `Refused`, but a commit may have happened.
    Failed(Error),
}

impl Fault {
    pub(crate) fn lost(why: &str) -> Self {
        Self::Lost(described(ErrorKind::Other, why, None))
    }

    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Conflict | Self::ClockStepped | Self::Unprepared | Self::Lost(_))
    }

    pub(crate) fn is_rollback(&self) -> bool {
        matches!(self, Self::Conflict | Self::ClockStepped | Self::Unprepared | Self::Refused(_))
    }
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("PostgreSQL: {what}")]
struct Described {
    what: String,
    source: Option<Cause>,
}

fn described(kind: ErrorKind, what: impl Into<String>, source: Option<Cause>) -> Error {
    Error::Io(Arc::new(io::Error::new(kind, Described { what: what.into(), source })))
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Conflict => Self::Busy,
            Fault::ClockStepped => Fault::lost("the server's clock keeps jumping").into(),
            Fault::Unprepared => Fault::lost("a prepared statement went missing").into(),
            Fault::Lost(error) | Fault::Refused(error) | Fault::Failed(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Lost(described(error.kind(), error.to_string(), Some(error.into())))
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reported) = error.as_db_error() else {
            let Some(cause) = error.source() else {
                return Self::Lost(described(
                    ErrorKind::ConnectionAborted,
                    error.to_string(),
                    None,
                ));
            };
            let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
            let what = format!("{error}: {cause}");
            let error = described(kind.unwrap_or(ErrorKind::Other), what, error.into_source());
            return match kind {
                // This is how rustls turns down a certificate.
                Some(ErrorKind::InvalidData) | None => Self::Failed(error),
                Some(_) => Self::Lost(error),
            };
        };

        // The server's own error is not kept as the cause, since its detail can quote a row.
        let (code, message) = (reported.code().code(), reported.message());
        let error = |kind| described(kind, format!("{message} (SQLSTATE {code})"), None);
        match (code, code.get(..2).unwrap_or_default()) {
            ("40001" | "40P01", _) => Self::Conflict,
            ("26000" | "42P05", _) => Self::Unprepared,
            ("55P03", _) => Self::Refused(Error::Busy),
            ("53100", _) => Self::Failed(Error::Full),
            ("3F000" | "42P01" | "42703" | "42883" | "XX001" | "XX002", _) => {
                Self::Refused(Error::damaged("schema", message))
            }
            ("42501", _) | (_, "28") => Self::Refused(error(ErrorKind::PermissionDenied)),
            // Demoted, timed out while idle, out of connections, cut off, or shutting down.
            ("25006" | "25P03" | "53300", _) | (_, "08" | "57") => {
                Self::Lost(error(ErrorKind::ConnectionAborted))
            }
            _ => Self::Failed(error(ErrorKind::Other)),
        }
    }
}
