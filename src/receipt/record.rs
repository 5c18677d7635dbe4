//! A receipt's id and contents, as bytes.
//!
//! An id is each scope's name followed by `0xFF`, then `0xFE`, then the key. UTF-8 uses neither
//! byte, so ids never collide, and those of a scope and its inner scopes share a prefix.
//!
//! A receipt is a version byte; the attempt's number, its token, and the key's creation time in
//! milliseconds, each a little-endian `u64`; and the result, which is empty if unavailable.

use std::time::UNIX_EPOCH;

use super::Error;
use crate::{Ctx, Payload, Scope, Status};

const VERSION: u8 = 1;
const END_OF_SCOPE: u8 = 0xFF;
const START_OF_KEY: u8 = 0xFE;

pub(super) fn prefix(scope: &Scope) -> Vec<u8> {
    scope.path().iter().flat_map(|name| name.bytes().chain([END_OF_SCOPE])).collect()
}

pub(super) fn id(ctx: &Ctx) -> Vec<u8> {
    [&prefix(ctx.scope())[..], &[START_OF_KEY], ctx.key()].concat()
}

/// The scope and the key that `rest` names: an id without the prefix of `outer`.
pub(super) fn locate<'a>(outer: &Scope, rest: &'a [u8]) -> Option<(Scope, &'a [u8])> {
    let (path, key) = rest.split_at(rest.iter().position(|&byte| byte == START_OF_KEY)?);
    let mut names = path.split(|&byte| byte == END_OF_SCOPE).filter(|name| !name.is_empty());
    let inner = |scope: Scope, name| Some(scope.scope(str::from_utf8(name).ok()?));
    Some((names.try_fold(outer.clone(), inner)?, &key[1..]))
}

/// Which attempt, at which use of a key. A key that has been absent starts a new use.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    attempt: u64,
    token: u64,
    created: u64,
}

impl Stamp {
    pub(super) fn of(status: &Status) -> Self {
        let created = status.created_at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let created = created.as_millis().try_into().unwrap_or(u64::MAX);
        Self { attempt: status.attempt.into(), token: status.token, created }
    }

    /// Two uses can begin in one millisecond, so the attempt must fit too: it is the latest, an
    /// earlier one, or one that a salvaged ledger has lost.
    pub(super) fn is_same_use_as(self, latest: Self) -> bool {
        self.created == latest.created
            && (self.token >= latest.token || self.attempt < latest.attempt)
    }
}

pub(super) fn encode(stamp: Stamp, result: &Payload) -> Vec<u8> {
    let numbers = [stamp.attempt, stamp.token, stamp.created].map(u64::to_le_bytes);
    [&[VERSION], numbers.as_flattened(), result.bytes().unwrap_or_default()].concat()
}

pub(super) fn decode(bytes: &[u8]) -> Result<(Stamp, Payload), Error> {
    let Some(([VERSION, numbers @ ..], result)) = bytes.split_first_chunk::<25>() else {
        return Err(Error::Unreadable);
    };
    let (numbers, _) = numbers.as_chunks();
    let [attempt, token, created] = [0, 1, 2].map(|index| u64::from_le_bytes(numbers[index]));
    let result =
        if result.is_empty() { Payload::unavailable() } else { Payload::from_encoded(result) };
    Ok((Stamp { attempt, token, created }, result))
}
