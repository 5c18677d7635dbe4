//! Making the schema, finding something else in it, and servers with unusual settings.

use std::assert_matches;

use onceledger::{Error, Ledger, Request};

use crate::harness::server::PASSWORD;
use crate::site::Site;
use crate::support::{ANY, fill, granted, replayed};

#[test]
fn connecting_to_an_existing_ledger_never_makes_one() {
    let site = Site::new();
    assert_matches!(Ledger::connect_existing(site.url()), Err(Error::NotFound(_)));
    assert_eq!(site.sql("SELECT to_regnamespace('@') IS NULL"), "t");
}

#[test]
fn a_schema_with_other_tables_or_a_newer_format_is_left_untouched() {
    let foreign = Site::new();
    foreign.sql("CREATE SCHEMA @; CREATE TABLE @.orders ()");
    assert_matches!(Ledger::connect(foreign.url()), Err(Error::NotALedger(_)));
    let namesake = Site::new();
    namesake.sql("CREATE SCHEMA @; CREATE TABLE @.ledger (account text, amount money)");
    assert_matches!(Ledger::connect(namesake.url()), Err(Error::NotALedger(_)));

    let newer = Site::new();
    drop(newer.open(Ledger::builder()));
    newer.sql("UPDATE @.ledger SET format = 3");
    assert_matches!(Ledger::connect(newer.url()), Err(Error::NewerFormat { version: 3, .. }));
    assert_eq!(newer.sql("SELECT count(*) FROM @.leases"), "0");
}

#[test]
fn the_owner_of_an_empty_schema_needs_no_other_right_whatever_its_settings() {
    let site = Site::new();
    site.sql(&format!(
        "CREATE ROLE @ LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA @ AUTHORIZATION @;
        ALTER ROLE @ SET default_transaction_isolation = serializable;
        ALTER ROLE @ SET synchronous_commit = off;
        ALTER ROLE @ SET search_path = ''"
    ));
    let url = site.url().replace("//ledger:", &format!("//{}:", site.schema));
    let ledger = Ledger::connect(url).unwrap();
    site.sql(
        "CREATE FUNCTION @.insist() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_setting('synchronous_commit') = 'on';
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON @.keys
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @.insist()",
    );
    let scope = ledger.scope("s");
    fill(&scope, 0..3);
    scope.accept("item", Request::stored(&7).unwrap()).unwrap();
    scope.take(1).unwrap().remove(0).complete(&()).unwrap();
    ledger.compact().unwrap();
    assert_eq!(ledger.stats().unwrap().scopes["s"].completed, 4);
}

#[test]
fn any_bytes_serve_as_keys_and_any_text_as_scopes() {
    let ledger = Site::new().open(Ledger::builder());
    let mut random = fastrand::Rng::with_seed(8);
    let longest: String = (0..1024).map(|_| random.alphanumeric()).collect();
    let noise: Vec<u8> = (0..1024).map(|_| random.u8(..)).collect();
    for name in ["'; DROP TABLE @.keys; --", "nul\0", &longest] {
        for key in [b"\0\xFE\xFF'$1".as_slice(), &noise] {
            let scope = ledger.scope(name);
            scope.accept(key, Request::stored(&7).unwrap()).unwrap();
            scope.take(1).unwrap().remove(0).complete(name).unwrap();
            assert_eq!(
                scope.get(key).unwrap().unwrap().result().unwrap().decode::<String>().unwrap(),
                name
            );
        }
        assert_eq!(ledger.stats().unwrap().scopes[name].completed, 2);
    }
}

#[test]
fn a_damaged_row_is_an_error_for_its_key_alone() {
    let (site, other) = (Site::new(), "(SELECT record FROM @.keys ORDER BY id DESC LIMIT 1)");
    let ledger = site.open(Ledger::builder());
    let scope = ledger.scope("s");
    fill(&scope, 0..5);
    for (key, record) in
        ["set_bit(record, 400, 1 - get_bit(record, 400))", "''", "NULL", other].iter().enumerate()
    {
        site.sql(&format!("UPDATE @.keys SET record = {record} WHERE substr(id, 4) = '{key}'"));
    }

    let mut claims = scope.claim_many((0..6).map(|key| (key.to_string(), ANY)));
    granted(claims.pop().unwrap()).release().unwrap();
    assert_eq!(replayed::<u32>(claims.pop().unwrap()), 4);
    assert!(claims.iter().all(|claim| matches!(claim, Err(Error::Damaged(_)))));
    assert!(!ledger.verify().unwrap().is_sound());
}

#[test]
fn verifying_finds_deleted_and_misfiled_rows() {
    for harm in [
        "DELETE FROM @.keys",
        "UPDATE @.keys SET expires = expires + 1",
        "DELETE FROM @.offers",
        "DELETE FROM @.resting",
        "DELETE FROM @.cohorts",
        "DELETE FROM @.keys WHERE state = 'accepted'",
        "DELETE FROM @.lanes",
    ] {
        let site = Site::new();
        let ledger = site.open(Ledger::builder());
        fill(&ledger.scope("s"), 0..5);
        ledger.scope("s").accept("item", Request::from(ANY).in_lane("a")).unwrap();
        assert_eq!(ledger.verify().unwrap().records, 6);
        site.sql(harm);
        assert!(!ledger.verify().unwrap().is_sound());
    }
}

#[test]
fn a_ledger_that_is_dropped_or_replaced_grants_nothing_to_its_handles() {
    let site = Site::new();
    let [first, second] = [(); 2].map(|()| site.open(Ledger::builder().janitor(false)).scope("s"));
    fill(&first, 0..1);
    site.sql("DROP SCHEMA @ CASCADE");
    assert_matches!(first.claim("0", ANY), Err(Error::Damaged(_)));
    let _successor = site.open(Ledger::builder());
    assert_matches!(second.claim("0", ANY), Err(Error::Damaged(_)));
}
