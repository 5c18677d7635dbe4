//! Removing the receipts of keys that are past their retention, or were expired.
//!
//! Until then a key keeps its receipt, so that a ledger which is salvaged or restored finds it.

use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::error::Error;
use super::record;
use super::table::{Body, Ending, Table};
use crate::driver::Mode;
use crate::proto::Millis;
use crate::{Ctx, Scope};

/// Receipts are examined four times as fast as they are written, which bounds the dead ones.
pub(super) const PAGE: u16 = 256;
const TRANSACTIONS_PER_PAGE: u32 = 64;

/// A database, with one transaction for each call.
pub(super) trait Prunable {
    const MODE: Mode;

    /// The next [`PAGE`] of ids.
    async fn ids(&self, after: &[u8]) -> Result<Vec<Vec<u8>>, Error>;
    /// Runs [`remove_spent`].
    async fn remove_spent(&self, absent: &[Absent]) -> Result<u64, Error>;
}

/// A receipt whose key was absent at `now`, after `generation` expiries by hand.
pub(super) struct Absent {
    id: Vec<u8>,
    generation: u32,
    now: Millis,
    retention: Millis,
}

pub(super) async fn remove_spent(table: &mut impl Table, absent: &[Absent]) -> Body<u64> {
    let mut removed = 0;
    for Absent { id, generation, now, retention } in absent {
        let receipt = record::decode(&table.lock(id).await?.unwrap_or_default(), *retention);
        if receipt.is_ok_and(|(stamp, _)| stamp.is_spent(*generation, *now)) {
            table.remove(id).await?;
            removed += 1;
        }
    }
    Ok((removed, if removed > 0 { Ending::Commit } else { Ending::RollBack }))
}

pub(super) struct Pruner {
    scope: Scope,
    prefix: Vec<u8>,
    transactions: AtomicU32,
    /// The id after which the next page starts.
    cursor: Mutex<Option<Vec<u8>>>,
}

struct Page {
    removed: u64,
    /// Where to go on from, unless this was the scope's last page.
    next: Option<Vec<u8>>,
}

impl Pruner {
    pub(super) fn new(scope: &Scope) -> Self {
        let (transactions, cursor) = Default::default();
        Self { scope: scope.clone(), prefix: record::prefix(scope), transactions, cursor }
    }

    /// Called before each transaction. It refuses an attempt whose receipt would never be pruned,
    /// and now and then prunes a page.
    pub(super) async fn admit(&self, database: &impl Prunable, ctx: &Ctx) -> Result<(), Error> {
        let id = record::id(ctx);
        if !id.starts_with(&self.prefix) {
            return Err(Error::OtherScope);
        }
        if !self.transactions.fetch_add(1, Ordering::Relaxed).is_multiple_of(TRANSACTIONS_PER_PAGE)
        {
            return Ok(());
        }
        // Starting from the key in hand spreads short-lived processes over the table. With keys
        // that count up, it wraps at once to the oldest.
        let cursor = self.cursor.lock().clone();
        let paged = match self.page(database, cursor.as_deref().unwrap_or(&id)).await {
            Ok(Page { next: None, .. }) if cursor.is_none() => {
                self.page(database, &self.prefix).await
            }
            paged => paged,
        };
        if let Ok(page) = paged {
            *self.cursor.lock() = Some(page.next.unwrap_or_else(|| self.prefix.clone()));
        } else {
            // A database's error can quote its rows.
            tracing::warn!(scope = ?self.scope, "old receipts could not be pruned");
        }
        Ok(())
    }

    pub(super) async fn prune_all(&self, database: &impl Prunable) -> Result<u64, Error> {
        let (mut removed, mut cursor) = (0, Some(self.prefix.clone()));
        while let Some(after) = cursor {
            let page = self.page(database, &after).await?;
            (removed, cursor) = (removed + page.removed, page.next);
        }
        Ok(removed)
    }

    /// The ledger is asked between two transactions, so that nobody waits for it in the database.
    async fn page<D: Prunable>(&self, database: &D, after: &[u8]) -> Result<Page, Error> {
        let mut ids = database.ids(after).await?;
        ids.retain(|id| id.starts_with(&self.prefix));
        let next = ids.get(usize::from(PAGE) - 1).cloned();
        let (ids, names): (Vec<_>, _) =
            ids.into_iter().filter_map(|id| record::name(&id).map(|name| (id, name))).unzip();

        let retention = self.scope.policy().retention;
        let mut absent = Vec::new();
        for (id, seen) in ids.into_iter().zip(self.scope.absences(D::MODE, names).await?) {
            absent.extend(seen.map(|(generation, now)| Absent { id, generation, now, retention }));
        }
        let removed = if absent.is_empty() { 0 } else { database.remove_spent(&absent).await? };
        Ok(Page { removed, next })
    }
}
