//! A schema that release 0.1 wrote.

use std::assert_matches;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use onceledger::{Cause, Claim, Error, Ledger, ManualClock, Payload, Request, State};

use crate::harness::proxy::{Mishap, Proxy};
use crate::harness::server::{PASSWORD, url_at};
use crate::site::{SERVER, Site};
use crate::support::{ANY, HOUR, WEEK, fill, granted, in_doubt, replayed};

/// The fixture, long after the process that was killed last renewed its lease.
fn old_site_for(owner: &str) -> Site {
    let site = Site::new();
    let dump = include_str!("format-1.sql").replace("format_1", "@");
    let schema = format!(
        "CREATE ROLE @ LOGIN PASSWORD '{PASSWORD}';
        CREATE SCHEMA @ AUTHORIZATION {owner}; SET ROLE {owner};"
    );
    site.sql(&dump.replace("CREATE SCHEMA @;", &schema));
    site.sql("UPDATE @.handles SET lease = '-100 years'");
    site
}

fn old_site() -> Site {
    old_site_for("ledger")
}

/// A clock an hour after the fixture's keys were written.
fn clock() -> ManualClock {
    ManualClock::starting_at(SystemTime::UNIX_EPOCH + Duration::from_hours(500_000) + HOUR)
}

fn open(site: &Site, clock: &ManualClock) -> Ledger {
    site.open(Ledger::builder().clock(clock.clone()).janitor(false))
}

fn order() -> Request {
    Request::stored(&("tea", 450)).unwrap()
}

#[test]
fn a_format_1_schema_opens_whole() {
    let (site, clock) = (old_site(), clock());
    let ledger = open(&site, &clock);
    assert_eq!(site.sql("SELECT format, skew / 1000 FROM @.ledger"), "2|921990");
    assert!(ledger.verify().unwrap().is_sound());
    assert_eq!(ledger.list().count(), 24);
    let stats = ledger.stats().unwrap().scopes["charges"];
    assert_eq!((stats.completed, stats.refused, stats.in_doubt, stats.duplicates), (8, 2, 8, 4));
    assert_eq!((stats.accepted, stats.paused, stats.oldest_doubt), (2, 2, Some(HOUR)));

    for scope in ["flushed", "recent"].map(|name| ledger.scope("charges").scope(name)) {
        let get = |key| scope.get(key).unwrap().unwrap();
        let result: BTreeMap<String, u8> = replayed(scope.claim("completed", order()));
        assert_eq!(result["receipt"], 7);
        let other = Request::stored(&("tea", 451)).unwrap();
        assert_matches!(scope.claim("completed", other), Ok(Claim::Mismatch(_)));
        assert_matches!(scope.claim("refused", order()), Ok(Claim::Refused(_)));
        assert_eq!(get("raw").result(), Some(&Payload::raw([0, 255])));
        assert_eq!(get("in doubt").cause, Some(Cause::OutcomeUnknown));
        assert_eq!(scope.take(9).unwrap().remove(0).input::<(&str, u32)>().unwrap(), ("tea", 450));
        let resumed = granted(scope.claim("paused", order()));
        assert_eq!(resumed.saved_step::<u8>("reserve").unwrap(), Some(12));
        assert!(resumed.token() > 81);
    }
    clock.advance(WEEK);
    assert_eq!(ledger.sweep().unwrap(), 9);
}

/// The expected keys are those that 0.1 gave its commands.
#[test]
fn a_migrated_key_keeps_its_downstream_key_until_it_is_expired() {
    const DONE: &str = "aedce303ec140e258edd0673c5c0f32c";
    const KILLED: &str = "2f0f749a091562472d8030005af351cb";
    let jobs = open(&old_site(), &clock()).scope("jobs");
    let [done, killed] = ["done", "killed"].map(|key| *jobs.get(key).unwrap().unwrap());
    assert_eq!([done.downstream_key(), killed.downstream_key()], [DONE, KILLED]);
    assert_eq!((killed.state, killed.cause), (State::InDoubt, Some(Cause::HolderDied)));

    in_doubt(jobs.claim("killed", killed.fingerprint)).did_not_happen().unwrap();
    for _ in 0..2 {
        let attempt = granted(jobs.claim("killed", killed.fingerprint));
        assert_eq!(attempt.downstream_key(), KILLED);
        attempt.release().unwrap();
    }
    jobs.expire("done").unwrap();
    assert_ne!(granted(jobs.claim("done", done.fingerprint)).downstream_key(), DONE);
}

#[test]
fn a_migrated_schema_has_all_that_a_new_one_has() {
    let definitions = |site: Site| {
        drop(open(&site, &clock()));
        let listed = site.sql(
            "SELECT indexdef FROM pg_indexes WHERE schemaname = '@'
            UNION SELECT concat(table_name, ordinal_position, column_name, udt_name, column_default)
                FROM information_schema.columns WHERE table_schema = '@'
            UNION SELECT proname || md5(replace(prosrc, '@', '')) FROM pg_proc
                WHERE pronamespace = '@'::regnamespace AND proname <> 'id'",
        );
        listed.replace(&site.schema, "")
    };
    let (new, migrated) = (definitions(Site::new()), definitions(old_site()));
    assert!(new.contains("keys_unsettled"));
    for definition in new.lines() {
        assert!(migrated.lines().any(|line| line == definition), "{definition}");
    }
}

#[test]
fn a_migration_that_is_cut_at_any_request_is_whole_or_not_begun() {
    for mishap in [Mishap::LoseRequest, Mishap::LoseReply] {
        for marker in
            ["live_handles", "LOCK ", "pg_total_relation", "TRUNCATE", "FETCH", "COMMIT\0"]
        {
            let (site, proxy) = (old_site(), Proxy::new(SERVER.port));
            proxy.trap(marker, mishap);
            assert!(Ledger::connect(url_at(proxy.port, &site.schema)).is_err());
            assert!(proxy.has_sprung());
            let is_whole = (marker, mishap) == ("COMMIT\0", Mishap::LoseReply);
            let left = site.sql(
                "SELECT format, (SELECT count(*) FROM @.receipts), to_regclass('@.leases') IS NULL,
                    to_regclass('@.keys_unsettled') IS NULL FROM @.ledger",
            );
            assert_eq!(left, if is_whole { "2|0|f|f" } else { "1|1|t|f" }, "{marker}");
            assert_eq!(open(&site, &clock()).verify().unwrap().records, 24);
        }
    }
}

#[test]
fn handles_that_open_at_once_migrate_once() {
    let (site, patient) = (old_site(), Ledger::builder().clock(clock()).busy_timeout(HOUR));
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| assert_eq!(site.open(patient.clone()).list().count(), 24));
        }
    });
}

#[test]
fn a_schema_that_0_1_is_using_is_left_to_it() {
    let site = old_site();
    site.sql("UPDATE @.handles SET renewed = now(), lease = '1 hour'");
    let refusal = Ledger::connect(site.url()).unwrap_err();
    assert!(matches!(refusal, Error::OlderRelease(_)) && refusal.to_string().contains("stop"));
    assert_eq!(site.sql("SELECT format FROM @.ledger"), "1");
}

/// On an error of the class 08, release 0.1 reconnects, and then reports a newer format.
#[test]
fn what_a_connected_0_1_handle_sends_after_the_migration_makes_it_reconnect() {
    let site = old_site();
    drop(open(&site, &clock()));
    for statement in [
        "PERFORM @.put(@.id(), '1', NULL, 1, 1, '{}', '{}', 1, '{k}', '{0}', '{1}', '{1}', '{1}',
            '{1}', '{1}', '{1}', '{paused}', '{q}', '{r}', '{}', '{}', 0)",
        "PERFORM @.lock(1, 1, 1, '{k}', '{}', '{}', '{}', '{}', '{}')",
        "PERFORM @.read(@.id(), '{k}')",
        "PERFORM @.now() FROM @.rows",
        "INSERT INTO @.receipts SELECT 1, 1 WHERE @.may_write(@.id(), '1', 1)",
        "INSERT INTO @.handles VALUES (1, now(), '1 s', 0) RETURNING @.now() INTO told",
    ] {
        site.sql(&format!(
            "DO $$ DECLARE told bigint; BEGIN {statement}; RAISE 'it went through';
            EXCEPTION WHEN connection_failure THEN END $$"
        ));
    }
}

#[test]
fn an_administrator_who_migrates_takes_no_right_from_the_owner_or_from_others() {
    let site = old_site_for("@");
    site.sql(&format!(
        "CREATE ROLE @_app LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA @ TO @_app;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA @ TO @_app;
        GRANT ALL ON @.numbers TO @_app"
    ));
    drop(open(&site, &clock()));
    for user in [site.schema.clone(), format!("{}_app", site.schema)] {
        let ledger = Ledger::connect(format!("{}&user={user}", site.url())).unwrap();
        fill(&ledger.scope(&user), 0..3);
        drop(granted(ledger.scope(&user).claim("doubt", ANY)));
        ledger.sweep().unwrap();
        assert!(ledger.verify().unwrap().is_sound());
    }
}
