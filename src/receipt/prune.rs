//! Removing the receipts of keys that are past their retention, or were expired.
//!
//! Until then a key keeps its receipt, so that a ledger which is salvaged or restored finds it.

use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::database::{Database, Ending, attempt};
use super::{Error, record};
use crate::Scope;
use crate::driver::{Mode, block_on};

/// Receipts are examined four times as fast as they are written, which bounds the dead ones.
const PAGE: u16 = 256;
const TRANSACTIONS_PER_PAGE: u32 = 64;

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

    pub(super) fn covers(&self, id: &[u8]) -> bool {
        id.starts_with(&self.prefix)
    }

    /// Prunes a page now and then. Called before each transaction, with its receipt's id.
    pub(super) fn keep_up<D: Database>(&self, database: &D, id: &[u8]) {
        if !self.transactions.fetch_add(1, Ordering::Relaxed).is_multiple_of(TRANSACTIONS_PER_PAGE)
        {
            return;
        }
        let Some(mut cursor) = self.cursor.try_lock() else {
            return;
        };
        // Starting from the key in hand spreads short-lived processes over the table. With keys
        // that count up, it wraps at once to the oldest.
        let paged = match self.page(database, cursor.as_deref().unwrap_or(id)) {
            Ok(Page { next: None, .. }) if cursor.is_none() => self.page(database, &self.prefix),
            paged => paged,
        };
        if let Ok(page) = paged {
            *cursor = Some(page.next.unwrap_or_else(|| self.prefix.clone()));
        } else {
            // A database's error can quote its rows.
            tracing::warn!(scope = ?self.scope, "old receipts could not be pruned");
        }
    }

    pub(super) fn prune_all<D: Database>(&self, database: &D) -> Result<u64, Error> {
        let (mut removed, mut cursor) = (0, Some(self.prefix.clone()));
        while let Some(after) = cursor {
            let page = self.page(database, &after)?;
            (removed, cursor) = (removed + page.removed, page.next);
        }
        Ok(removed)
    }

    /// The ledger is asked between two transactions, so that nobody waits for it in the database.
    fn page<D: Database>(&self, database: &D, after: &[u8]) -> Result<Page, Error> {
        let mut ids = attempt(database, |transaction| {
            Ok((D::receipt_ids(transaction, after, PAGE)?, Ending::RollBack))
        })?;
        ids.retain(|id| self.covers(id));
        let (known, names): (Vec<_>, _) =
            ids.iter().filter_map(|id| Some((id, record::name(id)?))).unzip();
        let absences = block_on(self.scope.absences(Mode::Blocking, names))?;
        let absent: Vec<_> =
            known.into_iter().zip(absences).filter_map(|(id, seen)| Some((id, seen?))).collect();

        let mut removed = 0;
        if !absent.is_empty() {
            attempt(database, |transaction| {
                for &(id, (generation, now)) in &absent {
                    let receipt = D::lock_receipt(transaction, id)?.unwrap_or_default();
                    let receipt = record::decode(&receipt, self.scope.policy().retention);
                    if receipt.is_ok_and(|(stamp, _)| stamp.is_spent(generation, now)) {
                        D::remove_receipt(transaction, id)?;
                        removed += 1;
                    }
                }
                Ok(((), if removed > 0 { Ending::Commit } else { Ending::RollBack }))
            })?;
        }
        let next = if ids.len() == usize::from(PAGE) { ids.pop() } else { None };
        Ok(Page { removed, next })
    }
}
