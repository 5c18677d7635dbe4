//! Writing a receipt with the work, and resolving a doubt from it, in any database.
//!
//! Both lock the receipt first, and only then ask the ledger where the key stands. So a holder that
//! found itself current commits before any resolver looks, and one that comes after a resolver
//! finds that its key is in doubt or someone else's, and does nothing.

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Error;
use super::record::{self, Bearing, Stamp};
use super::table::{Body, Ending, Failure, Table};
use crate::{Ctx, Outcome, Payload, Resolution, State};

/// The result that the work's receipt holds, if it has one. The transaction must then commit.
pub(super) async fn look<B: Table>(table: &mut B, ctx: &Ctx) -> Result<Option<Payload>, Error> {
    let id = record::id(ctx);
    let receipt = table.lock(&id).await?;
    let expected = if ctx.terms().is_doubt { State::InDoubt } else { State::InProgress };
    let entry = ctx.scope().get_in(B::MODE, ctx.key()).await?;
    if !entry.is_some_and(|entry| entry.state == expected && entry.token == ctx.token()) {
        return Err(Error::NotHolder);
    }
    let Some(receipt) = receipt else {
        return Ok(None);
    };
    let (stamp, result) = record::decode(&receipt, ctx.terms().retention)?;
    table.remove(&id).await?;
    match stamp.bearing_on(ctx) {
        Bearing::Proof => {}
        Bearing::Leftover => return Ok(None),
        Bearing::OtherRequest => return Err(Error::OtherRequest),
    }
    // Its writer may have died before its sync, or written it for a ledger that is lost. Writing
    // it again makes it durable, and makes it this use's.
    table.insert(&id, &record::encode(Stamp::of(ctx), &result)).await?;
    Ok(Some(result))
}

/// The reconcile hook's transaction.
pub(super) async fn resolve(table: &mut impl Table, ctx: &Ctx) -> Body<Resolution> {
    let found = match look(table, ctx).await {
        // No transaction of this request can have committed past that receipt.
        Err(Error::OtherRequest) if ctx.terms().is_doubt => None,
        found => found?,
    };
    Ok(match found {
        Some(result) => (Resolution::complete(result), Ending::Commit),
        None if ctx.is_finishing().load(Relaxed) => (Resolution::Hold, Ending::RollBack),
        None => (Resolution::Retry, Ending::RollBack),
    })
}

/// What became of the work in its transaction.
pub(super) enum Work<T, E> {
    Ran(Result<Outcome<T, E>, E>),
    DoneBefore(Payload),
}

/// Adds the receipt if the work is done. Anything else is rolled back.
pub(super) async fn finish<T, E>(
    table: &mut impl Table,
    ctx: &Ctx,
    outcome: Result<Outcome<T, E>, E>,
    encode: fn(&T) -> crate::Result<Payload>,
) -> Body<Work<T, E>> {
    let Ok(Outcome::Done(value)) = &outcome else {
        return Ok((Work::Ran(outcome), Ending::RollBack));
    };
    // As in the ledger, work whose result cannot be kept is done all the same.
    let fits = |result: &Payload| result.bytes.len() <= ctx.scope().ledger().max_payload();
    let result = encode(value).ok().filter(fits).unwrap_or_else(Payload::unavailable);
    table.insert(&record::id(ctx), &record::encode(Stamp::of(ctx), &result)).await?;
    Ok((Work::Ran(outcome), Ending::Commit))
}

/// How a work's value goes into its receipt, and comes back.
pub(super) struct Codec<T> {
    pub encode: fn(&T) -> crate::Result<Payload>,
    pub decode: fn(Payload) -> crate::Result<T>,
}

impl<T: Serialize + DeserializeOwned> Codec<T> {
    pub(super) const SERDE: Self =
        Self { encode: Payload::encode_checked, decode: |payload| payload.decode() };
}

impl<T> Codec<T> {
    /// What to settle the key with, once the transaction has ended.
    pub(super) fn outcome<E: From<Error>>(
        &self,
        ctx: &Ctx,
        ended: Result<Work<T, E>, Failure>,
    ) -> Result<Outcome<T, E>, E> {
        let is_hook = ctx.terms().is_doubt;
        ctx.is_finishing().store(is_hook, Relaxed);
        let rolled_back = match ended {
            Ok(Work::Ran(Ok(outcome))) => return Ok(outcome),
            Ok(Work::DoneBefore(result)) => {
                return Ok(Outcome::Done((self.decode)(result).map_err(Error::from)?));
            }
            Err(
                Failure { error, may_have_committed: true }
                | Failure { error: error @ Error::Unreadable, .. },
            ) => return Err(error.into()),
            Ok(Work::Ran(Err(error))) => error,
            Err(Failure { error, .. }) => error.into(),
        };
        // A rollback undoes the transaction, and not a charge that came before it.
        if is_hook || ctx.scope().has_own_hook() {
            return Err(rolled_back);
        }
        Ok(Outcome::not_done(rolled_back))
    }
}
