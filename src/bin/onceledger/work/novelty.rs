//! Saying when a ledger or a scope is new.
//!
//! A relative path given from another directory, or a forgotten `--scope`, would otherwise run
//! finished work again in silence.

use onceledger::{Error, Scope};

use crate::args::{Global, scope_at};
use crate::exit::Result;
use crate::output::{self, text};

/// Finding a nested scope can take a search of every key. A batch can afford that, but a single
/// `run` searches only a ledger of up to this many.
const QUICK_SEARCH: u64 = 20_000;

pub fn open_scope(global: &Global, path: &[String], only_key: Option<&str>) -> Result<Scope> {
    let location = global.location()?;
    let (ledger, is_new_ledger) = match location.open_existing(global.builder()) {
        Err(Error::NotFound(_)) => (location.open_or_create(global.builder())?, true),
        opened => (opened?, false),
    };
    let scope = scope_at(&ledger, path);
    if is_new_ledger {
        output::note(format_args!("starting a new ledger in {location}"));
    }
    // For a batch, this reports a bad scope once, and not for every row.
    let is_key_known = scope.get(only_key.unwrap_or("-"))?.is_some();
    if !is_new_ledger && !is_key_known && is_new(&scope, path, only_key.is_none())? {
        output::note(format_args!("starting a new scope \"{}\" in {location}", text::scope(path)));
    }
    Ok(scope)
}

/// Whether it has no keys of its own. Those of the scopes inside it protect nothing here.
fn is_new(scope: &Scope, path: &[String], is_batch: bool) -> Result<bool> {
    let scopes = scope.ledger().stats()?.scopes;
    if !scopes.contains_key(&path[0]) {
        return Ok(true);
    }
    let settled: u64 = scopes.values().map(|of| of.completed + of.refused).sum();
    if settled > QUICK_SEARCH && !is_batch {
        return Ok(false);
    }
    for entry in scope.list() {
        if entry?.scope() == path {
            return Ok(false);
        }
    }
    Ok(true)
}
