//! Real namespaces, in which the uptime is shifted or the boot id is hidden.

#![cfg(target_os = "linux")]

use crate::site::{Finished, Site};

const RUN: &str = "run --key k --retention 7d -- sh -c 'echo x >> effects'";

/// Runs the key in new namespaces, after `setup` has run in them.
fn run_unshared(site: &Site, namespaces: &str, setup: &str) {
    let script = format!("{setup} && exec \"$0\" {RUN}");
    let mut command = site.program("unshare");
    command.args(namespaces.split_whitespace());
    command.args(["--fork", "sh", "-c", &script, env!("CARGO_BIN_EXE_onceledger")]);
    Finished::of(command.spawn().unwrap()).exits(0);
}

#[test]
#[ignore = "it makes namespaces, which takes root"]
fn the_uptime_of_a_time_namespace_expires_nothing() {
    for is_service_running in [false, true] {
        let site = Site::new();
        let service = is_service_running.then(|| site.scope());
        for namespaces in ["", "-T --boottime 700000", "", "-T --boottime 1400000", "-T"] {
            run_unshared(&site, namespaces, "true");
            assert!(service.iter().all(|scope| scope.get("k").unwrap().is_some()));
        }
        assert_eq!(site.effects().len(), 1);
    }
}

#[test]
#[ignore = "it makes namespaces, which takes root"]
fn a_ledger_works_where_the_boot_id_is_hidden() {
    let hide = "mount -t proc -o subset=pid proc /proc && [ ! -e /proc/sys ]";
    let site = Site::new();
    for (namespaces, setup) in
        [("-mp", hide), ("", "true"), ("-mp", hide), ("-mpT --boottime 700000", hide)]
    {
        run_unshared(&site, namespaces, setup);
    }
    assert_eq!(site.effects().len(), 1);
}
