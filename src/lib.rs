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
//! | acknowledge now and work later | [`Scope::accept`], [`Scope::serve`] |
//! | consume a queue that redelivers | [`worker`] |
//! | commit with your own database | [`receipt`] |
//! | resume work of several steps | [`Ctx::step`] |
//! | look after a ledger | [`Ledger::stats`], [`Ledger::verify`], [`Ledger::backup`] |
//! | test your own code | [`Ledger::temporary`], [`ManualClock`] |
//!
//! A name that ends in `_async` is the same call for async code. It works on any runtime, and awaits
//! whatever its twin would block on.

#![warn(clippy::unwrap_used, clippy::expect_used)]

mod api;
#[cfg(feature = "reqwest")]
pub mod client;
mod clock;
mod disk;
mod driver;
mod error;
#[cfg(feature = "http")]
pub mod http;
/// The command line reads and writes what the layer stores, and needs no server for that.
#[cfg(all(feature = "cli", not(feature = "http"), not(doctest)))]
#[doc(hidden)]
pub mod http {
    mod caller;
    mod message;

    pub use caller::caller_scope_name;
    pub use message::{decode_request, decode_response, encode_response};
}
mod proto;
pub mod receipt;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod sim;
mod store;
mod telemetry;
mod value;
pub mod worker;

// Only the NATS example uses it. This tells Cargo that the dependency is meant.
#[cfg(feature = "nats-example")]
use async_nats as _;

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

/// Compiles and runs the Rust blocks of the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$condition:meta])? $name:ident: $path:literal,)*) => {$(
            $(#[$condition])?
            #[doc = include_str!(concat!("../", $path))]
            mod $name {}
        )*};
    }

    pages! {
        readme: "README.md",
        architecture: "docs/architecture.md",
        benchmarks: "docs/benchmarks.md",
        cli: "docs/cli.md",
        damage: "docs/damage.md",
        fingerprints: "docs/fingerprints.md",
        format: "docs/format.md",
        guarantees: "docs/guarantees.md",
        #[cfg(feature = "http")]
        http: "docs/http.md",
        idempotency_policy: "docs/idempotency-policy.md",
        monitoring: "docs/monitoring.md",
        #[cfg(feature = "postgres")]
        postgres: "docs/postgres.md",
        recipes: "docs/recipes.md",
        shop: "docs/shop.md",
        testing: "docs/testing.md",
        tutorial: "docs/tutorial.md",
        workers: "docs/workers.md",
    }
}
