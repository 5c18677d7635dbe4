use std::collections::BTreeSet;
use std::io::{self, Write};

use clap::Args;
use onceledger::{Entry, Ledger};
use serde::Serialize;

use crate::args::{Global, KeyArg, no_such_key, scope_at};
use crate::audit;
use crate::exit::{Exit, Result};
use crate::output::table::Table;
use crate::output::view::{Change, Details, KeyView, spaced, state_name};
use crate::output::{Out, json, text};
use crate::time::format_age;

const HELP: &str = "\
Without --scope, it shows the key in every top-level scope that has it.

Examples:
  onceledger show --ledger payments.ledger order-7
  onceledger show --ledger payments.ledger --scope charges --scope tenant-42 order-7 --json";

/// Show a key's state, result and history
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Show {
    #[command(flatten)]
    target: KeyArg,
}

/// All that one scope knows of the key.
struct KeyInScope {
    path: Vec<String>,
    entry: Option<Entry>,
    /// Histories that an operator deleted, and expiries of the whole scope.
    audited: Vec<Change>,
}

#[derive(Serialize)]
struct Absent<'a> {
    scope: &'a [String],
    #[serde(flatten)]
    key: KeyView,
    state: String,
    history: Vec<Change>,
}

impl Show {
    pub fn execute(&self, global: &Global) -> Result {
        let ledger = global.open()?;
        let key = self.target.key();
        let mut found = Vec::new();
        for path in self.paths(&ledger)? {
            let entry = scope_at(&ledger, &path).get(&key)?;
            let mut audited = audit::deleted_histories(&ledger, &path, &key)?;
            if entry.is_some() || !audited.is_empty() || !self.target.scope.names.is_empty() {
                audited.extend(audit::scope_expiries(&ledger, &path)?);
                audited.sort_by(|a, b| a.at.cmp(&b.at));
            }
            if entry.is_some() || !audited.is_empty() {
                found.push(KeyInScope { path, entry, audited });
            }
        }
        let is_present = found.iter().any(|in_scope| in_scope.entry.is_some());
        let mut out = Out::new();
        for (index, in_scope) in found.into_iter().enumerate() {
            if index > 0 && !global.json {
                writeln!(out)?;
            }
            in_scope.print(&mut out, &key, global.json)?;
        }
        out.flush()?;
        match &self.target.scope.names[..] {
            _ if is_present => Ok(Exit::OK),
            [] => Err(Exit::NO_KEY.because(format_args!(
                "no top-level scope has the key \"{}\"; \
                 `onceledger list --key KEY` looks in nested scopes too",
                text::key(&key)
            ))),
            path => Err(no_such_key(path, &key)),
        }
    }

    /// Where to look. Each look at a large ledger loads a part of its index, so none is wasted.
    fn paths(&self, ledger: &Ledger) -> Result<BTreeSet<Vec<String>>> {
        let named = self.target.scope.path();
        if !self.target.scope.names.is_empty() {
            return Ok(BTreeSet::from([named]));
        }
        let mut scopes = ledger.stats()?.scopes;
        // The default scope may have no keys left, and still a story to tell.
        let emptied = scopes.remove(audit::SCOPE).map(|_| named);
        Ok(scopes.into_keys().map(|name| vec![name]).chain(emptied).collect())
    }
}

impl KeyInScope {
    fn print(self, out: &mut Out, key: &[u8], as_json: bool) -> io::Result<()> {
        let Self { path, entry, audited: mut history } = self;
        let Some(entry) = entry else {
            if as_json {
                let key = KeyView::of(key);
                return out.json(&Absent { scope: &path, key, state: state_name(None), history });
            }
            writeln!(out, "The {} is absent.", text::key_in_scope(&path, key))?;
            return print_history(out, &history);
        };
        let mut details = Details::of(&entry);
        history.append(&mut details.history);
        history.sort_by(|a, b| a.at.cmp(&b.at));
        details.history = history;
        if as_json {
            return out.json(&details);
        }
        print_fields(out, &entry, &details)?;
        print_history(out, &details.history)
    }
}

fn print_fields(out: &mut Out, entry: &Entry, details: &Details) -> io::Result<()> {
    let summary = &details.summary;
    let cause = entry.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    let never = if entry.state.is_settled() { "never" } else { "not while unsettled" };
    let mut table = Table::plain(out);
    table.row(["key", &text::key(entry.key())])?;
    table.row(["scope", &text::scope(&summary.scope)])?;
    table.row(["state", &format!("{}{cause}", entry.state)])?;
    table.row(["since", &format!("{} ({} ago)", summary.since, format_age(entry.age))])?;
    table.row(["created", &summary.created_at])?;
    table.row(["expires", summary.expires_at.as_deref().unwrap_or(never)])?;
    if let Some(deadline) = &details.deadline {
        table.row(["deadline", deadline])?;
    }
    table.row(["attempts", &format!("{} (fencing token {})", entry.attempt, entry.token)])?;
    table.row(["downstream key", &summary.downstream_key])?;
    table.row(["fingerprint", &details.fingerprint])?;
    if let Some(request) = &details.request {
        table.row(["request", &json::to_string(request)?])?;
    }
    for step in &details.steps {
        table.row(["step", &format!("{}: {}", step.name, json::to_string(&step.result)?)])?;
    }
    if let Some(failure) = &details.failure {
        table.row(["failure", &json::to_string(failure)?])?;
    }
    match &details.result {
        Some(result) => table.row(["result", &json::to_string(result)?])?,
        None if entry.state.is_settled() => table.row(["result", "unavailable"])?,
        None => {}
    }
    table.finish()
}

fn print_history(out: &mut Out, history: &[Change]) -> io::Result<()> {
    writeln!(out)?;
    let mut table = Table::new(out, ["WHEN", "WHO", "FROM", "TO", "WHY"])?;
    for change in history {
        let Change { at, actor, pid, from, to, why, note, .. } = change;
        let why = if note.is_empty() { why.clone() } else { format!("{why}: {note}") };
        table.row([at.clone(), format!("{actor}[{pid}]"), spaced(from), spaced(to), why])?;
    }
    table.finish()
}
