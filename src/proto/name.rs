//! What a record is filed under: a path of scopes and a key.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};

const MAX_KEY: usize = 1024;
const MAX_SCOPE: usize = 1024;

/// Ends every scope segment. UTF-8 never uses this byte, so no two paths share an encoding, and
/// a path is a prefix of exactly those nested in it.
const SEGMENT_END: u8 = 0xFF;

/// An encoded path of scopes. The empty path is the whole ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ScopePath(Vec<u8>);

impl ScopePath {
    pub(crate) fn join(&self, segment: &str) -> Result<Self> {
        if segment.is_empty() {
            return Err(Error::EmptyScope);
        }
        Error::check_size("scope path in bytes", self.0.len() + segment.len(), MAX_SCOPE)?;
        Ok(Self([&self.0, segment.as_bytes(), &[SEGMENT_END]].concat()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn name(&self, key: &[u8]) -> Result<Name> {
        if key.is_empty() {
            return Err(Error::EmptyKey);
        }
        Error::check_size("key in bytes", key.len(), MAX_KEY)?;
        Ok(self.name_unchecked(key))
    }

    /// The name of operations that act on the scope's queue, not on one key.
    pub(crate) fn queue_name(&self) -> Name {
        self.name_unchecked(&[])
    }

    #[expect(clippy::cast_possible_truncation, reason = "both lengths are bounded")]
    fn name_unchecked(&self, key: &[u8]) -> Name {
        let [a, b] = (self.0.len() as u16).to_le_bytes();
        let [c, d] = (key.len() as u16).to_le_bytes();
        let mut name: Arc<[u8]> = std::iter::repeat_n(0, 4 + self.0.len() + key.len()).collect();
        let (lengths, rest) = Arc::make_mut(&mut name).split_at_mut(4);
        let (scope, rest) = rest.split_at_mut(self.0.len());
        lengths.copy_from_slice(&[a, b, c, d]);
        scope.copy_from_slice(&self.0);
        rest.copy_from_slice(key);
        Name(name)
    }
}

/// An encoded name: the lengths of the scope path and the key, then both.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Name(Arc<[u8]>);

impl Name {
    pub(crate) fn view(&self) -> NameRef<'_> {
        NameRef(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct NameRef<'a>(&'a [u8]);

impl<'a> NameRef<'a> {
    /// Splits the name off the front of a record's bytes.
    pub(crate) fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let &[a, b, c, d] = bytes.first_chunk()?;
        let scope = usize::from(u16::from_le_bytes([a, b]));
        let key = usize::from(u16::from_le_bytes([c, d]));
        let (name, rest) = bytes.split_at_checked(4 + scope + key)?;
        Some((Self(name), rest))
    }

    pub(crate) fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn to_owned(self) -> Name {
        Name(self.0.into())
    }

    fn key_start(self) -> usize {
        4 + usize::from(u16::from_le_bytes([self.0[0], self.0[1]]))
    }

    pub(crate) fn scope(self) -> &'a [u8] {
        &self.0[4..self.key_start()]
    }

    pub(crate) fn key(self) -> &'a [u8] {
        &self.0[self.key_start()..]
    }

    fn segments(self) -> impl Iterator<Item = &'a [u8]> {
        let segments = self.scope().split(|&byte| byte == SEGMENT_END);
        segments.filter(|segment| !segment.is_empty())
    }

    pub(crate) fn path(self) -> Vec<String> {
        self.segments().map(|segment| String::from_utf8_lossy(segment).into_owned()).collect()
    }

    /// The paths of the scopes that its own scope is inside, outermost first.
    pub(crate) fn outer_scopes(self) -> impl Iterator<Item = &'a [u8]> {
        let scope = self.scope();
        let inner = &scope[..scope.len().saturating_sub(1)];
        memchr::memchr_iter(SEGMENT_END, inner).map(|end| &scope[..=end])
    }

    pub(crate) fn scope_path(self) -> ScopePath {
        ScopePath(self.scope().to_vec())
    }

    /// Where this key's [mark](super::Mark) is filed: outside every scope, under a digest, so that
    /// nothing of an expired key's text is kept.
    pub(crate) fn mark_name(self) -> Name {
        let digest = Sha256::new().chain_update(b"\x02M").chain_update(self.0).finalize();
        ScopePath::default().name_unchecked(&digest[..16])
    }

    pub(crate) fn is_mark(self) -> bool {
        self.scope().is_empty()
    }

    pub(crate) fn top_scope(self) -> &'a [u8] {
        self.segments().next().unwrap_or_default()
    }
}
