//! A receipt's id and contents, as bytes.
//!
//! An id is each scope's name followed by `0xFF`, then `0xFE`, then the key. UTF-8 uses neither
//! byte, so ids never collide, and those of a scope and its inner scopes share a prefix.
//!
//! A receipt is a version byte, some little-endian `u64`s, and the result, which is empty if it is
//! unavailable. Version 1 has three numbers: the attempt's number, its token, and when the key was
//! created. Version 2 adds how often the key had been expired and when its retention ends, and then
//! the 32 bytes of its fingerprint and a byte that is 1 if the result is raw. Times are the ledger's, in milliseconds.

use super::error::Error;
use crate::proto::{Downstream, Millis, Name, ScopePath};
use crate::{Ctx, Payload, Scope};

const END_OF_SCOPE: u8 = 0xFF;
const START_OF_KEY: u8 = 0xFE;

pub(super) fn prefix(scope: &Scope) -> Vec<u8> {
    scope.path().iter().flat_map(|name| name.bytes().chain([END_OF_SCOPE])).collect()
}

pub(super) fn id(ctx: &Ctx) -> Vec<u8> {
    [&prefix(ctx.scope())[..], &[START_OF_KEY], ctx.key()].concat()
}

/// The key that an id stands for.
pub(super) fn name(id: &[u8]) -> Option<Name> {
    let (path, key) = id.split_at(id.iter().position(|&byte| byte == START_OF_KEY)?);
    let mut names = path.split(|&byte| byte == END_OF_SCOPE).filter(|name| !name.is_empty());
    let inner = |path: ScopePath, name| path.join(str::from_utf8(name).ok()?).ok();
    names.try_fold(ScopePath::default(), inner)?.name(&key[1..]).ok()
}

/// Which attempt wrote a receipt, at which use of its key. A key that has been absent starts a new
/// use.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    attempt: u64,
    token: u64,
    created: Millis,
    generation: u64,
    /// The ledger keeps the key until this time at least, unless it is expired by hand.
    kept_until: Millis,
    /// Version 1 did not keep it.
    fingerprint: Option<[u8; 32]>,
}

/// What a receipt means to the attempt that finds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bearing {
    /// It proves that the attempt's work is done.
    Proof,
    /// It is from an earlier use of the key, which has ended.
    Leftover,
    /// The ledger has lost the key, which belongs to another request.
    OtherRequest,
}

impl Stamp {
    pub(super) fn of(ctx: &Ctx) -> Self {
        let terms = ctx.terms();
        Self {
            attempt: ctx.attempt().into(),
            token: ctx.token(),
            created: terms.created,
            generation: terms.downstream.generation().into(),
            kept_until: terms.granted.saturating_add(terms.retention),
            fingerprint: Some(*terms.fingerprint.as_bytes()),
        }
    }

    pub(super) fn bearing_on(self, ctx: &Ctx) -> Bearing {
        let latest = Self::of(ctx);
        // Two uses can begin in one millisecond, so the attempt must fit too: it is the latest, an
        // earlier one, or one that a salvaged ledger has lost.
        let is_same_use = (self.created, self.generation) == (latest.created, latest.generation)
            && (self.token >= latest.token || self.attempt < latest.attempt);
        // Format 1 did not count expiries. It began a new use only when it had ended the last.
        let was_ended =
            ctx.terms().downstream == Downstream::Format1 && self.created <= latest.created;
        if is_same_use {
            Bearing::Proof
        } else if was_ended
            || self.generation < latest.generation
            || self.kept_until <= latest.created
        {
            Bearing::Leftover
        } else if self.fingerprint.is_none_or(|digest| Some(digest) == latest.fingerprint) {
            Bearing::Proof
        } else {
            Bearing::OtherRequest
        }
    }

    /// Whether the key, which was absent at `now` after `generation` expiries, was meant to be.
    /// If not, the ledger has lost it, or a new use has begun since.
    pub(super) fn is_spent(self, generation: u32, now: Millis) -> bool {
        self.generation < generation.into() || self.kept_until <= now && self.created < now
    }
}

pub(super) fn encode(stamp: Stamp, result: &Payload) -> Vec<u8> {
    let Stamp { attempt, token, created, generation, kept_until, fingerprint } = stamp;
    let numbers = [attempt, token, created, generation, kept_until].map(u64::to_le_bytes);
    let (is_raw, result) = ([result.is_raw().into()], result.bytes().unwrap_or_default());
    [&[2], numbers.as_flattened(), &fingerprint.unwrap_or_default(), &is_raw, result].concat()
}

/// `retention` is for a receipt of version 1, which did not keep its own.
pub(super) fn decode(mut bytes: &[u8], retention: Millis) -> Result<(Stamp, Payload), Error> {
    fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Error> {
        let (first, rest) = bytes.split_first_chunk().ok_or(Error::Unreadable)?;
        *bytes = rest;
        Ok(*first)
    }
    let [version] = take(&mut bytes)?;
    let mut number = || take(&mut bytes).map(u64::from_le_bytes);
    let (attempt, token, created) = (number()?, number()?, number()?);
    let (generation, kept_until, fingerprint) = match version {
        1 => (0, created.saturating_add(retention), None),
        2 => (number()?, number()?, Some(take(&mut bytes)?)),
        _ => return Err(Error::Unreadable),
    };
    let result = match bytes {
        [1, raw @ ..] if version == 2 => Payload::raw(raw),
        _ => match bytes.get(usize::from(version == 2)..).ok_or(Error::Unreadable)? {
            [] => Payload::unavailable(),
            encoded => Payload::from_encoded(encoded),
        },
    };
    Ok((Stamp { attempt, token, created, generation, kept_until, fingerprint }, result))
}
