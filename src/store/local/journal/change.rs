//! One entry in a frame's body.

use crate::proto::NameRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The body is a record that is not settled.
    Unsettled = 1,
    /// The body is a settled record.
    Settled = 2,
    /// The body is the name of a key that is now absent.
    Delete = 3,
    /// The body is a top-level scope's name and what to add to its counters.
    Tally = 4,
}

/// The stored record that a change supersedes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replaces {
    Nothing,
    Settled,
    Unsettled { stamp: u64 },
}

#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub kind: Kind,
    pub hash: u64,
    /// Grows with every change. An attempt's token is the stamp of the change that began it.
    pub stamp: u64,
    pub replaces: Replaces,
    pub body: &'a [u8],
}

impl<'a> Change<'a> {
    pub const HEADER: usize = 29;

    pub fn size(&self) -> usize {
        Self::HEADER + self.body.len()
    }

    pub fn name(&self) -> Option<NameRef<'a>> {
        NameRef::split(self.body).map(|(name, _)| name)
    }

    #[expect(clippy::cast_possible_truncation, reason = "a record is under 1 GiB")]
    pub fn write(&self, out: &mut Vec<u8>) {
        let replaces = match self.replaces {
            Replaces::Nothing => 0,
            Replaces::Settled => u64::MAX,
            Replaces::Unsettled { stamp } => stamp,
        };
        let mut header = [0; Change::HEADER];
        header[0] = self.kind as u8;
        header[1..9].copy_from_slice(&self.hash.to_le_bytes());
        header[9..17].copy_from_slice(&self.stamp.to_le_bytes());
        header[17..25].copy_from_slice(&replaces.to_le_bytes());
        header[25..].copy_from_slice(&(self.body.len() as u32).to_le_bytes());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.body);
    }

    /// The change at the front of `bytes`.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (&kind, rest) = bytes.split_first()?;
        let (&hash, rest) = rest.split_first_chunk()?;
        let (&stamp, rest) = rest.split_first_chunk()?;
        let (&replaces, rest) = rest.split_first_chunk()?;
        let (&len, rest) = rest.split_first_chunk()?;
        Some(Self {
            kind: match kind {
                1 => Kind::Unsettled,
                2 => Kind::Settled,
                3 => Kind::Delete,
                4 => Kind::Tally,
                _ => return None,
            },
            hash: u64::from_le_bytes(hash),
            stamp: u64::from_le_bytes(stamp),
            replaces: match u64::from_le_bytes(replaces) {
                0 => Replaces::Nothing,
                u64::MAX => Replaces::Settled,
                stamp => Replaces::Unsettled { stamp },
            },
            body: rest.get(..u32::from_le_bytes(len) as usize)?,
        })
    }
}
