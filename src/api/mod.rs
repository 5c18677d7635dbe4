//! The public API. Each call is written once over a [`Mode`](crate::driver::Mode), and its
//! blocking and async forms are thin twins.

mod admin;
mod attempt;
mod batch;
mod builder;
mod claim;
#[cfg(feature = "postgres")]
mod connect;
mod ctx;
mod doubt;
mod held;
mod hold;
mod hook;
mod inbox;
mod ledger;
mod list;
mod lookup;
mod open;
mod outcome;
mod queue;
mod reconcile;
mod request;
mod run;
mod scope;
mod stats;

pub use attempt::Attempt;
pub use batch::Batch;
pub use builder::Builder;
pub use claim::Claim;
pub use ctx::Ctx;
pub use doubt::Doubt;
pub use hook::Resolution;
pub use ledger::Ledger;
pub use list::List;
pub(crate) use outcome::as_source;
pub use outcome::{Outcome, Ran, RunError};
pub use queue::Acceptance;
pub use reconcile::{Reconciled, Reconciler};
pub use request::Request;
pub use run::Task;
pub use scope::Scope;
pub use stats::{ScopeStats, Stats};

use crate::error::Error;

const UNEXPECTED: Error = Error::Internal("the store gave an answer to another question");
