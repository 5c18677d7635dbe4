//! Steps of the server's clock.

use std::time::SystemTime;

use onceledger::{Ledger, Request, Scope, State};

use crate::site::Site;
use crate::support::{ANY, HOUR, MILLI, eventually, fill, granted, replayed, state};

/// Sets the clock that the ledger reads to so many days from the true time.
fn set_clock(site: &Site, days: i64) {
    site.sql(&format!(
        "CREATE OR REPLACE FUNCTION @.wall() RETURNS bigint LANGUAGE sql AS
        'SELECT (extract(epoch FROM clock_timestamp()) * 1000 + {days} * 86400000.0)::bigint'"
    ));
}

#[test]
fn a_step_that_a_handle_sees_expires_nothing_whichever_call_meets_it() {
    let site = Site::new();
    let [scope, peer] = [(); 2].map(|()| site.open(Ledger::builder().janitor(false)).scope("s"));
    fill(&scope, 0..3);
    let _held = granted(peer.claim("held", ANY));
    let calls: [fn(&Scope); 6] = [
        |scope| assert_eq!(replayed::<u32>(scope.claim("1", ANY)), 1),
        |scope| assert_eq!(scope.list().count(), 4),
        |scope| assert_eq!(scope.ledger().sweep().unwrap(), 0),
        |scope| assert!(scope.take(1).unwrap().is_empty()),
        |scope| granted(scope.claim("new", ANY)).release().unwrap(),
        |scope| assert!(scope.ledger().verify().unwrap().is_sound()),
    ];
    for (days, call) in (30..).step_by(30).zip(calls) {
        set_clock(&site, days);
        call(&scope);
        assert_eq!(state(&scope, "held"), Some(State::InProgress));
        let shown = peer.get("2").unwrap().unwrap();
        let ahead = shown.created_at.duration_since(SystemTime::now() - HOUR).unwrap();
        assert_eq!((ahead.as_secs() / 86_400, shown.age < HOUR), (days.unsigned_abs(), true));
    }
    fill(&scope.retention(50 * MILLI), 3..4);
    eventually("time goes on", || state(&peer, "3").is_none());
}

#[test]
fn a_handle_that_opens_just_after_a_step_lets_a_live_one_take_it_up() {
    let site = Site::new();
    let witness = site.open(Ledger::builder().lease(5000 * MILLI).janitor(false));
    fill(&witness.scope("s"), 0..3);
    set_clock(&site, 30);
    let newcomer = site.open(Ledger::builder());
    assert_eq!(newcomer.sweep().unwrap(), 0);
    assert_eq!(replayed::<u32>(newcomer.scope("s").claim("1", ANY)), 1);
}

#[test]
fn a_step_that_is_undone_holds_nothing_up() {
    let site = Site::new();
    let queue = site.open(Ledger::builder()).scope("s");
    for days in [365, 0, -365, 0] {
        queue.accept(format!("{}", queue.list().count()), Request::stored(&7).unwrap()).unwrap();
        set_clock(&site, days);
        queue.take_within(1, HOUR / 60).unwrap().remove(0).complete(&()).unwrap();
    }
    assert_eq!(queue.list().count(), 4);
}

#[test]
fn a_gap_that_nobody_watched_counts_as_the_servers_clock_says() {
    let site = Site::new();
    fill(&site.open(Ledger::builder()).scope("s"), 0..1);
    set_clock(&site, 30);
    let scope = site.open(Ledger::builder()).scope("s");
    fill(&scope, 0..2);
    let earliest = SystemTime::now() + 29 * 24 * HOUR;
    assert!(scope.list().all(|entry| entry.unwrap().created_at > earliest));
}
