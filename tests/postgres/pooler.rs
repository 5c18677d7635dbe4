//! Behind PgBouncer in transaction mode, where no two transactions need share a session.

use std::net::TcpStream;

use onceledger::{Ledger, Request};

use crate::harness::server::{PASSWORD, Undertaker, free_port, run, unprivileged, url_at};
use crate::site::{SERVER, Site};
use crate::support::{eventually, fill};

#[test]
fn ledgers_share_a_transaction_pooler() {
    let (port, server_port) = (free_port(), SERVER.port);
    SERVER.write("users", &format!("\"ledger\" \"{PASSWORD}\""));
    SERVER.write(
        "pooler.ini",
        &format!(
            "[databases]\npostgres = host=127.0.0.1 port={server_port}\n\
            [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
            auth_type = scram-sha-256\nauth_file = users\npidfile = pooler.pid\n\
            logfile = pooler.log\npool_mode = transaction\ndefault_pool_size = 3\n\
            min_pool_size = 3\nserver_round_robin = 1\n"
        ),
    );
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    run(unprivileged("pgbouncer")
        .env("PATH", path)
        .current_dir(&SERVER.home)
        .args(["-d", "pooler.ini"]));
    eventually("the pooler listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let pid_file = SERVER.home.join("pooler.pid");
    let pid = || std::fs::read_to_string(&pid_file).unwrap_or_default();
    eventually("the pooler has said who it is", || !pid().is_empty());
    let _undertaker = Undertaker::new(r#"kill "$1""#, &[pid().trim().as_ref()]);

    std::thread::scope(|threads| {
        for site in [(); 4].map(|()| Site::new()) {
            threads.spawn(move || {
                let ledger = Ledger::connect(url_at(port, &site.schema)).unwrap();
                let scope = ledger.scope("s");
                (0..50).for_each(|key| fill(&scope, key..key + 1));
                scope.accept("item", Request::stored(&7).unwrap()).unwrap();
                scope.take(1).unwrap().remove(0).complete(&()).unwrap();
                let report = ledger.verify().unwrap();
                assert!(report.is_sound() && report.records == 51);
            });
        }
    });
}
