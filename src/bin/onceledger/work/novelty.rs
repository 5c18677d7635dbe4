//! Saying when a ledger or a scope is new.
//!
//! A relative path given from another directory, or a forgotten `--scope`, would otherwise run
//! finished work again in silence.

use onceledger::{Error, Ledger, Scope, Stats};

use crate::args::{Global, scope_at};
use crate::exit::Result;
use crate::output::{self, text};

/// Finding a nested scope can take a search of every key. A batch can afford that, but a command
/// about one key searches only a ledger of up to this many, and of up to this size.
const QUICK_SEARCH: u64 = 20_000;
const QUICK_SEARCH_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening<'a> {
    OneKey(&'a str),
    Batch,
    /// A batch that makes no ledger. An empty one stands in for one that is missing.
    DryRun,
}

pub fn open_scope(global: &Global, path: &[String], opening: Opening<'_>) -> Result<Scope> {
    let location = global.location()?;
    let is_dry_run = opening == Opening::DryRun;
    let (ledger, is_new_ledger) =
        match location.open_existing(global.builder().janitor(!is_dry_run)) {
            Err(Error::NotFound(_)) if is_dry_run => (Ledger::temporary()?, true),
            Err(Error::NotFound(_)) => (location.open_or_create(global.builder())?, true),
            opened => (opened?, false),
        };
    let scope = scope_at(&ledger, path);
    let starting = if is_dry_run { "this would start" } else { "starting" };
    if is_new_ledger {
        output::note(format_args!("{starting} a new ledger in {location}"));
    }
    let only_key = if let Opening::OneKey(key) = opening { Some(key) } else { None };
    // For a batch, this reports a bad scope once, and not for every row.
    let is_key_known = scope.get(only_key.unwrap_or("-"))?.is_some();
    if !is_new_ledger && !is_key_known && is_new(&scope, path, only_key.is_none())? {
        let name = text::scope(path);
        output::note(format_args!("{starting} a new scope \"{name}\" in {location}"));
    }
    Ok(scope)
}

/// Whether reading every key would keep nobody waiting.
pub fn is_quick_to_search(stats: &Stats) -> bool {
    stats.scopes.values().map(|of| of.completed + of.refused).sum::<u64>() <= QUICK_SEARCH
        && stats.disk_bytes <= QUICK_SEARCH_BYTES
}

/// Whether it has no keys of its own. Those of the scopes inside it protect nothing here.
fn is_new(scope: &Scope, path: &[String], is_batch: bool) -> Result<bool> {
    let stats = scope.ledger().stats()?;
    if !stats.scopes.contains_key(&path[0]) {
        return Ok(true);
    }
    if !is_batch && !is_quick_to_search(&stats) {
        return Ok(false);
    }
    for entry in scope.list() {
        if entry?.scope() == path {
            return Ok(false);
        }
    }
    Ok(true)
}
