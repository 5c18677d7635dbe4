//! Listing keys.

use std::fmt;

use futures_lite::{Stream, stream};

use super::{Ledger, Scope};
use crate::driver::{Mode, block_on};
use crate::error::{Error, Result};
use crate::proto::{Entry, ScopePath, State};
use crate::store::{Filter, Pages};

/// An iterator over keys, in no promised order. It ends after an error.
///
/// It reads a page at a time and holds nothing in between, so it can be as slow as it likes. A
/// key that exists from start to end comes exactly once, whatever happens to it meanwhile. The
/// one exception is in a directory: a key that is [kept](Scope::keep) before its turn is left out.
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
    Finished,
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

    /// Only keys in one of these states; with none, all keys. It must come before iterating.
    pub fn in_states(mut self, states: impl IntoIterator<Item = State>) -> Self {
        if let Stage::Unstarted(filter) = &mut self.stage {
            if let Ok(filter) = filter {
                filter.states = states.into_iter().collect();
            }
            return self;
        }
        let too_late = Error::Unsupported("call `in_states` before iterating");
        Self::new(&self.ledger, Err(too_late))
    }

    /// The same keys as a stream, for async code. Dropping a call to its `next` loses nothing.
    ///
    /// ```
    /// use futures_lite::StreamExt;
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// let mut doubts = onceledger::Ledger::temporary()?.scope("charges").doubts().into_stream();
    /// while let Some(entry) = doubts.next().await {
    ///     println!("ask the gateway about {}", entry?.downstream_key());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn into_stream(self) -> impl Stream<Item = Result<Entry>> + Send + Unpin + 'static {
        let next = async |mut list: Self| Some((list.next_in(Mode::Async).await?, list));
        Box::pin(stream::unfold(self, next))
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

    /// The next page that has anything. Cancelling this ends the list.
    pub(super) async fn next_page(&mut self, mode: Mode) -> Option<Result<Vec<Entry>>> {
        let pages = match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Unstarted(filter) => {
                self.ledger.with_store(mode, |store| Ok(store.scan(filter?))).await
            }
            Stage::Started(pages) => self.ledger.driver().check_process().map(|()| pages),
            Stage::Finished => return None,
        };
        let mut pages = match pages {
            Ok(pages) => pages,
            Err(error) => return Some(Err(error)),
        };
        let read = || (pages.find(|page| !page.as_ref().is_ok_and(Vec::is_empty)), pages);
        let (page, pages) = mode.offload(read).await;
        if let Some(Ok(_)) = page {
            self.stage = Stage::Started(pages);
        }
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
