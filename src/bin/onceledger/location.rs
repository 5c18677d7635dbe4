//! Where a ledger is: in a directory, or at a URL. A URL can hold a password, so none is printed.

use std::fmt;
use std::path::Path;

use onceledger::{Builder, Ledger};

use crate::exit::{Exit, Result};

#[derive(Clone, Copy)]
pub enum Location<'a> {
    Directory(&'a Path),
    #[cfg(feature = "postgres")]
    Url(&'a str),
}

/// It is generous, so that a mistyped URL never becomes the name of a directory.
fn is_url(text: &str) -> bool {
    ["://", "postgres:", "postgresql:", "password="].iter().any(|mark| text.contains(mark))
}

impl<'a> Location<'a> {
    #[cfg_attr(feature = "postgres", expect(clippy::unnecessary_wraps))]
    pub fn of(argument: &'a Path) -> Result<Self> {
        match argument.to_str().filter(|text| is_url(text)) {
            None => Ok(Self::Directory(argument)),
            #[cfg(feature = "postgres")]
            Some(url) => Ok(Self::Url(url)),
            #[cfg(not(feature = "postgres"))]
            Some(_) => Err(Exit::USAGE
                .because("a URL needs a onceledger that was built with --features cli,postgres")),
        }
    }

    #[cfg_attr(not(feature = "postgres"), expect(clippy::unnecessary_wraps))]
    pub fn directory(self) -> Result<&'a Path> {
        match self {
            Self::Directory(path) => Ok(path),
            #[cfg(feature = "postgres")]
            Self::Url(_) => Err(Exit::USAGE.because("this command takes a directory, not a URL")),
        }
    }

    pub fn open_existing(self, builder: Builder) -> onceledger::Result<Ledger> {
        match self {
            Self::Directory(path) => builder.open_existing(path),
            #[cfg(feature = "postgres")]
            Self::Url(url) => builder.connect_existing(url),
        }
    }

    pub fn open_or_create(self, builder: Builder) -> onceledger::Result<Ledger> {
        match self {
            Self::Directory(path) => builder.open(path),
            #[cfg(feature = "postgres")]
            Self::Url(url) => builder.connect(url),
        }
    }

    /// Makes a copy of `ledger` here, and gives its number of keys.
    pub fn copy_from(self, ledger: &Ledger) -> onceledger::Result<u64> {
        match self {
            Self::Directory(path) => ledger.backup(path),
            #[cfg(feature = "postgres")]
            Self::Url(url) => ledger.copy_to_postgres(url),
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // The whole path shows when a relative one was given from the wrong directory.
            Self::Directory(path) => {
                std::path::absolute(path).as_deref().unwrap_or(path).display().fmt(f)
            }
            #[cfg(feature = "postgres")]
            Self::Url(_) => f.write_str("the database"),
        }
    }
}

/// The parser's complaint without the URLs that it quotes; `None` if it quotes none.
pub fn without_urls(complaint: &str) -> Option<String> {
    let arguments: Vec<_> =
        std::env::args_os().filter_map(|word| word.into_string().ok()).collect();
    // It quotes an argument whole, or from one side of its first equals sign.
    let parts =
        arguments.iter().flat_map(|word| [word.as_str()].into_iter().chain(word.splitn(2, '=')));
    let quoted = parts.filter(|part| is_url(part) && complaint.contains(part));
    quoted.fold(None, |hidden: Option<String>, url| {
        Some(hidden.as_deref().unwrap_or(complaint).replace(url, "<URL>"))
    })
}
