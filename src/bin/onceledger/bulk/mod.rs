//! Changing one key or many, as `resolve`, `expire`, `keep` and `reconcile --apply` do.
//!
//! Keys are chosen, then the user is asked once, and then each key is changed unless it has moved
//! on meanwhile. The calls for a chunk of keys are all made at once, so that they share syncs.

mod targets;

use std::cell::Cell;
use std::io::Write;

pub use futures_lite::future::block_on as wait_for;
use futures_util::future::join_all;
use indicatif::ProgressBar;
use onceledger::{Cause, Doubt, Entry, Ledger, Scope, State};
use serde::Serialize;

pub use self::targets::Targets;
use crate::args::{Global, scope_at};
use crate::exit::{CliError, Exit, Result};
use crate::output::table::Table;
use crate::output::view::{KeyView, state_name};
use crate::output::{self, Out, text};
use crate::supervisor::CaughtSignals;
use crate::{os, progress};

const CHUNK: usize = 1024;

/// Waits for all of the calls, and gives their answers in order.
pub fn together<F: Future>(calls: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    wait_for(join_all(calls))
}

/// A key as it was when it was chosen.
pub struct Chosen {
    pub path: Vec<String>,
    pub key: Vec<u8>,
    pub state: State,
    pub cause: Option<Cause>,
    token: u64,
}

#[derive(Serialize)]
pub struct KeyState<'a> {
    scope: &'a [String],
    #[serde(flatten)]
    key: KeyView,
    state: String,
}

impl Chosen {
    pub fn of(entry: &Entry) -> Self {
        let (state, cause, token) = (entry.state, entry.cause, entry.token);
        Self { path: entry.scope(), key: entry.key().to_vec(), state, cause, token }
    }

    pub fn name(&self) -> String {
        text::key_in_scope(&self.path, &self.key)
    }

    pub fn scope(&self, ledger: &Ledger) -> Scope {
        scope_at(ledger, &self.path)
    }

    pub fn view(&self, state: Option<State>) -> KeyState<'_> {
        KeyState { scope: &self.path, key: KeyView::of(&self.key), state: state_name(state) }
    }

    /// The key, unless it has changed. The user's answer can take minutes, and was about the key
    /// as it was then.
    pub async fn unchanged(&self, scope: &Scope) -> Result<Entry> {
        let entry = scope.get_async(&self.key).await?;
        entry
            .filter(|now| (now.state, now.token) == (self.state, self.token))
            .ok_or_else(|| self.changed())
    }

    /// Takes up the very doubt that was chosen, and not that of a later attempt.
    pub async fn take_doubt(&self, scope: &Scope) -> Result<Doubt> {
        let Some(doubt) = scope.take_doubt_async(&self.key).await? else {
            self.unchanged(scope).await?;
            let message = format!("someone else is resolving {}; try again", self.name());
            return Err(Exit::IN_PROGRESS.because(message));
        };
        if doubt.token() == self.token { Ok(doubt) } else { Err(self.changed()) }
    }

    fn changed(&self) -> CliError {
        Exit::WRONG_STATE.because(format_args!("{} changed meanwhile", self.name()))
    }
}

/// One command's way through its keys.
#[derive(Default)]
pub struct Job {
    /// With one key, that key's fault is the command's.
    is_single: bool,
    changed: Cell<u64>,
    skipped: Cell<u64>,
}

impl Job {
    pub fn new(targets: &Targets) -> Self {
        Self { is_single: targets.is_single(), ..Self::default() }
    }

    pub fn changed(&self) -> u64 {
        self.changed.get()
    }

    /// Reports a fault that concerns one key alone, so that the others can go on.
    pub fn tolerate<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        const OF_ONE_KEY: [Exit; 3] = [Exit::NO_KEY, Exit::WRONG_STATE, Exit::IN_PROGRESS];
        match outcome {
            Err(error) if !self.is_single && OF_ONE_KEY.contains(&error.exit) => {
                output::note(format_args!("skipped: {}", error.message));
                self.skipped.update(|skipped| skipped + 1);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Makes the `change`, which gives whether there was anything to do, to each of the `items`.
    pub fn apply<T>(
        &self,
        doing: &'static str,
        mut items: impl Iterator<Item = Result<T>>,
        change: impl AsyncFn(T) -> Result<bool>,
    ) -> Result<()> {
        // A chunk is seen through, so that Ctrl-C leaves no record in the audit trail in doubt. A
        // search that is still going on has a bar of its own, and must be quick to stop.
        let (bar, signals) = match items.size_hint() {
            (total @ 1.., _) => (progress::count(doing, Some(total as u64)), os::STOP_SIGNALS),
            _ => (ProgressBar::hidden(), &[][..]),
        };
        let caught = CaughtSignals::catch(signals)?;
        let mut work = || loop {
            let chunk = items.by_ref().take(CHUNK).collect::<Result<Vec<_>>>()?;
            if chunk.is_empty() {
                return Ok(());
            }
            if caught.signal().is_some() {
                return Err(Exit::RELEASED.because("interrupted; run it again for the rest"));
            }
            bar.inc(chunk.len() as u64);
            let outcomes = together(chunk.into_iter().map(|item| change(item)));
            let changed = outcomes.iter().filter(|outcome| matches!(outcome, Ok(true))).count();
            self.changed.update(|so_far| so_far + changed as u64);
            outcomes.into_iter().try_for_each(|outcome| self.tolerate(outcome).map(drop))?;
        };
        work().map_err(|error: CliError| match self.changed() {
            0 => error,
            keys => error.about(format_args!("stopped after {}", text::count(keys, "key"))),
        })
    }

    /// Lists the keys that a dry run would change.
    pub fn preview(
        &self,
        global: &Global,
        keys: impl Iterator<Item = Result<Chosen>>,
    ) -> Result<()> {
        let mut out = Out::new();
        let mut table = Table::plain(&mut out);
        for chosen in keys {
            let chosen = chosen?;
            if global.json {
                table.out().json(&chosen.view(Some(chosen.state)))?;
            } else {
                if self.changed() == 0 {
                    table.row(["STATE", "SCOPE", "KEY"])?;
                }
                let Chosen { state, path, key, .. } = &chosen;
                table.row([state.to_string(), text::scope(path), text::key(key)])?;
            }
            self.changed.update(|changed| changed + 1);
        }
        table.finish()?;
        Ok(out.flush()?)
    }

    /// Prints the counts. `done` is the change's past participle, such as "expired".
    pub fn finish(&self, global: &Global, done: &str, is_dry_run: bool) -> Result {
        let (changed, skipped) = (self.changed(), self.skipped.get());
        let keys = text::count(changed, "key");
        let skips = if skipped > 0 { format!(", and skipped {skipped}") } else { String::new() };
        let sentence = if is_dry_run {
            format!("Nothing changed. This would have {done} {keys}{skips}.")
        } else {
            format!("{}{} {keys}{skips}.", done[..1].to_uppercase(), &done[1..])
        };
        let mut totals = serde_json::json!({ done: changed, "skipped": skipped });
        if is_dry_run {
            totals["dry_run"] = true.into();
        }
        output::report(global.json, &totals, sentence)?;
        Ok(if skipped > 0 { Exit::FAILED } else { Exit::OK })
    }
}
