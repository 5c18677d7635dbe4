mod search;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Args;
use onceledger::Entry;
use serde::Serialize;

use self::search::KeyInScope;
use crate::args::{Global, KeySpelling, ScopeArg};
use crate::exit::{Exit, Result};
use crate::output::table::Table;
use crate::output::view::{Change, Details, KeyView, spaced, state_name};
use crate::output::{Out, json, text};
use crate::time::format_age;

const HELP: &str = "\
It shows the key in every scope that has it, or with --scope, in that one and those inside it.

Examples:
  onceledger show --ledger payments.ledger order-7
  onceledger show --ledger payments.ledger --scope api --caller user-1 order-7 --json
  onceledger show --ledger payments.ledger --downstream 1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed";

/// Show a key's state, result and history
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Show {
    /// The key
    #[arg(allow_negative_numbers = true, required_unless_present = "downstream")]
    key: Option<OsString>,
    /// Find the key that an outside system knows by this downstream key
    #[arg(long, value_name = "KEY", conflicts_with = "key")]
    downstream: Option<String>,
    #[command(flatten)]
    scope: ScopeArg,
    #[command(flatten)]
    spelling: KeySpelling,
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
        let key = self.key.as_ref().map_or_default(|key| self.spelling.read(key));
        let (found, wanted) = match &self.downstream {
            Some(downstream) => (
                search::by_downstream_key(&ledger, &self.scope, downstream)?,
                format!("downstream key \"{downstream}\""),
            ),
            None => (
                search::by_key(&ledger, &self.scope, &key)?,
                format!("key \"{}\"", text::key(&key)),
            ),
        };
        let is_present = found.iter().any(|in_scope| in_scope.entry.is_some());
        let mut out = Out::new();
        for (index, in_scope) in found.into_iter().enumerate() {
            if index > 0 && !global.json {
                writeln!(out)?;
            }
            in_scope.print(&mut out, global.json)?;
        }
        out.flush()?;
        let within = match self.scope.named() {
            _ if is_present => return Ok(Exit::OK),
            Some(path) => format!("scope \"{}\" or those inside it", text::scope(&path)),
            None => "any scope".to_owned(),
        };
        Err(Exit::NO_KEY.because(format_args!("there is no {wanted} in {within}")))
    }
}

impl KeyInScope {
    fn print(self, out: &mut Out, as_json: bool) -> io::Result<()> {
        let Self { path, key, entry, audited: mut history } = self;
        let Some(entry) = entry else {
            if as_json {
                let key = KeyView::of(&key);
                return out.json(&Absent { scope: &path, key, state: state_name(None), history });
            }
            writeln!(out, "The {} is absent.", text::key_in_scope(&path, &key))?;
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
    let cause = entry.cause.map_or_default(|cause| format!(": {cause}"));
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
