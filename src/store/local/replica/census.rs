//! Counting the unsettled keys, and finding those in some states, without reading them all.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pending::Locator;
use super::state::Replica;
use crate::error::Result;
use crate::proto::{Facts, Record, State, Timeline, observe};
use crate::store::local::archive::{List, UNHELD};
use crate::store::{Census, Filter};

impl Replica {
    /// `facts` tells whether the holder of a record lives.
    pub fn census<'f>(
        &self,
        time: Timeline,
        facts: impl Fn(&Record<'_>) -> Result<Facts<'f>>,
    ) -> Result<Census> {
        let (mut census, now) = (Census::default(), time.facts().now);
        let age = |since| Duration::from_millis(now.saturating_sub(since));
        // A forgotten doubt is absent, though upkeep has yet to delete it.
        let forgotten = self.forgotten(time.proven(), usize::MAX)?;
        let forgotten = forgotten.into_iter().filter(|&doubt| self.pending.reserve_of(doubt) == 0);
        let forgotten: BTreeSet<_> = forgotten.map(|(_, stamp)| stamp).collect();
        self.with_lists(|lists, view| {
            for (_, stamp) in self.pending.held() {
                view.read(stamp, |bytes| {
                    let record = Record::decode(bytes)?;
                    let (facts, mut seen) = (facts(&record)?, Some(record));
                    observe(&mut seen, &facts);
                    if let Some(seen) = seen {
                        census.add(seen.name.top_scope(), seen.state(), 1, age(seen.since));
                    }
                    Ok(())
                })?;
            }
            let mut counts = lists.counts(view.snapshot)?;
            for &stamp in &forgotten {
                view.read(stamp, |bytes| {
                    let scope = Record::decode_brief(bytes)?.name.top_scope();
                    if let Some([.., in_doubt]) = counts.get_mut(scope) {
                        *in_doubt -= 1;
                    }
                    Ok(())
                })?;
            }
            for (scope, counts) in counts {
                for (state, count) in UNHELD.into_iter().zip(counts) {
                    let Ok(keys @ 1..) = u64::try_from(count) else { continue };
                    let mut from = view.start_of(List::Unheld(&scope, state));
                    while let Some((oldest, _)) = lists.first(view.snapshot, from)? {
                        if !forgotten.contains(&oldest.stamp) {
                            census.add(&scope, state, keys, age(oldest.rank));
                            break;
                        }
                        from = oldest.next();
                    }
                }
            }
            Ok(())
        })?;
        Ok(census)
    }

    /// The unsettled keys that `filter` could want, now or after they have moved on by themselves.
    pub(super) fn unsettled(&self, filter: &Filter) -> Result<Vec<Locator>> {
        let mut found: Vec<_> = self.pending.held().collect();
        // A key that is in a wanted state only by the end of a listing need not be listed.
        let wants = |state: &State| filter.wants(*state);
        let path = filter.scope.queue_name();
        let top = path.view().top_scope();
        self.with_lists(|lists, view| {
            let scopes = lists.counts(view.snapshot)?.into_keys();
            for scope in scopes.filter(|scope| top.is_empty() || scope == top) {
                for state in UNHELD.into_iter().filter(wants) {
                    let start = view.start_of(List::Unheld(&scope, state));
                    lists
                        .each(view.snapshot, start, |(key, hash)| found.push((hash, key.stamp)))?;
                }
            }
            Ok(())
        })?;
        Ok(found)
    }
}
