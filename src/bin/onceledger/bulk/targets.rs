//! Naming the keys to change: one key, those in a file, or those that `list` would give.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use onceledger::{Entry, Ledger, State};

use super::{CHUNK, Chosen, Job, together};
use crate::args::{Columns, Selection, no_such_key, scope_at};
use crate::exit::{Exit, Result};
use crate::input::{Input, Place};
use crate::progress;

const FILTERS: [&str; 4] = ["states", "since", "until", "key"];

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).multiple(true).args(FILTERS))]
pub struct Targets {
    /// The key; for many keys, give --input, --all or a filter instead
    #[arg(value_name = "KEY", allow_negative_numbers = true, group = "which")]
    #[arg(conflicts_with_all = FILTERS, conflicts_with_all = ["input", "all", "limit"])]
    one: Option<OsString>,
    /// The keys in this file; - for standard input
    #[arg(long, value_name = "FILE", group = "which")]
    input: Option<PathBuf>,
    /// Every key that it applies to, in the scope and in those inside it
    #[arg(long, group = "which", conflicts_with_all = ["input", "naming"])]
    all: bool,
    /// List the keys that would change, and change none
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten, next_help_heading = "Choosing keys, as for list")]
    pub selection: Selection,
    #[command(flatten, next_help_heading = "Reading --input")]
    columns: Columns,
}

type Entries<'a> = Box<dyn Iterator<Item = Result<Entry>> + 'a>;

impl Targets {
    pub fn is_single(&self) -> bool {
        self.one.is_some()
    }

    /// Whether it is every key of a scope, with no filter.
    pub fn is_whole_scope(&self) -> bool {
        self.all && !self.selection.has_filters()
    }

    /// For a change that is too grave to reach the whole ledger by an oversight.
    pub fn require_scope(&self) -> Result<()> {
        if self.one.is_none() && self.input.is_none() && self.selection.scope.named().is_none() {
            return Err(Exit::USAGE.because("name the scope whose keys to change, with --scope"));
        }
        Ok(())
    }

    /// The keys that were named, for which `applies` gives true. Its errors, and absent keys, are
    /// for `job` to report. A filter that names no states looks in the `usual` ones.
    pub fn choose<'a>(
        &'a self,
        job: &'a Job,
        ledger: &'a Ledger,
        usual: &'a [State],
        applies: impl Fn(&Entry) -> Result<bool> + 'a,
    ) -> Result<impl Iterator<Item = Result<Chosen>> + 'a> {
        let choose = move |entry: Result<Entry>| {
            let entry = entry?;
            Ok((self.selection.contains(&entry) && applies(&entry)?).then(|| Chosen::of(&entry)))
        };
        Ok(self
            .entries(ledger, usual)?
            .filter_map(move |entry| job.tolerate(choose(entry)).map(Option::flatten).transpose())
            .take(self.selection.limit()))
    }

    fn entries<'a>(&'a self, ledger: &'a Ledger, usual: &'a [State]) -> Result<Entries<'a>> {
        self.selection.check()?;
        let path = self.selection.scope.path();
        Ok(match (&self.input, &self.one) {
            (Some(file), _) if self.columns.is_by_downstream_key() => {
                Box::new(self.search(ledger, &path, self.read(file)?)?.into_iter())
            }
            (Some(file), _) => Box::new(look_up(ledger, path, self.read(file)?)),
            _ if !self.columns.naming().is_empty() => {
                return Err(Exit::USAGE.because("a column needs a file; name it with --input"));
            }
            (_, Some(key)) => {
                let key = self.selection.spelling.read(key);
                let entry = scope_at(ledger, &path).get(&key)?;
                Box::new([entry.ok_or_else(|| no_such_key(&path, &key))].into_iter())
            }
            _ => {
                // A dry run prints as it goes.
                let bar = if self.dry_run {
                    progress::count_beside_output("Searching")
                } else {
                    progress::count("Searching", None)
                };
                Box::new(self.selection.candidates(ledger, usual, bar))
            }
        })
    }

    /// All of the file's keys, once each. Nothing changes unless all of it can be read.
    fn read(&self, file: &Path) -> Result<Vec<(Place, String)>> {
        let (mut keys, mut seen, columns) = (Vec::new(), HashSet::new(), &self.columns);
        let bad = |why| Exit::USAGE.because(why);
        Input::open(file, columns.encoding)?.read_whole(&columns.required(), |place, row| {
            if columns.leaves_out(&row).map_err(bad)?.is_none() {
                let key = row.key(columns.naming()).map_err(bad)?;
                keys.extend(seen.insert(key.clone()).then_some((place, key)));
            }
            Ok(())
        })?;
        Ok(keys)
    }

    /// Nothing is filed under its downstream key, so this reads the whole scope.
    fn search(
        &self,
        ledger: &Ledger,
        path: &[String],
        keys: Vec<(Place, String)>,
    ) -> Result<Vec<Result<Entry>>> {
        let mut wanted: HashMap<_, _> = keys
            .into_iter()
            .map(|(place, key)| (self.columns.id(&key).into_owned(), (place, key)))
            .collect();
        let mut found = Vec::new();
        let mut entries =
            progress::count("Searching", None).wrap_iter(scope_at(ledger, path).list());
        while !wanted.is_empty()
            && let Some(entry) = entries.next().transpose()?
        {
            found.extend(
                wanted.remove(&self.columns.id_of(&entry)).map(|(place, _)| (place, Ok(entry))),
            );
        }
        for (place, key) in wanted.into_values() {
            let message = format!("no key in the scope has the downstream key \"{key}\"");
            found.push((place, Err(Exit::NO_KEY.because(message).about(place))));
        }
        found.sort_by_key(|&(place, _)| place);
        Ok(found.into_iter().map(|(_, entry)| entry).collect())
    }
}

fn look_up(
    ledger: &Ledger,
    path: Vec<String>,
    keys: Vec<(Place, String)>,
) -> impl Iterator<Item = Result<Entry>> {
    let (scope, bar) =
        (scope_at(ledger, &path), progress::count("Looking up", Some(keys.len() as u64)));
    (0..keys.len()).step_by(CHUNK).flat_map(move |start| {
        let chunk = &keys[start..keys.len().min(start + CHUNK)];
        bar.inc(chunk.len() as u64);
        together(chunk.iter().map(async |(place, key)| {
            let entry = scope.get_async(key).await?;
            entry.ok_or_else(|| no_such_key(&path, key.as_bytes()).about(place))
        }))
    })
}
