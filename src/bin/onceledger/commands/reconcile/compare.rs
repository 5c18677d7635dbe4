//! Finding the differences within one shard.

use std::collections::HashMap;
use std::io;

use onceledger::State;

use super::doubts::Doubts;
use super::report::{Difference, Kind, Report};
use super::shards::{Here, Shard, Side, There};
use super::values::{self, Pairing};
use crate::args::Columns;
use crate::exit::Result;

/// A key in the file, and what the ledger has been found to hold for it.
struct Listed {
    first: There,
    /// The values of its other rows.
    others: Vec<Vec<String>>,
    times: u64,
    /// How many scopes completed it within the period.
    completions: u64,
    /// How many scopes have done its work, or may have.
    claimants: u64,
    /// The last of its keys in the ledger, if a difference will need it.
    here: Option<Box<Here>>,
}

pub struct Comparison<'a, 'r> {
    pub columns: &'a Columns,
    pub pairings: &'a [Pairing],
    pub doubts: &'a mut Doubts,
    pub report: &'a mut Report<'r>,
}

impl Comparison<'_, '_> {
    /// The shard has all of the file's rows before any of the ledger's keys.
    pub fn compare(&mut self, shard: Shard) -> Result<()> {
        let mut file = HashMap::new();
        for side in shard.read()? {
            match side? {
                Side::There(row) => self.add_row(&mut file, row),
                Side::Here(here) => {
                    let mut listed = file.get_mut(&here.id).map(Box::as_mut);
                    self.add_key(&here, listed.as_deref_mut())?;
                    if let Some(listed) = listed.filter(|it| it.claimants == 0 || it.times > 1) {
                        listed.here = Some(Box::new(here));
                    }
                }
            }
        }
        for (id, listed) in file {
            if listed.claimants == 0 {
                self.report.add(listed.difference(Kind::OnlyThere))?;
            }
            if listed.times > listed.completions.max(1) {
                self.report.add(listed.difference(Kind::ThereTwice))?;
            }
            if listed.claimants > 1 {
                self.doubts.note_rivals(&id);
            }
        }
        Ok(())
    }

    fn add_row(&self, file: &mut HashMap<String, Box<Listed>>, row: There) {
        let id = self.columns.id(&row.key).into_owned();
        if let Some(listed) = file.get_mut(&id) {
            listed.times += 1;
            listed.others.extend((row.values != listed.first.values).then_some(row.values));
            return;
        }
        let listed = Listed {
            first: row,
            others: Vec::new(),
            times: 1,
            completions: 0,
            claimants: 0,
            here: None,
        };
        // A table has many empty slots, and twice as many while it grows, so they are kept small.
        file.insert(id, Box::new(listed));
    }

    /// The period limits what the file must have. What it does have counts whenever it was
    /// claimed, since two systems never put the edge of a day at quite the same moment.
    fn add_key(&mut self, here: &Here, mut listed: Option<&mut Listed>) -> io::Result<()> {
        let Here { state, is_expected, .. } = *here;
        if let Some(listed) = &mut listed {
            listed.claimants +=
                u64::from(matches!(state, State::Completed | State::InDoubt | State::InProgress));
            listed.completions += u64::from(is_expected && state == State::Completed);
        }
        let listed = listed.as_deref();
        let mut there = listed.map(|listed| (listed.first.place, listed.times));
        let mut detail = listed.and_then(|listed| listed.disagreement(self.pairings, here));
        let totals = &mut self.report.totals;
        let kind = match (state, listed) {
            (State::Completed, Some(listed))
                if is_expected && listed.completions > listed.times =>
            {
                Kind::OnlyHere
            }
            _ if detail.is_some() => Kind::Differs,
            (State::Completed, Some(_)) => {
                totals.matched += 1;
                totals.not_compared +=
                    u64::from(here.values.is_none() && !self.pairings.is_empty());
                return Ok(());
            }
            (State::Completed, None) if is_expected => Kind::OnlyHere,
            (State::InDoubt, Some(_)) => {
                self.doubts.note_agreement(&here.id);
                Kind::InDoubtButThere
            }
            (State::InDoubt, None) => {
                let Some((place, why)) = self.doubts.left_out(&here.id) else {
                    if is_expected {
                        totals.in_doubt_not_there += 1;
                        self.doubts.note_missing(&here.id);
                    }
                    return Ok(());
                };
                (there, detail) = (Some((place, 1)), Some(why));
                Kind::InDoubtLeftOut
            }
            (State::InProgress, _) => {
                totals.in_progress += u64::from(is_expected || listed.is_some());
                return Ok(());
            }
            _ => return Ok(()),
        };
        let (key, path) = (here.key.clone(), Some(here.path.clone()));
        self.report.add(Difference { kind, key, path, state: Some(state), there, detail })
    }
}

impl Listed {
    /// How its first row differs from the key, unless some row of it agrees.
    fn disagreement(&self, pairings: &[Pairing], here: &Here) -> Option<String> {
        let stored = here.values.as_ref()?;
        let differs =
            |values: &Vec<String>| values::difference(pairings, here.state, stored, values);
        differs(&self.first.values).filter(|_| self.others.iter().all(|row| differs(row).is_some()))
    }

    fn difference(&self, kind: Kind) -> Difference {
        let here = self.here.as_ref();
        Difference {
            kind,
            key: here.map_or(self.first.key.as_bytes(), |here| &here.key).to_vec(),
            path: here.map(|here| here.path.clone()),
            state: here.map(|here| here.state),
            there: Some((self.first.place, self.times)),
            detail: None,
        }
    }
}
