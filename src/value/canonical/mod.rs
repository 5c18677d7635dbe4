//! The canonical bytes that fingerprints hash. `docs/fingerprints.md` specifies them.

mod number;
mod walk;

pub(super) use walk::walk;

pub(super) mod tag {
    pub const NONE: u8 = b'n';
    pub const SOME: u8 = b'?';
    pub const UNIT: u8 = b'u';
    pub const FALSE: u8 = b'f';
    pub const TRUE: u8 = b't';
    pub const NON_NEGATIVE: u8 = b'+';
    pub const NEGATIVE: u8 = b'-';
    pub const FLOAT: u8 = b'.';
    pub const DECIMAL: u8 = b'd';
    pub const TEXT: u8 = b's';
    pub const BYTES: u8 = b'b';
    pub const VARIANT: u8 = b'v';
    pub const LIST: u8 = b'[';
    pub const SET: u8 = b'(';
    pub const MAP: u8 = b'{';
    pub const END: u8 = b';';
}

/// Which differences between two values count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Rules {
    #[default]
    Current,
    /// Those that keys from format 1 are still compared under.
    Version1,
    /// The current ones, but with every sequence taken for a set.
    AnyOrder,
}

/// Canonical bytes under construction.
#[derive(Default)]
pub(super) struct Canon {
    pub bytes: Vec<u8>,
    rules: Rules,
    /// Whether the value has anything that version 1 wrote in another way.
    pub differs_in_version_1: bool,
    /// The members of every unordered container that is still open, innermost last.
    members: Vec<Member>,
    scratch: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Member {
    start: usize,
    /// Where the part that it sorts by ends.
    key_end: usize,
    end: usize,
}

impl Canon {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let (members, scratch) = (Vec::with_capacity(16), Vec::with_capacity(capacity.min(1024)));
        Self { bytes: Vec::with_capacity(capacity), members, scratch, ..Self::default() }
    }

    /// Called at something that version 1 wrote in another way. True to write it in today's.
    fn diverge(&mut self) -> bool {
        self.differs_in_version_1 = true;
        self.rules != Rules::Version1
    }

    #[expect(clippy::cast_possible_truncation, reason = "LEB128 takes seven bits at a time")]
    pub(super) fn number(&mut self, tag: u8, mut number: u128) {
        self.bytes.push(tag);
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    pub(super) fn string(&mut self, tag: u8, bytes: &[u8]) {
        self.number(tag, bytes.len() as u128);
        self.bytes.extend_from_slice(bytes);
    }

    /// Opens a container, and gives the mark that closes it.
    pub(super) fn open(&mut self, tag: u8) -> usize {
        self.bytes.push(tag);
        self.members.len()
    }

    /// Notes that the bytes from `start` on are one member of an unordered container.
    pub(super) fn member(&mut self, start: usize, key_end: usize) {
        let end = self.bytes.len();
        self.members.push(Member { start, key_end, end });
    }

    /// Sorts the members noted since `mark`. Equal keys keep their order, on which the meaning
    /// of a repeated JSON key depends.
    pub(super) fn close(&mut self, mark: usize) {
        let members = &mut self.members[mark..];
        // Keys are short and differ early, so comparing them by the byte beats a call to `memcmp`.
        let key = |member: &Member| self.bytes[member.start..member.key_end].iter();
        if !members.is_sorted_by(|a, b| key(a).le(key(b))) {
            let start = members[0].start;
            members.sort_by(|a, b| key(a).cmp(key(b)));
            self.scratch.clear();
            for member in &*members {
                self.scratch.extend_from_slice(&self.bytes[member.start..member.end]);
            }
            self.bytes[start..].copy_from_slice(&self.scratch);
        }
        self.members.truncate(mark);
        self.bytes.push(tag::END);
    }
}
