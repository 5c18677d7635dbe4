//! The `onceledger` binary, as its users run it.
