//! Records as bytes, and the only calls into bincode.

use bincode::config::{self, Config};
use bincode::enc::write::Writer;
use bincode::error::EncodeError;
use bincode::{BorrowDecode, Encode};

use super::downstream::Downstream;
use super::name::NameRef;
use super::payload::Fingerprint;
use super::record::{Before, Phase, Record};
use super::time::NEVER;

const REQUEST: u8 = 1;
const STEP: u8 = 2;
const HISTORY: u8 = 3;
const FIRST_DOUBT: u8 = 4;
const FAILURE: u8 = 5;

/// A record's flags. Format 1 had only the first, so its records are valid as they stand.
mod flag {
    pub const QUEUED: u8 = 1;
    pub const CORRECTABLE: u8 = 2;
    /// The generation of its downstream key follows.
    pub const GENERATION: u8 = 4;
    /// How long its doubts stand follows.
    pub const FORGETS: u8 = 8;
    /// Its lane and its place there follow.
    pub const IN_LANE: u8 = 16;
    pub const WAS_LATE: u8 = 32;
    pub const ALL: u8 = 63;
}

/// Bytes that are not what they should be.
#[derive(Debug)]
pub(crate) struct Malformed;

fn config() -> impl Config {
    config::standard().with_limit::<{ 1 << 30 }>()
}

struct Append<'a>(&'a mut Vec<u8>);

impl Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

#[inline]
pub(crate) fn encode(value: impl Encode, out: &mut Vec<u8>) {
    // Only the writer could fail, and this one cannot.
    let _ = bincode::encode_into_writer(value, Append(out), config());
}

/// Decodes a value off the front of `bytes`.
#[inline]
pub(crate) fn decode_prefix<'a, T: BorrowDecode<'a, ()>>(
    bytes: &mut &'a [u8],
) -> Result<T, Malformed> {
    let (value, used) =
        bincode::borrow_decode_from_slice(bytes, config()).map_err(|_| Malformed)?;
    *bytes = &bytes[used..];
    Ok(value)
}

pub(crate) fn decode<'a, T: BorrowDecode<'a, ()>>(mut bytes: &'a [u8]) -> Result<T, Malformed> {
    let value = decode_prefix(&mut bytes)?;
    bytes.is_empty().then_some(value).ok_or(Malformed)
}

#[expect(clippy::cast_possible_truncation, reason = "payloads are limited to 256 MiB")]
#[inline]
fn extension(tag: u8, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[tag, 0, 0, 0, 0]);
    let start = out.len();
    fill(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}

impl<'a> Record<'a> {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.name.as_bytes());
        out.push(self.fingerprint.version);
        out.extend_from_slice(&self.fingerprint.digest);
        let age = self.since.wrapping_sub(self.created);
        let times = (self.created, age, self.retention);
        let has_generation = self.downstream != Downstream::Format1;
        let flags = (u8::from(self.queued) * flag::QUEUED)
            | (u8::from(self.correctable) * flag::CORRECTABLE)
            | (u8::from(has_generation) * flag::GENERATION)
            | (u8::from(self.forget_after != NEVER) * flag::FORGETS)
            | (u8::from(self.in_lane.is_some()) * flag::IN_LANE)
            | (u8::from(self.was_late) * flag::WAS_LATE);
        encode((&self.phase, self.attempt, self.token, times, flags), out);
        if has_generation {
            encode(self.downstream.generation(), out);
        }
        if self.forget_after != NEVER {
            encode(self.forget_after, out);
        }
        if let Some(lane) = self.in_lane {
            encode(lane, out);
        }

        if let Some(request) = self.request {
            extension(REQUEST, out, |out| encode(request, out));
        }
        for step in &self.steps {
            extension(STEP, out, |out| encode(step, out));
        }
        extension(HISTORY, out, |out| {
            for transition in &self.history {
                encode(transition, out);
            }
        });
        if let Some(first_doubt) = self.first_doubt {
            extension(FIRST_DOUBT, out, |out| encode(first_doubt, out));
        }
        if let Some(failure) = self.failure {
            extension(FAILURE, out, |out| encode(failure, out));
        }
        for &(tag, bytes) in &self.unknown {
            extension(tag, out, |out| out.extend_from_slice(bytes));
        }
    }

    #[inline]
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (mut record, mut rest) = Self::decode_fixed(bytes)?;
        while !rest.is_empty() {
            let (&[tag, len @ ..], tail) = rest.split_first_chunk::<5>().ok_or(Malformed)?;
            let mut body;
            (body, rest) =
                tail.split_at_checked(u32::from_le_bytes(len) as usize).ok_or(Malformed)?;
            match tag {
                REQUEST => record.request = Some(decode(body)?),
                STEP => record.steps.push(decode(body)?),
                HISTORY => {
                    while !body.is_empty() {
                        record.history.push(decode_prefix(&mut body)?);
                    }
                }
                FIRST_DOUBT => record.first_doubt = Some(decode(body)?),
                FAILURE => record.failure = Some(decode(body)?),
                _ => record.unknown.push((tag, body)),
            }
        }
        // Format 1 did not keep the time of the first doubt. It cannot have been earlier than this.
        if matches!(record.phase, Phase::InDoubt { .. })
            || record.run().is_some_and(|run| matches!(run.before, Before::InDoubt { .. }))
        {
            record.first_doubt.get_or_insert(record.created);
        }
        Ok(record)
    }

    /// The record without its extensions: enough to file or replay it, but not to rewrite it.
    pub(crate) fn decode_brief(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Ok(Self::decode_fixed(bytes)?.0)
    }

    #[inline]
    fn decode_fixed(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Malformed> {
        let (name, rest) = NameRef::split(bytes).ok_or(Malformed)?;
        let (&[version, digest @ ..], mut rest) =
            rest.split_first_chunk::<33>().ok_or(Malformed)?;
        let (phase, attempt, token, times, flags): (_, _, _, _, u8) = decode_prefix(&mut rest)?;
        let (created, age, retention): (u64, u64, u64) = times;
        if flags > flag::ALL {
            return Err(Malformed);
        }
        let has = |flag| flags & flag != 0;
        let record = Self {
            attempt,
            token,
            created,
            since: created.wrapping_add(age),
            retention,
            queued: has(flag::QUEUED),
            correctable: has(flag::CORRECTABLE),
            was_late: has(flag::WAS_LATE),
            downstream: if has(flag::GENERATION) {
                Downstream::Generation(decode_prefix(&mut rest)?)
            } else {
                Downstream::Format1
            },
            forget_after: if has(flag::FORGETS) { decode_prefix(&mut rest)? } else { NEVER },
            in_lane: has(flag::IN_LANE).then(|| decode_prefix(&mut rest)).transpose()?,
            ..Self::new(name, Fingerprint::stored(version, digest), phase)
        };
        Ok((record, rest))
    }
}
