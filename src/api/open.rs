//! Opening a ledger with the default options.

use std::path::Path;

use super::{Builder, Ledger};
use crate::error::Result;

impl Ledger {
    /// The options, at their defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Opens the ledger in the directory `path`, and makes it first if there is none.
    ///
    /// # Errors
    ///
    /// As for [`Builder::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(path)
    }

    /// The async form of [`open`](Self::open).
    #[expect(clippy::missing_errors_doc)]
    pub async fn open_async(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open_async(path).await
    }

    /// Opens the ledger in the directory `path`, and never makes one.
    ///
    /// # Errors
    ///
    /// As for [`Builder::open_existing`].
    pub fn open_existing(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open_existing(path)
    }

    /// The async form of [`open_existing`](Self::open_existing).
    #[expect(clippy::missing_errors_doc)]
    pub async fn open_existing_async(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open_existing_async(path).await
    }

    /// A new ledger for a test, which is deleted when the last handle is dropped.
    ///
    /// # Errors
    ///
    /// As for [`Builder::open`].
    pub fn temporary() -> Result<Self> {
        Self::builder().temporary()
    }
}
