//! One module for each command, with its arguments.

pub mod bench;
pub mod copy;
pub mod each;
pub mod expire;
pub mod export;
pub mod list;
pub mod reconcile;
pub mod resolve;
pub mod run;
pub mod show;
pub mod stats;
pub mod upkeep;
