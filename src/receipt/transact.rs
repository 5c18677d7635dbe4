//! Writing a receipt with the work, and resolving a doubt from it.
//!
//! Both lock the receipt first, and only then ask the ledger where the key stands. So a holder that
//! found itself current commits before any resolver looks, and one that comes after a resolver
//! finds that its key is in doubt or someone else's, and does nothing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use super::database::{Database, Ending, Failure, attempt};
use super::record::{self, Bearing, Stamp};
use crate::{Ctx, Outcome, Payload, Resolution, State};

enum Found {
    Nothing,
    Receipt(Payload),
    /// The receipt of an earlier use of the key, which the transaction has removed.
    Leftover,
}

/// Looks for the receipt, if the key is still at the attempt of `ctx`, in the state `expected`.
/// After anything but `Nothing`, the transaction must commit.
fn look<D: Database>(
    transaction: &D::Transaction<'_>,
    ctx: &Ctx,
    id: &[u8],
    expected: State,
) -> Result<Found, Error> {
    let receipt = D::lock_receipt(transaction, id)?;
    let entry = ctx.scope().get(ctx.key())?;
    if !entry.is_some_and(|entry| entry.state == expected && entry.token == ctx.token()) {
        return Err(Error::NotHolder);
    }
    let Some(receipt) = receipt else {
        return Ok(Found::Nothing);
    };
    let (stamp, result) = record::decode(&receipt, ctx.terms().retention)?;
    D::remove_receipt(transaction, id)?;
    match stamp.bearing_on(ctx) {
        Bearing::Proof => {}
        Bearing::Leftover => return Ok(Found::Leftover),
        Bearing::OtherRequest => return Err(Error::OtherRequest),
    }
    // Its writer may have died before its sync, or written it for a ledger that is lost. Writing
    // it again makes it durable, and makes it this use's.
    D::insert_receipt(transaction, id, &record::encode(Stamp::of(ctx), &result))?;
    Ok(Found::Receipt(result))
}

/// The reconcile hook.
pub(super) fn resolve<D: Database>(database: &D, ctx: &Ctx) -> Result<Resolution, Error> {
    Ok(attempt(database, |transaction| {
        Ok(match look::<D>(transaction, ctx, &record::id(ctx), State::InDoubt)? {
            Found::Nothing => (Resolution::Retry, Ending::RollBack),
            Found::Leftover => (Resolution::Retry, Ending::Commit),
            Found::Receipt(result) => (Resolution::complete(result), Ending::Commit),
        })
    })?)
}

enum Step<T, E, Work> {
    Ran(Outcome<T, E>),
    DoneBefore(Payload),
    /// A leftover goes in a commit of its own, or a rollback would bring it back, and a later
    /// attempt could take it for this one's.
    Cleared(Work),
}

pub(super) fn run<D: Database, T, E>(
    database: &D,
    ctx: &Ctx,
    id: &[u8],
    mut work: impl FnOnce(&D::Transaction<'_>) -> Result<Outcome<T, E>, E>,
) -> Result<Outcome<T, E>, E>
where
    T: Serialize + DeserializeOwned,
    E: From<Error>,
{
    loop {
        let step = attempt(database, |transaction| {
            match look::<D>(transaction, ctx, id, State::InProgress)? {
                Found::Nothing => {}
                Found::Receipt(result) => return Ok((Step::DoneBefore(result), Ending::Commit)),
                Found::Leftover => return Ok((Step::Cleared(work), Ending::Commit)),
            }
            let outcome = work(transaction).unwrap_or_else(Outcome::NotDone);
            let Outcome::Done(value) = &outcome else {
                return Ok((Step::Ran(outcome), Ending::RollBack));
            };
            D::insert_receipt(
                transaction,
                id,
                &record::encode(Stamp::of(ctx), &savable(ctx, value)),
            )?;
            Ok((Step::Ran(outcome), Ending::Commit))
        });
        return match step {
            Ok(Step::Ran(outcome)) => Ok(outcome),
            Ok(Step::DoneBefore(result)) => {
                result.decode().map(Outcome::Done).map_err(|error| Error::from(error).into())
            }
            Ok(Step::Cleared(unused)) => {
                work = unused;
                continue;
            }
            Err(
                Failure { error, may_have_committed: true }
                | Failure { error: error @ Error::Unreadable, .. },
            ) => Err(error.into()),
            Err(Failure { error, .. }) => Ok(Outcome::not_done(error.into())),
        };
    }
}

/// As in the ledger, work whose result cannot be kept is done all the same.
fn savable<T: Serialize + DeserializeOwned>(ctx: &Ctx, value: &T) -> Payload {
    let limit = ctx.scope().ledger().max_payload();
    let fits = |result: &Payload| result.bytes().is_ok_and(|bytes| bytes.len() <= limit);
    Payload::encode_checked(value).ok().filter(fits).unwrap_or_else(Payload::unavailable)
}
