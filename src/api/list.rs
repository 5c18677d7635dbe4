//! Listing keys.

use std::fmt;

use super::{Ledger, Scope};
use crate::driver::{Mode, block_on};
use crate::error::Result;
use crate::proto::{Entry, ScopePath, State};
use crate::store::{Filter, Pages};

/// An iterator over keys, in no promised order. It ends after an error.
///
/// It reads a page at a time and holds nothing in between, so it can be as slow as it likes. A
/// key that exists from start to end comes exactly once, whatever happens to it meanwhile.
///
/// ```
/// use onceledger::{Fingerprint, Ledger, State};
///
/// let charges = Ledger::temporary()?.scope("charges");
/// drop(charges.scope("tenant-42").claim("order-7", Fingerprint::NONE)?);
/// for entry in charges.list().in_states([State::InDoubt]) {
///     assert_eq!(entry?.key(), b"order-7");
/// }
/// # anyhow::Ok(())
/// ```
#[must_use = "a list reads nothing until it is iterated"]
pub struct List {
    ledger: Ledger,
    stage: Stage,
    page: std::vec::IntoIter<Entry>,
}

enum Stage {
    Unstarted(Result<Filter>),
    Started(Pages<'static, Entry>),
    /// An async read that is under way. It is kept here, so that cancelling loses no page.
    Reading(blocking::Task<(Stage, Option<Result<Vec<Entry>>>)>),
    Finished,
}

impl Stage {
    /// Reads up to the first page that has anything.
    fn read(mut pages: Pages<'static, Entry>) -> (Self, Option<Result<Vec<Entry>>>) {
        match pages.find(|page| !page.as_ref().is_ok_and(Vec::is_empty)) {
            Some(Ok(page)) => (Self::Started(pages), Some(Ok(page))),
            last => (Self::Finished, last),
        }
    }
}

impl Ledger {
    /// Every key in the ledger.
    pub fn list(&self) -> List {
        List::new(self, Ok(ScopePath::default()))
    }
}

impl Scope {
    /// The keys in this scope and in those inside it.
    pub fn list(&self) -> List {
        List::new(self.ledger(), self.valid_path().cloned())
    }

    /// The keys in doubt, in this scope and in those inside it. It reads no settled keys.
    pub fn doubts(&self) -> List {
        self.list().in_states([State::InDoubt])
    }
}

impl List {
    fn new(ledger: &Ledger, scope: Result<ScopePath>) -> Self {
        let filter = scope.map(|scope| Filter { scope, states: Vec::new() });
        Self {
            ledger: ledger.clone(),
            stage: Stage::Unstarted(filter),
            page: Vec::new().into_iter(),
        }
    }

    /// Only keys in one of these states; with none, all keys. Call it before iterating.
    pub fn in_states(mut self, states: impl IntoIterator<Item = State>) -> Self {
        if let Stage::Unstarted(Ok(filter)) = &mut self.stage {
            filter.states = states.into_iter().collect();
        }
        self
    }

    /// The async form of `next`.
    pub async fn next_async(&mut self) -> Option<Result<Entry>> {
        self.next_in(Mode::Async).await
    }

    pub(super) async fn next_in(&mut self, mode: Mode) -> Option<Result<Entry>> {
        if self.page.len() == 0 {
            match self.next_page(mode).await? {
                Ok(page) => self.page = page.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        self.page.next().map(Ok)
    }

    pub(super) async fn next_page(&mut self, mode: Mode) -> Option<Result<Vec<Entry>>> {
        if let Err(error) = self.ledger.driver().check_process() {
            let stage = std::mem::replace(&mut self.stage, Stage::Finished);
            return (!matches!(stage, Stage::Finished)).then_some(Err(error));
        }
        if let Stage::Unstarted(filter) = &self.stage {
            let filter = filter.clone();
            match self.ledger.with_store(mode, |store| Ok(store.scan(filter?))).await {
                Ok(pages) => self.stage = Stage::Started(pages),
                Err(error) => {
                    self.stage = Stage::Finished;
                    return Some(Err(error));
                }
            }
        }
        let page;
        (self.stage, page) = match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Started(pages) if mode == Mode::Blocking => Stage::read(pages),
            Stage::Started(pages) => {
                (Stage::Reading(blocking::unblock(|| Stage::read(pages))), None)
            }
            other => (other, None),
        };
        let Stage::Reading(task) = &mut self.stage else {
            return page;
        };
        let (stage, page) = task.await;
        self.stage = stage;
        page
    }
}

impl Iterator for List {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        block_on(self.next_in(Mode::Blocking))
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").finish_non_exhaustive()
    }
}
