//! Real files and real processes, under damage, kills, freezes and a full disk.

mod backup;
mod damage;
#[cfg(target_os = "linux")]
mod full_disk;
mod golden;
#[cfg(target_os = "linux")]
mod linearizability;
#[cfg(target_os = "linux")]
mod mount;
#[cfg(unix)]
mod moves;
#[cfg(target_os = "linux")]
mod operators;
#[cfg(target_os = "linux")]
mod soak;
#[path = "../support/mod.rs"]
mod support;
