//! Printing differences and their totals.

use std::io::{self, Write};

use onceledger::State;
use serde::Serialize;

use crate::input::Place;
use crate::output::table::Table;
use crate::output::view::{KeyView, spaced, state_name};
use crate::output::{Out, text};
use crate::progress;

/// Differences are found in no useful order, so they are sorted, this many at a time.
const SORTED: usize = 50_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    OnlyHere,
    OnlyThere,
    ThereTwice,
    Differs,
    InDoubtButThere,
    InDoubtLeftOut,
}

pub struct Difference {
    pub kind: Kind,
    pub key: Vec<u8>,
    pub path: Option<Vec<String>>,
    pub state: Option<State>,
    /// The first row that has it, and how many do.
    pub there: Option<(Place, u64)>,
    pub detail: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub matched: u64,
    pub only_here: u64,
    pub only_there: u64,
    there_twice: u64,
    differs: u64,
    in_doubt_but_there: u64,
    in_doubt_left_out: u64,
    pub in_doubt_not_there: u64,
    pub in_progress: u64,
    /// Of the matched keys, those that have no result to compare.
    pub not_compared: u64,
    pub rows_left_out: u64,
    /// Of those in doubt but there, the keys that this run completed.
    pub completed: u64,
}

#[derive(Serialize)]
struct Found {
    difference: &'static str,
    #[serde(flatten)]
    key: KeyView,
    scope: Option<Vec<String>>,
    state: String,
    times_there: u64,
    first_line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

pub struct Report<'a> {
    table: Table<'a, 6>,
    as_json: bool,
    unprinted: Vec<Difference>,
    pub differences: u64,
    pub totals: Totals,
}

impl<'a> Report<'a> {
    pub fn new(out: &'a mut Out, as_json: bool) -> Self {
        let (table, totals) = (Table::plain(out), Totals::default());
        Self { table, as_json, unprinted: Vec::new(), differences: 0, totals }
    }

    pub fn add(&mut self, difference: Difference) -> io::Result<()> {
        self.unprinted.push(difference);
        if self.unprinted.len() < SORTED { Ok(()) } else { progress::above(|| self.print()) }
    }

    /// Prints the differences that are left. For a person, the totals follow at once.
    pub fn conclude(&mut self) -> io::Result<()> {
        self.print()?;
        if self.as_json {
            return Ok(());
        }
        let (out, totals) = (self.table.out(), &self.totals);
        let Totals { matched, only_here, only_there, there_twice, in_doubt_but_there, .. } = totals;
        write!(
            out,
            "{}{matched} matched, {only_here} only here, {only_there} only there, \
             {there_twice} there twice, {in_doubt_but_there} in doubt but there",
            if self.differences > 0 { "\n" } else { "" },
        )?;
        let rarer =
            [(totals.differs, "differing"), (totals.in_doubt_left_out, "in doubt left out")];
        for (count, what) in rarer.into_iter().filter(|&(count, _)| count > 0) {
            write!(out, ", {count} {what}")?;
        }
        writeln!(out)?;
        let Totals { in_doubt_not_there: doubts, in_progress, not_compared, rows_left_out, .. } =
            *totals;
        if doubts + in_progress > 0 {
            writeln!(out, "Undecided: {doubts} in doubt and not there, {in_progress} in progress")?;
        }
        if not_compared > 0 {
            writeln!(out, "Not compared: {} with no result", text::count(not_compared, "key"))?;
        }
        if rows_left_out > 0 {
            writeln!(out, "Left out by --where: {}", text::count(rows_left_out, "row"))?;
        }
        out.flush()
    }

    /// The last line, which comes after any doubts have been completed.
    pub fn close(mut self, has_applied: bool) -> io::Result<()> {
        let out = self.table.out();
        if self.as_json {
            out.json(&serde_json::json!({ "totals": self.totals }))?;
        } else if has_applied {
            writeln!(out, "Completed {}.", text::count(self.totals.completed, "doubt"))?;
        }
        out.flush()
    }

    fn print(&mut self) -> io::Result<()> {
        let mut differences = std::mem::take(&mut self.unprinted);
        differences.sort_by(|a, b| (a.kind, a.there, &a.key).cmp(&(b.kind, b.there, &b.key)));
        differences.into_iter().try_for_each(|difference| self.print_one(difference))?;
        self.table.finish()?;
        self.table.out().flush()
    }

    fn print_one(&mut self, found: Difference) -> io::Result<()> {
        let Difference { kind, key, path, state, there, detail } = found;
        let totals = &mut self.totals;
        let (difference, total) = match kind {
            Kind::OnlyHere => ("only_here", &mut totals.only_here),
            Kind::OnlyThere => ("only_there", &mut totals.only_there),
            Kind::ThereTwice => ("there_twice", &mut totals.there_twice),
            Kind::Differs => ("differs", &mut totals.differs),
            Kind::InDoubtButThere => ("in_doubt_but_there", &mut totals.in_doubt_but_there),
            Kind::InDoubtLeftOut => ("in_doubt_left_out", &mut totals.in_doubt_left_out),
        };
        *total += 1;
        self.differences += 1;
        let state = state_name(state);
        if self.as_json {
            return self.table.out().json(&Found {
                difference,
                key: KeyView::of(&key),
                scope: path,
                state,
                times_there: there.map_or(0, |(_, times)| times),
                first_line: there.map(|(place, _)| place.number()),
                detail,
            });
        }
        if self.differences == 1 {
            self.table.row(["DIFFERENCE", "HERE", "THERE", "SCOPE", "KEY", ""])?;
        }
        let there = match there {
            None => "-".to_owned(),
            Some((place, 1)) => place.to_string(),
            Some((place, times)) => format!("{times} times from {place}"),
        };
        let scope = path.map_or_else(|| "-".to_owned(), |path| text::scope(&path));
        let (key, detail) = (text::key(&key), detail.unwrap_or_default());
        self.table.row([spaced(difference), spaced(&state), there, scope, key, detail])
    }
}
