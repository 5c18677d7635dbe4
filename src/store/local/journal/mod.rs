//! The journal: a ring of segments, each a header and then a chain of frames.
//!
//! Every read and write here happens under the append lock, so no segment is recycled under a reader.

mod change;
mod frame;
mod header;
mod ring;
mod segment;
mod walk;

pub use self::change::{Change, Kind, Replaces};
pub use self::frame::FRAME_HEADER;
pub use self::header::{FIRST_FRAME, Header};
pub use self::ring::{Journal, RING, Usage};
pub use self::segment::Segment;
pub use self::walk::{Reader, Walk};
