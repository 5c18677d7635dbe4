//! Printing differences as they are found.

use std::io::{self, Write};

use onceledger::State;
use serde::Serialize;

use super::listed::Listed;
use crate::exit::Exit;
use crate::output::table::Table;
use crate::output::view::{KeyView, spaced, state_name};
use crate::output::{Out, text};

#[derive(Clone, Copy)]
pub enum Difference {
    OnlyHere,
    OnlyThere,
    ThereTwice,
    InDoubtButThere,
}

#[derive(Default, Serialize)]
pub struct Totals {
    pub matched: u64,
    only_here: u64,
    only_there: u64,
    there_twice: u64,
    in_doubt_but_there: u64,
    pub in_doubt_not_there: u64,
    pub in_progress: u64,
}

#[derive(Serialize)]
struct Found {
    difference: &'static str,
    #[serde(flatten)]
    key: KeyView,
    scope: Option<Vec<String>>,
    state: String,
    times_there: u32,
    first_line: Option<u32>,
}

pub struct Report<'a> {
    table: Table<'a, 5>,
    as_json: bool,
    differences: u64,
    pub totals: Totals,
}

impl<'a> Report<'a> {
    pub fn new(out: &'a mut Out, as_json: bool) -> Self {
        Self { table: Table::plain(out), as_json, differences: 0, totals: Totals::default() }
    }

    pub fn add(
        &mut self,
        difference: Difference,
        key: &[u8],
        state: Option<State>,
        scope: Option<Vec<String>>,
        listed: Option<&Listed>,
    ) -> io::Result<()> {
        let totals = &mut self.totals;
        let (difference, total) = match difference {
            Difference::OnlyHere => ("only_here", &mut totals.only_here),
            Difference::OnlyThere => ("only_there", &mut totals.only_there),
            Difference::ThereTwice => ("there_twice", &mut totals.there_twice),
            Difference::InDoubtButThere => ("in_doubt_but_there", &mut totals.in_doubt_but_there),
        };
        *total += 1;
        self.differences += 1;
        let state = state_name(state);
        let times_there = listed.map_or(0, |listed| listed.times);
        let first_line = listed.map(|listed| listed.first_line);
        if self.as_json {
            let key = KeyView::of(key);
            let found = Found { difference, key, scope, state, times_there, first_line };
            return self.table.out().json(&found);
        }
        if self.differences == 1 {
            self.table.row(["DIFFERENCE", "HERE", "THERE", "SCOPE", "KEY"])?;
        }
        let there = match (first_line, times_there) {
            (None, _) => "-".to_owned(),
            (Some(line), 1) => format!("line {line}"),
            (Some(line), times) => format!("{times} times from line {line}"),
        };
        let scope = scope.map_or_else(|| "-".to_owned(), |path| text::scope(&path));
        self.table.row([spaced(difference), spaced(&state), there, scope, text::key(key)])
    }

    pub fn finish(mut self) -> io::Result<Exit> {
        self.table.finish()?;
        let (out, totals) = (self.table.out(), &self.totals);
        if self.as_json {
            out.json(&serde_json::json!({ "totals": totals }))?;
        } else {
            let Totals { matched, only_here, only_there, there_twice, in_doubt_but_there, .. } =
                totals;
            writeln!(
                out,
                "{}{matched} matched, {only_here} only here, {only_there} only there, \
                 {there_twice} there twice, {in_doubt_but_there} in doubt but there",
                if self.differences > 0 { "\n" } else { "" },
            )?;
            let Totals { in_doubt_not_there: doubts, in_progress, .. } = totals;
            if doubts + in_progress > 0 {
                writeln!(
                    out,
                    "Undecided: {doubts} in doubt and not there, {in_progress} in progress"
                )?;
            }
        }
        Ok(if self.differences > 0 { Exit::FAILED } else { Exit::OK })
    }
}
