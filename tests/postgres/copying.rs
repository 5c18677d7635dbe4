//! Moving a ledger from a directory to PostgreSQL and back.

use std::assert_matches;
use std::time::SystemTime;

use onceledger::{Error, FOREVER, Ledger, ManualClock, Outcome, Payload, Request, State};

use crate::harness::proxy::{Mishap, Proxy};
use crate::harness::server::url_at;
use crate::site::{SERVER, Site};
use crate::support::{ANY, HOUR, Scratch, WEEK, fill, granted, replayed, state};

/// Puts keys in every state but in progress. Gives the last token, whose key is gone.
pub fn populate(ledger: &Ledger) -> u64 {
    let scope = ledger.scope("s");
    fill(&scope.retention(HOUR), 0..600);
    fill(&scope.scope("tenant").retention(FOREVER), 0..5);
    granted(scope.claim("large", ANY)).complete(Payload::raw(vec![7; 2 << 20])).unwrap();
    granted(scope.note("declined").claim("refused", ANY)).refuse("no").unwrap();
    drop(granted(scope.claim("doubt", Request::stored("input").unwrap())));
    let paused = scope.run("paused", ANY, |ctx| {
        ctx.step("first", || anyhow::Ok(1)).unwrap();
        anyhow::Ok(Outcome::<(), _>::not_done(anyhow::anyhow!("later")))
    });
    assert!(paused.is_err() && state(&scope, "paused") == Some(State::Paused));
    let items = (0..600).rev().map(|item| (item.to_string(), Request::stored(&item).unwrap()));
    assert!(ledger.scope("queue").accept_many(items).iter().all(Result::is_ok));
    assert_eq!(replayed::<u32>(scope.claim("0", ANY)), 0);

    let last = granted(scope.claim("gone", ANY));
    let token = last.token();
    last.release().map(|()| token).unwrap()
}

/// All that is stored, but for ages.
pub fn contents(ledger: &Ledger) -> Vec<String> {
    let describe = |entry: onceledger::Result<onceledger::Entry>| {
        let entry = entry.unwrap();
        let mut status = *entry;
        status.age = HOUR;
        let payloads =
            entry.steps().iter().map(|(_, step)| step).chain(entry.result()).chain(entry.request());
        let digests =
            payloads.map(|payload| onceledger::Fingerprint::of_bytes(payload.bytes().unwrap()));
        format!(
            "{:?}",
            (entry.scope(), entry.key(), status, entry.history(), digests.collect::<Vec<_>>())
        )
    };
    let mut contents: Vec<_> = ledger.list().map(describe).collect();
    contents.sort();
    contents
}

#[test]
fn a_ledger_goes_there_and_back_with_everything_in_it() {
    let (site, scratch, clock) = (Site::new(), Scratch::new(), ManualClock::new());
    let builder = Ledger::builder().clock(clock);
    let source = builder.clone().temporary().unwrap();
    let token = populate(&source);
    let (keys, stats) = (contents(&source), source.stats().unwrap().scopes);

    assert_eq!(source.copy_to_postgres(site.url()).unwrap(), keys.len() as u64);
    let there = site.open(builder.clone());
    assert_eq!(there.backup(scratch.ledger()).unwrap(), keys.len() as u64);
    let back = builder.open_existing(scratch.ledger()).unwrap();
    for copy in [there, back] {
        assert_eq!(contents(&copy), keys);
        assert_eq!(copy.stats().unwrap().scopes, stats);
        assert!(copy.verify().unwrap().is_sound());
        let queue = copy.scope("queue").take(usize::MAX).unwrap();
        assert!(queue.iter().map(|item| item.input::<u32>().unwrap()).eq((0..600).rev()));
        assert!(queue.iter().all(|item| item.token() > token));
    }
}

#[test]
fn a_copy_keeps_the_time_of_its_source() {
    let (site, clock) = (Site::new(), ManualClock::starting_at(SystemTime::now() - 9 * WEEK));
    let scratch = Scratch::new();
    let behind = Ledger::builder().clock(clock).open(scratch.ledger()).unwrap();
    fill(&behind.scope("s"), 0..1);
    behind.copy_to_postgres(site.url()).unwrap();
    assert_eq!(state(&site.open(Ledger::builder()).scope("s"), "0"), Some(State::Completed));
}

#[test]
fn a_copy_is_whole_or_absent_and_overwrites_nothing() {
    let (site, source) = (Site::new(), Ledger::temporary().unwrap());
    fill(&source.scope("s"), 0..600);
    let proxy = Proxy::new(SERVER.port);
    proxy.trap("COMMIT\0", Mishap::LoseRequest);
    assert!(source.copy_to_postgres(url_at(proxy.port, &site.schema)).is_err());
    assert!(proxy.has_sprung());
    assert_matches!(Ledger::connect_existing(site.url()), Err(Error::NotFound(_)));

    assert_eq!(source.copy_to_postgres(site.url()).unwrap(), 600);
    assert_matches!(source.copy_to_postgres(site.url()), Err(Error::NotEmpty(_)));
}
