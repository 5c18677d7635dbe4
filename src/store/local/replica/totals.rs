//! The archive's counters, brought up to date with what is still in the journal.

use super::state::Replica;
use crate::error::Result;
use crate::proto::{Malformed, Millis, Record};
use crate::store::local::journal::{Kind, Replaces};
use crate::store::{Counters, Totals};

pub fn totals(replica: &Replica, now: Millis) -> Result<Totals> {
    let snapshot = replica.snapshot()?;
    let mut totals = Totals {
        scopes: snapshot.counters()?,
        sweep_backlog: replica.catalog.expired_records(now),
        disk_bytes: 0,
    };
    for (age, segment) in replica.segments().enumerate() {
        let (newer, older) = (replica.segments().take(age), replica.segments().skip(age + 1));
        for (scope, counters) in &segment.tallies.0 {
            totals.scopes.add(scope, *counters);
        }
        for change in segment.net_changes() {
            let name = change.name().ok_or(Malformed)?;
            let hash = replica.identity.hash_of(name);
            if change.kind == Kind::Settled
                && newer.clone().all(|newer| newer.find(hash, name).is_none())
            {
                let record = Record::decode_brief(change.body)?;
                totals.scopes.add(name.top_scope(), Counters::of(record.state(), 1));
                totals.sweep_backlog += u64::from(record.expires() <= now);
            }
            if change.replaces == Replaces::Settled
                && older.clone().all(|older| older.find(hash, name).is_none())
                && let Some((_, bytes)) = replica.index.find(snapshot, hash, name)?
            {
                let state = Record::decode_brief(&bytes)?.state();
                totals.scopes.add(name.top_scope(), Counters::of(state, -1));
            }
        }
    }
    Ok(totals)
}
