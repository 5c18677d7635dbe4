//! Users' data: fingerprints of requests, and the encoding of results.

mod canonical;
mod fingerprint;
mod json;
mod nesting;
mod payload;

pub(crate) use nesting::check as measure;
pub use payload::IntoPayload;

use crate::error::Error;

/// A failed walk of a user's value.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct WalkError(Box<Error>);

impl serde::ser::Error for WalkError {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(Box::new(Error::Encode(message.to_string())))
    }
}
