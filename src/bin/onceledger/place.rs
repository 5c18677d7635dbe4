//! Where a ledger is: in a directory, or at a URL. A URL can hold a password, so none is printed.

use std::path::Path;

use onceledger::{Builder, Ledger};

use crate::exit::{Exit, Result};

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Directory(&'a Path),
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Url(&'a str),
}

/// It is generous, so that a mistyped URL never becomes the name of a directory.
fn is_url(text: &str) -> bool {
    ["://", "postgres:", "postgresql:", "password="].iter().any(|mark| text.contains(mark))
}

impl<'a> Place<'a> {
    pub fn of(argument: &'a Path) -> Self {
        argument.to_str().filter(|text| is_url(text)).map_or(Self::Directory(argument), Self::Url)
    }

    pub fn directory(self) -> Result<&'a Path> {
        match self {
            Self::Directory(path) => Ok(path),
            Self::Url(_) => Err(Exit::USAGE.because("this command takes a directory, not a URL")),
        }
    }

    pub fn open(self, builder: Builder, create: bool) -> Result<Ledger> {
        Ok(match self {
            Self::Directory(path) if create => builder.open(path),
            Self::Directory(path) => builder.open_existing(path),
            #[cfg(feature = "postgres")]
            Self::Url(url) if create => builder.connect(url),
            #[cfg(feature = "postgres")]
            Self::Url(url) => builder.connect_existing(url),
            #[cfg(not(feature = "postgres"))]
            Self::Url(_) => return Err(Exit::USAGE.because(NO_POSTGRES)),
        }?)
    }

    /// Makes a copy of `ledger` here, and gives its number of keys.
    pub fn receive(self, ledger: &Ledger) -> Result<u64> {
        Ok(match self {
            Self::Directory(path) => ledger.backup(path),
            #[cfg(feature = "postgres")]
            Self::Url(url) => ledger.copy_to_postgres(url),
            #[cfg(not(feature = "postgres"))]
            Self::Url(_) => return Err(Exit::USAGE.because(NO_POSTGRES)),
        }?)
    }
}

#[cfg(not(feature = "postgres"))]
const NO_POSTGRES: &str = "a URL needs a onceledger that was built with --features cli,postgres";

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
