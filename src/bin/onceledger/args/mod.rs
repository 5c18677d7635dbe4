//! The arguments that several commands share.

mod global;
mod key;
mod selection;

pub use global::Global;
pub use key::{KeyArg, KeySpelling, ScopeArg, no_such_key, scope_at};
pub use selection::{Period, Selection};
