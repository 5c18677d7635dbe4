//! The arguments that several commands share.

mod columns;
mod global;
mod key;
mod selection;

pub use columns::{Columns, downstream_id};
pub use global::Global;
pub use key::{KeySpelling, ScopeArg, ScopeNames, no_such_key, scope_at};
pub use selection::{Period, Selection};
