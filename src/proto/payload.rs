//! Users' data as the ledger carries it. `value` holds the ways to make and read it.

use std::fmt;
use std::hash::{Hash, Hasher};

use bincode::{BorrowDecode, Decode, Encode};

/// A digest of a request, which tells a retry from another request under the same key.
///
/// `Display` gives the digest in hex. Fingerprints are stable across releases and platforms.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    pub(crate) version: u8,
    pub(crate) digest: [u8; 32],
    /// The same request's digest under version 1. `None` matches every record.
    pub(crate) version_1: Option<[u8; 32]>,
}

impl Fingerprint {
    pub(crate) const VERSION: u8 = 2;

    pub(crate) const fn stored(version: u8, digest: [u8; 32]) -> Self {
        Self { version, digest, version_1: Some(digest) }
    }

    /// Whether this request is a retry of the one that a key was `stored` for.
    ///
    /// Unlike `==`, it compares under the version of fingerprints that the key was stored with.
    pub fn matches(&self, stored: &Self) -> bool {
        let Some(version_1) = self.version_1 else {
            return true;
        };
        stored.digest == if stored.version < Self::VERSION { version_1 } else { self.digest }
    }
}

impl PartialEq for Fingerprint {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Fingerprint {}

impl Hash for Fingerprint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.digest.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fingerprint(v{}:{self})", self.version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Codec {
    Unavailable,
    Raw,
    MessagePack,
}

/// A result, a reason, a request or a recovery point, encoded for storage.
///
/// Calls that store something take a reference to any `Serialize` value, or a `Payload`:
///
/// ```
/// use onceledger::{Claim, Fingerprint, Ledger, Payload};
///
/// let pages = Ledger::temporary()?.scope("pages");
/// if let Claim::Granted(attempt) = pages.claim("report-7", Fingerprint::NONE)? {
///     attempt.complete(Payload::raw(b"%PDF-1.7"))?;
/// }
/// let Claim::Completed(stored) = pages.claim("report-7", Fingerprint::NONE)? else { panic!() };
/// assert_eq!(stored.bytes()?, b"%PDF-1.7");
/// # anyhow::Ok(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Payload {
    pub(crate) codec: Codec,
    pub(crate) bytes: Vec<u8>,
}

impl Payload {
    pub(crate) fn view(&self) -> Blob<'_> {
        Blob { codec: self.codec, bytes: &self.bytes }
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Payload({:?}, {} bytes)", self.codec, self.bytes.len())
    }
}

/// A payload inside a record.
#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(crate) struct Blob<'a> {
    pub codec: Codec,
    pub bytes: &'a [u8],
}

impl Blob<'_> {
    pub(crate) const UNAVAILABLE: Self = Self { codec: Codec::Unavailable, bytes: &[] };

    pub(crate) fn to_owned(self) -> Payload {
        Payload { codec: self.codec, bytes: self.bytes.to_vec() }
    }
}
