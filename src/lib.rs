//! An embedded, durable idempotency ledger.
//!
//! Claim a key before doing something that cannot be undone, record the result, and hand that
//! result to every retry. A ledger is a directory, which any number of processes can share.
//!
//! ```
//! use onceledger::{Fingerprint, Ledger, Outcome};
//!
//! # fn charge(_: &(&str, u32), _: &str) -> std::io::Result<String> { Ok("receipt-1".into()) }
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("payments.ledger");
//! let charges = Ledger::open(path)?.scope("charges");
//! let order = ("tea", 450);
//!
//! let ran = charges.run("order-7", Fingerprint::of(&order)?, |ctx| {
//!     let receipt = charge(&order, ctx.downstream_key())?; // an error here means "unknown"
//!     anyhow::Ok(Outcome::Done(receipt))
//! })?;
//! assert_eq!(ran.value, "receipt-1");
//! # anyhow::Ok(())
//! ```
//!
//! A timeout or a crash does not mean that the work failed. Its key is *in doubt*, and by default
//! the work never runs again until someone finds out what happened.
//!
//! | to | see |
//! |---|---|
//! | run work once | [`Scope::run`] |
//! | claim and settle by hand | [`Scope::claim`], [`Attempt`], [`Batch`] |
//! | resolve doubts | [`Doubt`], [`Scope::reconcile_with`], [`Scope::retry_doubts`] |
//! | acknowledge now and work later | [`Scope::accept`], [`Scope::take`] |
//! | consume a queue that redelivers | [`worker`] |
//! | commit with your own database | [`receipt`] |
//! | resume work of several steps | [`Ctx::step`] |
//! | look after a ledger | [`Ledger::stats`], [`Ledger::verify`], [`Ledger::backup`] |
//! | test your own code | [`Ledger::temporary`], [`ManualClock`] |
//!
//! Every call that can wait has an `_async` twin, which works on any runtime and never blocks it.

#![warn(clippy::unwrap_used, clippy::expect_used)]

mod api;
mod clock;
mod disk;
mod driver;
mod error;
#[cfg(feature = "http")]
pub mod http;
mod proto;
pub mod receipt;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod sim;
mod store;
mod telemetry;
mod value;
pub mod worker;

pub use api::{
    Acceptance, Attempt, Batch, Builder, Claim, Ctx, Doubt, Ledger, List, Outcome, Ran, Reconciled,
    Reconciler, Request, Resolution, RunError, Scope, ScopeStats, Stats, Task,
};
pub use clock::ManualClock;
pub use error::{Damage, DecodeError, Error, Result};
pub use proto::{Cause, Entry, Event, Fingerprint, Payload, Reason, State, Status, Stored};
pub use store::{Salvage, Verification};
pub use value::IntoPayload;

/// A [retention](Scope::retention) that never ends.
pub const FOREVER: std::time::Duration = std::time::Duration::MAX;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/recipes.md")]
struct Recipes;
