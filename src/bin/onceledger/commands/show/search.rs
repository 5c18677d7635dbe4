//! Finding a key without being told its scope.

use std::collections::BTreeSet;

use onceledger::{Entry, Ledger, State};

use crate::args::{ScopeArg, downstream_id, scope_at};
use crate::audit::{self, Record};
use crate::bulk::wait_for;
use crate::exit::Result;
use crate::output::view::{Change, KeyView};
use crate::progress;
use crate::work::is_quick_to_search;

/// All that one scope knows of a key.
pub struct KeyInScope {
    pub path: Vec<String>,
    pub key: Vec<u8>,
    pub entry: Option<Entry>,
    /// Histories that an operator deleted, and expiries of the whole scope.
    pub audited: Vec<Change>,
}

impl KeyInScope {
    /// `None` if it knows nothing. Unless the user named it, an expiry of it all says nothing.
    fn read(
        ledger: &Ledger,
        path: Vec<String>,
        key: &[u8],
        is_named: bool,
    ) -> Result<Option<Self>> {
        let entry = scope_at(ledger, &path).get(key)?;
        let mut audited = wait_for(audit::deleted_histories(ledger, &path, key))?;
        if entry.is_some() || !audited.is_empty() || is_named {
            audited.extend(wait_for(audit::scope_expiries(ledger, &path))?);
            audited.sort_by(|a, b| a.at.cmp(&b.at));
        }
        let is_known = entry.is_some() || !audited.is_empty();
        Ok(is_known.then(|| Self { path, key: key.to_vec(), entry, audited }))
    }
}

/// Only reading every key finds nested scopes, so a large ledger is spared that if it can be.
pub fn by_key(ledger: &Ledger, scope: &ScopeArg, key: &[u8]) -> Result<Vec<KeyInScope>> {
    let (stats, named) = (ledger.stats()?, scope.named());
    let read = |paths: &BTreeSet<Vec<String>>| -> Result<Vec<_>> {
        let one = |path: &Vec<_>| {
            KeyInScope::read(ledger, path.clone(), key, named.as_ref() == Some(path))
        };
        paths.iter().filter_map(|path| one(path).transpose()).collect()
    };
    let mut paths: BTreeSet<_> = match &named {
        Some(path) => [path.clone()].into(),
        None => stats.scopes.keys().map(|name| vec![name.clone()]).collect(),
    };
    if !is_quick_to_search(&stats) {
        let found = read(&paths)?;
        if found.iter().any(|in_scope| in_scope.entry.is_some()) {
            return Ok(found);
        }
    }
    for sighting in sightings(ledger, scope) {
        let sighting = sighting?;
        paths.extend((sighting.key() == key).then(|| sighting.path()));
    }
    read(&paths)
}

pub fn by_downstream_key(ledger: &Ledger, scope: &ScopeArg, text: &str) -> Result<Vec<KeyInScope>> {
    let wanted = downstream_id(text.trim());
    // Doubts are asked about most, and are read without reading the rest.
    let doubts = scope.list(ledger).in_states([State::InDoubt]);
    let doubts = doubts.map(|entry| Ok(Sighting::Stored(Box::new(entry?))));
    let is_it = |sighting: &Sighting| {
        sighting.downstream_key().is_some_and(|key| downstream_id(&key) == wanted)
    };
    let found =
        doubts.chain(sightings(ledger, scope)).find(|seen| seen.as_ref().map_or(true, is_it));
    let Some(found) = found.transpose()? else { return Ok(Vec::new()) };
    Ok(Vec::from_iter(KeyInScope::read(ledger, found.path(), &found.key(), false)?))
}

enum Sighting {
    Stored(Box<Entry>),
    /// An operator deleted it, but the outside system still has what it did.
    Deleted(Record),
}

impl Sighting {
    fn path(&self) -> Vec<String> {
        match self {
            Self::Stored(entry) => entry.scope(),
            Self::Deleted(record) => record.scope.clone(),
        }
    }

    fn key(&self) -> Vec<u8> {
        match self {
            Self::Stored(entry) => entry.key().to_vec(),
            Self::Deleted(record) => record.key.as_ref().map_or_default(KeyView::bytes),
        }
    }

    fn downstream_key(&self) -> Option<String> {
        match self {
            Self::Stored(entry) => Some(entry.downstream_key()),
            Self::Deleted(record) => record.downstream_key.clone(),
        }
    }
}

/// Every key that is or was in the scope, or in the whole ledger if none was named.
fn sightings(ledger: &Ledger, scope: &ScopeArg) -> impl Iterator<Item = Result<Sighting>> + use<> {
    let within = scope.named().unwrap_or_default();
    let records = (!within.is_empty()).then(|| ledger.scope(audit::SCOPE).list());
    let entries = scope.list(ledger).chain(records.into_iter().flatten());
    progress::count("Searching", None).wrap_iter(entries).filter_map(move |entry| {
        let seen = entry.map(|entry| match Record::of(&entry) {
            Some(record) => record.scope.starts_with(&within).then_some(Sighting::Deleted(record)),
            None => Some(Sighting::Stored(Box::new(entry))),
        });
        seen.map_err(Into::into).transpose()
    })
}
