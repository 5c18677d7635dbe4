//! The `onceledger` binary, as its users run it. The commands that it wraps are `sh` scripts,
//! except in `windows`, which has those tests for `cmd`.

mod clocks;
#[cfg(unix)]
mod each;
#[cfg(unix)]
mod failures;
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
#[path = "../support/mod.rs"]
mod support;
mod upkeep;
mod usage;
#[cfg(windows)]
mod windows;
