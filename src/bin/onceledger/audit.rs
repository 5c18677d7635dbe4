//! Changes that let work run again: asking first, and keeping a record.
//!
//! Such a change deletes the key along with its history, so its record goes under a key of its
//! own, in a scope of the same ledger that is kept forever.

use std::io::{self, IsTerminal};
use std::time::SystemTime;

use clap::Args;
use onceledger::{Claim, Entry, FOREVER, Fingerprint, Ledger, Payload, Request, Scope, State};
use serde::{Deserialize, Serialize};

use crate::exit::{Exit, Result};
use crate::output::view::{Change, KeyView, state_name};
use crate::output::{self, text};
use crate::time::format_time;

pub const SCOPE: &str = "onceledger.audit";
pub const MAX_REASON: usize = 1024;

#[derive(Args)]
pub struct Reason {
    /// Why, for the record
    #[arg(long, value_name = "TEXT", value_parser = parse_reason)]
    #[arg(required_unless_present = "dry_run")]
    reason: Option<String>,
}

impl Reason {
    pub fn text(&self) -> &str {
        self.reason.as_deref().unwrap_or_default()
    }
}

#[derive(Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub fn parse_reason(reason: &str) -> std::result::Result<String, String> {
    if reason.trim().is_empty() || reason.len() > MAX_REASON {
        return Err(format!("a reason has 1 to {MAX_REASON} bytes, and is not blank"));
    }
    Ok(reason.to_owned())
}

impl Consent {
    pub fn ask(&self, consequence: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            let message = format!("{consequence} Nothing changed; add --yes to go ahead.");
            return Err(Exit::NOT_CONFIRMED.because(message));
        }
        output::to_stderr(format!("{} Go ahead? [y/N] ", text::printable(consequence)).as_bytes());
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Exit::NOT_CONFIRMED.because("nothing changed")),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub scope: Vec<String>,
    /// `None` for a whole scope.
    pub key: Option<KeyView>,
    /// What the outside system knew the key as. It leads from an old charge back to the key.
    #[serde(default)]
    pub downstream_key: Option<String>,
    /// The history that was deleted, and then the change that deleted it.
    history: Vec<Change>,
}

impl Record {
    /// `None` unless the entry is one of these records.
    pub fn of(entry: &Entry) -> Option<Self> {
        let payload = entry.result().or(entry.request())?;
        if entry.scope() == [SCOPE] { payload.decode().ok() } else { None }
    }
}

/// A key that is about to be deleted, or with no entry, the settled keys of a whole scope.
pub struct Deletion<'a> {
    pub scope: &'a Scope,
    pub entry: Option<&'a Entry>,
    pub what: &'static str,
    pub actor: &'a str,
    pub reason: &'a str,
}

impl Deletion<'_> {
    /// Makes the change. The record is durable first, so that no crash leaves a change unrecorded.
    pub async fn carry_out<T>(
        &self,
        change: impl AsyncFnOnce() -> onceledger::Result<T>,
    ) -> Result<T> {
        let record = self.record();
        let request = Request::new(Fingerprint::NONE, Payload::encode(&record)?);
        let records = self.scope.ledger().scope(SCOPE).retention(FOREVER).note(self.reason);
        let mut keys = RecordKeys::of(&record.scope, self.entry.map(Entry::key))?;
        let attempt = loop {
            let key = keys.next_key();
            if records.get_async(&key).await?.is_none()
                && let Claim::Granted(attempt) = records.claim_async(&key, request.clone()).await?
            {
                break attempt;
            }
        };
        match change().await {
            Ok(value) => Ok(attempt.complete_async(&record).await.map(|()| value)?),
            Err(error @ (onceledger::Error::Unsettled | onceledger::Error::Superseded)) => {
                // Refusing, unlike releasing, leaves no gap in the numbers.
                attempt.refuse_async(&error.to_string()).await?;
                Err(error.into())
            }
            // It may have been made, or made in part, so the record stays in doubt.
            Err(error) => Err(error.into()),
        }
    }

    fn record(&self) -> Record {
        let mut history = self.entry.map_or_default(Change::history_of);
        history.push(Change {
            at: format_time(SystemTime::now()),
            actor: self.actor.to_owned(),
            pid: std::process::id(),
            from: history.last().map_or_else(|| "settled".to_owned(), |last| last.to.clone()),
            to: "absent".to_owned(),
            attempt: self.entry.map_or(0, |entry| entry.attempt),
            why: self.what.to_owned(),
            note: self.reason.to_owned(),
        });
        let key = self.entry.map(|entry| KeyView::of(entry.key()));
        let downstream_key = self.entry.map(|entry| entry.downstream_key());
        Record { scope: self.scope.path(), key, downstream_key, history }
    }
}

/// The keys of the records about one key or scope: its digest, and a number from 1.
struct RecordKeys(Fingerprint, u64);

impl RecordKeys {
    fn of(path: &[String], key: Option<&[u8]>) -> Result<Self> {
        Ok(Self(Fingerprint::of(&(path, key))?, 0))
    }

    fn next_key(&mut self) -> String {
        self.1 += 1;
        format!("{}-{}", self.0, self.1)
    }

    async fn changes(mut self, ledger: &Ledger) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        while let Some(entry) = ledger.scope(SCOPE).get_async(self.next_key()).await? {
            changes.extend(Record::of(&entry).into_iter().flat_map(|record| record.history));
        }
        Ok(changes)
    }
}

/// The deleted histories of a key, oldest first.
pub async fn deleted_histories(
    ledger: &Ledger,
    path: &[String],
    key: &[u8],
) -> Result<Vec<Change>> {
    RecordKeys::of(path, Some(key))?.changes(ledger).await
}

/// The times that a scope, or one around it, was expired as a whole.
pub async fn scope_expiries(ledger: &Ledger, path: &[String]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for depth in 1..=path.len() {
        changes.extend(RecordKeys::of(&path[..depth], None)?.changes(ledger).await?);
    }
    Ok(changes)
}

/// Whether an operator may have made the ledger forget that the key's work was done.
pub async fn was_expired(ledger: &Ledger, path: &[String], key: &[u8]) -> Result<bool> {
    let completed = state_name(Some(State::Completed));
    Ok(deleted_histories(ledger, path, key).await?.iter().any(|change| change.to == completed)
        || !scope_expiries(ledger, path).await?.is_empty())
}
