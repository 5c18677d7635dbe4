//! Records, operations and the state machine. Nothing here does I/O, reads a clock or takes a lock.

mod codec;
mod downstream;
mod history;
mod machine;
mod mark;
mod name;
mod op;
mod payload;
mod policy;
mod queue;
mod record;
mod state;
mod time;
mod timeline;
mod view;

pub(crate) use codec::{Malformed, decode, decode_prefix, encode};
pub(crate) use downstream::Downstream;
pub use history::{Event, Reason};
pub(crate) use machine::{Decision, Facts, Gate, Growth, Write, decide, distrust, observe};
pub(crate) use mark::Mark;
pub(crate) use name::{Name, NameRef, ScopePath};
pub(crate) use op::{Action, Answer, Examination, Grant, Op, Terms, Verdict};
pub(crate) use payload::Codec;
pub use payload::{Fingerprint, Payload};
pub(crate) use policy::Policy;
pub(crate) use queue::{QueuePlace, Selection};
pub(crate) use record::{MAX_STEPS, Record, Ticket};
pub use state::{Cause, State};
pub(crate) use time::{Millis, NEVER, Reading, millis, millis_since_epoch, system_time};
pub(crate) use timeline::{Anchor, SameBoot, Timeline};
pub use view::{Entry, Status, Stored};
