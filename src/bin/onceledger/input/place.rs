//! Where a row is in its file, and how long it may be.

use std::fmt;

pub const MAX_ROW: usize = 16 << 20;
pub const MAX_KEY: usize = 1024;

/// Where a row begins in its file, counting from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bincode::Encode, bincode::Decode)]
pub enum Place {
    Line(u64),
    /// Of a JSON array.
    Item(u64),
}

impl Place {
    pub fn number(self) -> u64 {
        let (Self::Line(number) | Self::Item(number)) = self;
        number
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Item(number) => write!(f, "item {number}"),
        }
    }
}
