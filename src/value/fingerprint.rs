//! The ways to make a [`Fingerprint`].

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::canonical::{self, Rules};
use super::json;
use crate::error::Result;
use crate::proto::Fingerprint;

impl Fingerprint {
    /// No fingerprint: requests are told apart by key alone. It matches only itself.
    pub const NONE: Self = Self::stored(0, [0; 32]);

    /// Stored as [`NONE`](Self::NONE), but a retry of whatever its key was stored for.
    #[cfg(feature = "http")]
    pub(crate) const ANY: Self = Self { version_1: None, ..Self::NONE };

    /// The fingerprint of a value's meaning.
    ///
    /// The order of fields, maps and sets does not matter, nor do type names or integer widths.
    /// A field that is `None` is left out, so adding an optional field breaks no retry.
    ///
    /// ```
    /// use onceledger::Fingerprint;
    ///
    /// #[derive(serde::Serialize)]
    /// struct Order { item: &'static str, cents: u32 }
    /// #[derive(serde::Serialize)]
    /// struct OrderV2 { cents: u64, item: &'static str, coupon: Option<String> }
    ///
    /// assert_eq!(
    ///     Fingerprint::of(&Order { item: "tea", cents: 450 })?,
    ///     Fingerprint::of(&OrderV2 { cents: 450, item: "tea", coupon: None })?,
    /// );
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Encode`](crate::Error::Encode) if the value's `Serialize` fails, and
    /// [`TooDeep`](crate::Error::TooDeep) past 128 levels.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let walked = canonical::walk(value, Rules::Current)?;
        let fingerprint = Self::digest(b'V', &walked.bytes);
        if !walked.differs_in_version_1 {
            return Ok(fingerprint);
        }
        let earlier = Self::digest(b'V', &canonical::walk(value, Rules::Version1)?.bytes);
        Ok(fingerprint.formerly(earlier))
    }

    /// The fingerprint of exactly these bytes.
    pub fn of_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::digest(b'B', bytes.as_ref())
    }

    /// The fingerprint of JSON text, whatever its whitespace, key order, escapes and byte order
    /// mark. Numbers are compared by exact value, however long.
    ///
    /// ```
    /// use onceledger::Fingerprint;
    ///
    /// assert_eq!(
    ///     Fingerprint::of_json(br#"{"item": "tea", "cents": 450}"#)?,
    ///     Fingerprint::of_json(br#"{"cents":4.5e2,"item":"te\u0061"}"#)?,
    /// );
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidJson`](crate::Error::InvalidJson), and [`TooDeep`](crate::Error::TooDeep) past
    /// 128 levels.
    pub fn of_json(text: &[u8]) -> Result<Self> {
        Self::of_json_without(text, &[])
    }

    /// Like [`of_json`](Self::of_json), less the fields that change from one retry to the next.
    ///
    /// A plain name is a top-level field. A JSON Pointer reaches deeper, with `*` for every
    /// element of an array.
    ///
    /// ```
    /// use onceledger::Fingerprint;
    ///
    /// let noise = ["sent_at", "/items/*/trace"];
    /// assert_eq!(
    ///     Fingerprint::of_json_without(br#"{"items": [{"id": 1, "trace": "a"}], "sent_at": 5}"#, &noise)?,
    ///     Fingerprint::of_json_without(br#"{"items": [{"id": 1, "trace": "b"}]}"#, &noise)?,
    /// );
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`of_json`](Self::of_json).
    pub fn of_json_without(text: &[u8], fields: &[&str]) -> Result<Self> {
        Ok(Self::digest(b'J', &json::walk(text, fields)?))
    }

    /// The SHA-256 digest.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.digest
    }

    /// Says what the same request's fingerprint was under version 1.
    pub(crate) fn formerly(self, earlier: Self) -> Self {
        Self { version_1: earlier.version_1, ..self }
    }

    /// The first byte is as in version 1, so that most requests have one digest for both.
    fn digest(kind: u8, bytes: &[u8]) -> Self {
        let digest = Sha256::new().chain_update([1, kind]).chain_update(bytes).finalize();
        Self::stored(Self::VERSION, digest.into())
    }
}
