//! Naming a scope and a key.

use std::ffi::OsString;

use bstr::ByteVec;
use clap::Args;
use onceledger::{Ledger, Scope};

use crate::exit::{CliError, Exit};
use crate::output::text;

const DEFAULT_SCOPE: &str = "default";

#[derive(Args)]
pub struct ScopeArg {
    /// The scope; repeat it for one scope inside another
    #[arg(long = "scope", value_name = "NAME")]
    pub names: Vec<String>,
}

impl ScopeArg {
    /// The scope that was named, or else the default one.
    pub fn path(&self) -> Vec<String> {
        if self.names.is_empty() { vec![DEFAULT_SCOPE.to_owned()] } else { self.names.clone() }
    }
}

pub fn scope_at(ledger: &Ledger, path: &[String]) -> Scope {
    let outermost = ledger.scope(path.first().map_or(DEFAULT_SCOPE, String::as_str));
    path.iter().skip(1).fold(outermost, |scope, name| scope.scope(name))
}

#[derive(Args)]
pub struct KeySpelling {
    /// Read the key as tables print it, with \xNN for any byte
    #[arg(long)]
    escaped: bool,
}

impl KeySpelling {
    pub fn read(&self, key: &OsString) -> Vec<u8> {
        if self.escaped {
            return Vec::unescape_bytes(key.to_string_lossy());
        }
        key.as_encoded_bytes().to_vec()
    }
}

#[derive(Args)]
pub struct KeyArg {
    /// The key
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    pub scope: ScopeArg,
    #[command(flatten)]
    spelling: KeySpelling,
}

impl KeyArg {
    pub fn key(&self) -> Vec<u8> {
        self.spelling.read(&self.key)
    }
}

pub fn no_such_key(path: &[String], key: &[u8]) -> CliError {
    Exit::NO_KEY.because(format_args!(
        "there is no {}; `onceledger list --key KEY` looks in every scope",
        text::key_in_scope(path, key)
    ))
}
