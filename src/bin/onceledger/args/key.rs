//! Naming a scope and a key.

use std::ffi::OsString;

use bstr::ByteVec;
use clap::Args;
use onceledger::{Ledger, List, Scope};

use crate::exit::{CliError, Exit};
use crate::output::text;

const DEFAULT_SCOPE: &str = "default";

#[derive(Args)]
pub struct ScopeNames {
    /// The scope; repeat it for one scope inside another
    #[arg(long = "scope", value_name = "NAME")]
    names: Vec<String>,
}

impl ScopeNames {
    /// The scope that was named, or else the default one.
    pub fn path(&self) -> Vec<String> {
        if self.names.is_empty() { vec![DEFAULT_SCOPE.to_owned()] } else { self.names.clone() }
    }
}

#[derive(Args)]
pub struct ScopeArg {
    #[command(flatten)]
    outer: ScopeNames,
    /// The HTTP caller, whose keys the layer keeps inside that scope
    #[arg(long, value_name = "ID", requires = "names")]
    caller: Option<String>,
}

impl ScopeArg {
    /// The scope that was named, or else the default one.
    pub fn path(&self) -> Vec<String> {
        let mut path = self.outer.path();
        path.extend(self.caller.as_deref().map(onceledger::http::caller_scope_name));
        path
    }

    pub fn named(&self) -> Option<Vec<String>> {
        (!self.outer.names.is_empty()).then(|| self.path())
    }

    /// The keys of the scope that was named, or else of the whole ledger.
    pub fn list(&self, ledger: &Ledger) -> List {
        self.named().map_or_else(|| ledger.list(), |path| scope_at(ledger, &path).list())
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

pub fn no_such_key(path: &[String], key: &[u8]) -> CliError {
    Exit::NO_KEY.because(format_args!(
        "there is no {}; `onceledger list --key KEY` looks in every scope",
        text::key_in_scope(path, key)
    ))
}
