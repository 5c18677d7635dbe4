//! TLS, against a server that takes nothing else.

use std::assert_matches;

use onceledger::{Error, Ledger};

use crate::harness::server::{PASSWORD, Server, run, unprivileged};
use crate::support::fill;

/// Writes `NAME.crt` and `NAME.key`, for the subject `ledger` at `localhost`.
fn certify(server: &Server, name: &str, issuer: Option<&str>) {
    let mut openssl = unprivileged("openssl");
    openssl.current_dir(&server.home).args(["req", "-x509", "-days", "2", "-nodes"]);
    openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]);
    openssl.args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")]);
    match issuer {
        None => openssl.args(["-subj", &format!("/CN={name}")]),
        Some(issuer) => openssl
            .args(["-CA", &format!("{issuer}.crt"), "-CAkey", &format!("{issuer}.key")])
            .args(["-subj", "/CN=ledger", "-addext", "subjectAltName=DNS:localhost"])
            .args(["-addext", "basicConstraints=CA:FALSE"]),
    };
    run(&mut openssl);
}

#[test]
fn each_mode_checks_what_it_says() {
    let server = Server::initialised();
    certify(&server, "root", None);
    certify(&server, "stranger", None);
    certify(&server, "data/server", Some("root"));
    certify(&server, "client", Some("root"));
    server.write("data/postgresql.auto.conf", "ssl = on\nssl_ca_file = '../root.crt'");
    server.write(
        "data/pg_hba.conf",
        "hostssl postgres all 127.0.0.1/32 scram-sha-256\nhostssl template1 all 127.0.0.1/32 cert",
    );
    server.start();

    let connect = |host: &str, rest: &str| {
        let rest = rest.replace('~', server.home.to_str().unwrap());
        Ledger::connect(format!("postgres://ledger:{PASSWORD}@{host}:{}/{rest}", server.port))
    };
    let accepted = [
        (
            "localhost",
            "postgres?sslmode=verify-full&sslrootcert=~/root.crt&channel_binding=require",
        ),
        ("127.0.0.1", "postgres?sslmode=verify-ca&sslrootcert=~/root.crt"),
        ("127.0.0.1", "postgres?sslmode=require"),
        ("127.0.0.1", "postgres"),
        ("127.0.0.1", "template1?sslcert=~/client.crt&sslkey=~/client.key"),
    ];
    for (start, (host, rest)) in (0..).step_by(200).zip(accepted) {
        fill(&connect(host, rest).unwrap().scope("s"), start..start + 200);
    }
    for (host, rest, why) in [
        ("127.0.0.1", "postgres?sslmode=verify-full&sslrootcert=~/root.crt", "not valid for name"),
        ("localhost", "postgres?sslmode=verify-full", "UnknownIssuer"),
        ("localhost", "postgres?sslrootcert=~/stranger.crt", "UnknownIssuer"),
        ("localhost", "postgres?sslmode=require&sslrootcert=~/stranger.crt", "UnknownIssuer"),
        ("localhost", "postgres?sslmode=verify-ca", "verify-full"),
        ("localhost", "postgres?sslmode=verify-ca&sslrootcert=~/missing", "sslrootcert"),
        ("localhost", "postgres?sslmode=disable", "no encryption"),
        ("localhost", "template1", "client certificate"),
    ] {
        let error = connect(host, rest).unwrap_err().to_string();
        assert!(error.contains(why), "{rest}: {error}");
    }
}

#[test]
fn a_version_1_certificate_serves_where_nothing_is_verified() {
    let server = Server::initialised();
    server.write("data/server.key", include_str!("version-1.pem"));
    server.write("data/server.crt", include_str!("version-1.pem"));
    server.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
    for version in ["TLSv1.2", "TLSv1.3"] {
        let settings = format!("ssl = on\nssl_max_protocol_version = '{version}'");
        server.write("data/postgresql.auto.conf", &settings);
        server.start();
        for mode in ["sslmode=require&channel_binding=require", "ssl=true", "sslmode=prefer"] {
            Ledger::connect(format!("{}&{mode}", server.url("s"))).unwrap();
        }
        assert!(Ledger::connect(server.url("s") + "&sslmode=verify-full").is_err());
        server.crash();
    }
}

#[test]
fn a_server_without_tls_is_refused_when_tls_is_required() {
    for mode in ["&sslmode=require", "&ssl=true"] {
        let refused = Ledger::connect(crate::site::Site::new().url() + mode);
        assert_matches!(refused, Err(Error::Io(why)) if why.to_string().contains("support TLS"));
    }
}
