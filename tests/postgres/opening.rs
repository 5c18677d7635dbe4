//! URLs as psql and hosting services write them, and the builder's options.

use std::assert_matches;

use onceledger::{Error, Ledger};

use crate::harness::server::{PASSWORD, free_port};
use crate::site::{SERVER, Site};
use crate::support::{ANY, HOUR, Scratch, fill, replayed};

#[test]
fn each_spelling_of_a_url_reaches_the_same_ledger() {
    let (site, scratch) = (Site::new(), Scratch::new());
    fill(&site.open(Ledger::builder()).scope("s"), 7..8);
    let (port, closed, file) = (SERVER.port, free_port(), scratch.join("passwords"));
    let lines =
        format!("\u{FEFF}*:{closed}:*:*:wrong\r\n\r\n127.0.0.1:{port}:*:ledger:\\{PASSWORD}\r\n");
    std::fs::write(&file, lines).unwrap();
    let (login, socket) = (format!("ledger:{PASSWORD}"), SERVER.home.display().to_string());
    for rest in [
        format!("{login}@127.0.0.1:{closed}/postgres?port={port}"),
        format!("{login}@127.0.0.1:{port}/template1?host=localhost&dbname=postgres"),
        format!("{login}@127.0.0.1,localhost/postgres?port={closed},{port}"),
        format!("/postgres?user=ledger&password={PASSWORD}&hostaddr=127.0.0.1&port={port}"),
        format!("ledger@{}:{port}/postgres?application_name=a@b", socket.replace('/', "%2F")),
        format!("ledger@127.0.0.1:{port}/postgres?passfile={}", file.display()),
        format!(
            "{login}@127.0.0.1:{port}/postgres?pgbouncer=true&supa=base-pooler.x&gssencmode=disable\
            &target_session_attrs=primary&client_encoding=utf8&sslsni=0&connection_limit=1\
            &keepalives=1&connect_timeout=0&sslmode="
        ),
    ] {
        let url = format!("postgresql://{rest}&schema={}\r\n", site.schema);
        let ledger =
            Ledger::connect_existing(url).unwrap_or_else(|error| panic!("{rest}: {error}"));
        assert_eq!(replayed::<u32>(ledger.scope("s").claim("7", ANY)), 7);
    }
}

#[test]
fn a_parameter_that_cannot_be_honoured_is_named() {
    let url = Site::new().url();
    for (name, value) in [
        ("gssencmode", "require"),
        ("target_session_attrs", "standby"),
        ("sslcrl", "revoked.pem"),
        ("service", "shop"),
        ("shema", "typo"),
        ("port", "1,2"),
        ("connect_timeout", "soon"),
    ] {
        let refusal = Ledger::connect(format!("{url}&{name}={value}"));
        assert_matches!(refusal, Err(Error::InvalidUrl(why)) if why.contains(&format!("`{name}`"))
        );
    }
}

#[test]
fn an_option_that_a_store_cannot_honour_is_refused_before_anything_is_made() {
    let (site, scratch, builder) = (Site::new(), Scratch::new(), Ledger::builder);
    for (name, opened) in [
        ("max_size", builder().max_size(1 << 30).connect(site.url())),
        ("segment_size", builder().segment_size(4096).connect(site.url())),
        ("lease", builder().lease(HOUR).open(scratch.ledger())),
    ] {
        assert_matches!(opened, Err(Error::Unsupported(why)) if why.contains(name));
    }
    assert!(!scratch.ledger().exists());
    assert_eq!(site.sql("SELECT to_regnamespace('@') IS NULL"), "t");
}
