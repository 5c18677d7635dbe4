//! The ways to make and read a [`Payload`].

use std::any::type_name;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::canonical::{Rules, walk};
use super::nesting;
use crate::error::{DecodeError, Error, Result};
use crate::proto::{Codec, Payload};

impl Payload {
    /// Encodes a value as MessagePack with field names, so that it survives changes to its type.
    ///
    /// # Errors
    ///
    /// [`Error::Encode`] if the value's `Serialize` fails, and [`Error::TooDeep`] past 128 levels.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let mut bytes = Vec::with_capacity(64 + nesting::check(value)?);
        // serde decodes flattened and untagged values as human-readable, whatever the format.
        let mut encoder =
            rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable();
        value.serialize(&mut encoder).map_err(|error| Error::Encode(error.to_string()))?;
        let codec = Codec::MessagePack;
        Ok(Self { codec, bytes })
    }

    /// Encodes a value, and checks that it decodes to the same value.
    ///
    /// # Errors
    ///
    /// As for [`encode`](Self::encode), and [`Error::NotReplayable`] if it does not.
    pub fn encode_checked<T: Serialize + DeserializeOwned>(value: &T) -> Result<Self> {
        let payload = Self::encode(value)?;
        if let Ok(replayed) = payload.decode::<T>() {
            // serde hides some sets among sequences, and those can come back in another order.
            for rules in [Rules::Current, Rules::AnyOrder] {
                if walk(&replayed, rules)?.bytes == walk(value, rules)?.bytes {
                    return Ok(payload);
                }
            }
        }
        Err(Error::NotReplayable { type_name: type_name::<T>() })
    }

    /// Bytes that are stored and replayed untouched.
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self { codec: Codec::Raw, bytes: bytes.into() }
    }

    /// A payload that was [encoded](Self::encode) earlier, from its [`bytes`](Self::bytes). They
    /// are not checked until it is decoded.
    ///
    /// ```
    /// use onceledger::Payload;
    ///
    /// let kept = Payload::encode(&("tea", 450))?.into_bytes()?;
    /// assert_eq!(Payload::from_encoded(kept).decode::<(&str, u32)>()?, ("tea", 450));
    /// assert!(Payload::from_encoded([0xc1]).decode::<u32>().is_err());
    /// # anyhow::Ok(())
    /// ```
    pub fn from_encoded(bytes: impl Into<Vec<u8>>) -> Self {
        Self { codec: Codec::MessagePack, bytes: bytes.into() }
    }

    /// No result. The key settles, and its retries learn only that.
    pub fn unavailable() -> Self {
        Self { codec: Codec::Unavailable, bytes: Vec::new() }
    }

    /// Whether there is anything to read.
    pub fn is_available(&self) -> bool {
        self.codec != Codec::Unavailable
    }

    /// Whether it was made by [`raw`](Self::raw).
    pub fn is_raw(&self) -> bool {
        self.codec == Codec::Raw
    }

    /// The bytes as stored.
    ///
    /// # Errors
    ///
    /// [`Error::ResultUnavailable`] if the result was never saved.
    pub fn bytes(&self) -> Result<&[u8]> {
        self.is_available().then_some(&*self.bytes).ok_or(Error::ResultUnavailable)
    }

    /// Takes the bytes as stored.
    ///
    /// # Errors
    ///
    /// As for [`bytes`](Self::bytes).
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        self.bytes()?;
        Ok(self.bytes)
    }

    /// Decodes the value.
    ///
    /// # Errors
    ///
    /// [`Error::ResultUnavailable`] if the result was never saved. [`Error::Decode`], which
    /// carries the bytes, if they are raw or do not fit `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let bytes = self.bytes()?;
        let fail = |detail| {
            Error::Decode(Box::new(DecodeError {
                type_name: type_name::<T>(),
                bytes: bytes.to_vec(),
                detail,
            }))
        };
        if self.is_raw() {
            return Err(fail("the bytes were saved raw; read them with `bytes`".to_owned()));
        }
        let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes).with_human_readable();
        // An enum variant with fields takes two of MessagePack's levels.
        decoder.set_max_depth(2 * nesting::MAX_DEPTH + 2);
        T::deserialize(&mut decoder).map_err(|error| fail(error.to_string()))
    }
}

/// What can be stored: a reference to any `Serialize` value, or a ready [`Payload`].
pub trait IntoPayload {
    /// Encodes it.
    ///
    /// # Errors
    ///
    /// As for [`Payload::encode`].
    fn into_payload(self) -> Result<Payload>;

    /// About how much new memory encoding it will take.
    #[doc(hidden)]
    fn cost(&self) -> usize {
        0
    }
}

impl<T: Serialize + ?Sized> IntoPayload for &T {
    fn into_payload(self) -> Result<Payload> {
        Payload::encode(self)
    }

    fn cost(&self) -> usize {
        nesting::check(*self).unwrap_or(0)
    }
}

impl IntoPayload for Payload {
    fn into_payload(self) -> Result<Payload> {
        Ok(self)
    }
}

/// A failure to encode settles the key without its result, like any other.
impl IntoPayload for Result<Payload> {
    fn into_payload(self) -> Result<Payload> {
        self
    }
}
