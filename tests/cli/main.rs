//! The `onceledger` binary, as its users run it. The commands that it wraps are `sh` scripts,
//! except in `windows`, which has those tests for `cmd`.

mod clocks;
#[cfg(unix)]
mod each;
#[cfg(unix)]
mod failures;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod kills;
mod looking;
mod mending;
mod novelty;
mod reconcile;
#[cfg(unix)]
mod run;
#[cfg_attr(windows, allow(dead_code, reason = "some of it is for `sh` scripts"))]
mod site;
#[cfg(unix)]
mod stores;
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
mod usage;
#[cfg(windows)]
mod windows;

/// Where the tests in `stores` run.
#[cfg(unix)]
fn new_site() -> site::Site {
    site::Site::new()
}
