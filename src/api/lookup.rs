//! Calls that need a key, but no request: looking at it, taking up its doubt, and changing how
//! long it is kept.

use std::time::Duration;

use super::{Claim, Doubt, Scope, UNEXPECTED};
use crate::driver::{Mode, block_on};
use crate::error::{Error, Result};
use crate::proto::{Action, Answer, Entry, Millis, Name, Op, State, millis};

impl Scope {
    /// What is stored about `key`, or `None` if it is absent. Changes nothing.
    ///
    /// # Errors
    ///
    /// Bad input and storage errors, as for [`claim`](Self::claim).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Entry>> {
        block_on(self.get_in(Mode::Blocking, key.as_ref()))
    }

    /// The async form of [`get`](Self::get).
    #[expect(clippy::missing_errors_doc)]
    pub async fn get_async(&self, key: impl AsRef<[u8]>) -> Result<Option<Entry>> {
        self.get_in(Mode::Async, key.as_ref()).await
    }

    pub(crate) async fn get_in(&self, mode: Mode, key: &[u8]) -> Result<Option<Entry>> {
        match self.driver().peek_or_ask(mode, self.op(self.name(key)?, Action::Get)).await.1? {
            Answer::Found(entry) => Ok(Some(*entry)),
            Answer::Nothing => Ok(None),
            _ => Err(UNEXPECTED),
        }
    }

    /// For each key that is absent, how often it was expired by hand, and the time. They share one
    /// turn at the store.
    pub(crate) async fn absences(
        &self,
        mode: Mode,
        names: Vec<Name>,
    ) -> Result<Vec<Option<(u32, Millis)>>> {
        let pair = |name: Name| {
            [self.op(name.view().mark_name(), Action::ReadMark), self.op(name, Action::Get)]
        };
        let heard = self.driver().ask(mode, names.into_iter().flat_map(pair).collect()).await;
        let answers = heard.into_iter().map(|(_, answer)| answer).collect::<Result<Vec<_>>>()?;
        let absence = |pair: &[Answer]| match *pair {
            [Answer::Marked { generation, now }, Answer::Nothing] => Some((generation, now)),
            _ => None,
        };
        Ok(answers.chunks(2).map(absence).collect())
    }

    /// Takes up the doubt about `key`, whatever its fingerprint. `None` if it is not in doubt, or
    /// if someone else has taken it up.
    ///
    /// ```
    /// use onceledger::{Fingerprint, Ledger};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// drop(charges.claim("order-7", Fingerprint::of_bytes("tea"))?);
    /// if let Some(doubt) = charges.note("the gateway has no such charge").take_doubt("order-7")? {
    ///     doubt.did_not_happen()?;
    /// }
    /// assert!(charges.get("order-7")?.is_none());
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`claim`](Self::claim).
    pub fn take_doubt(&self, key: impl AsRef<[u8]>) -> Result<Option<Doubt>> {
        block_on(self.take_doubt_in(Mode::Blocking, self.name(key.as_ref())?, 0))
    }

    /// The async form of [`take_doubt`](Self::take_doubt).
    #[expect(clippy::missing_errors_doc)]
    pub async fn take_doubt_async(&self, key: impl AsRef<[u8]>) -> Result<Option<Doubt>> {
        self.take_doubt_in(Mode::Async, self.name(key.as_ref())?, 0).await
    }

    pub(super) async fn take_doubt_in(
        &self,
        mode: Mode,
        name: Name,
        examine_after: Millis,
    ) -> Result<Option<Doubt>> {
        let _expected = self.driver().holds.expect();
        let (op, answer) = self
            .driver()
            .ask_one(mode, Op { examine_after, ..self.op(name, Action::Examine) })
            .await;
        match answer? {
            Answer::Nothing => Ok(None),
            answer => match self.claim_from(mode, &op, answer)? {
                Claim::InDoubt(doubt) => Ok(Some(doubt)),
                _ => Err(UNEXPECTED),
            },
        }
    }

    /// Lengthens the [retention](Self::retention) of a stored key, which still counts from its
    /// settling. False if the key is absent, or is already kept that long: this never shortens it.
    ///
    /// ```
    /// use onceledger::{FOREVER, Fingerprint, Ledger, Outcome};
    ///
    /// let charges = Ledger::temporary()?.scope("charges");
    /// charges.run("order-7", Fingerprint::NONE, |_| anyhow::Ok(Outcome::Done(450)))?;
    /// assert!(charges.keep("order-7", FOREVER)?);
    /// assert_eq!(charges.get("order-7")?.unwrap().expires_at, None);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// The key's [receipt](crate::receipt) stays for as long as the key does. If the ledger is
    /// lost, the receipt counts only for the retention that it was written under.
    ///
    /// # Errors
    ///
    /// [`Error::Unsettled`] for an [accepted](Self::accept) item that is not yet settled, and as
    /// for [`claim`](Self::claim).
    pub fn keep(&self, key: impl AsRef<[u8]>, retention: Duration) -> Result<bool> {
        block_on(self.change(Mode::Blocking, key.as_ref(), Action::Keep(millis(retention))))
    }

    /// The async form of [`keep`](Self::keep).
    #[expect(clippy::missing_errors_doc)]
    pub async fn keep_async(&self, key: impl AsRef<[u8]>, retention: Duration) -> Result<bool> {
        self.change(Mode::Async, key.as_ref(), Action::Keep(millis(retention))).await
    }

    /// Forgets a settled or paused key now, history and all, so that its work can run again.
    /// False if it was absent.
    ///
    /// The key's next use gets another [downstream key](crate::Ctx::downstream_key), so that the
    /// outside system does not take it for a retry. For that, the ledger keeps a digest of the key.
    ///
    /// # Errors
    ///
    /// [`Error::Unsettled`] if it is accepted, in progress or in doubt, and as for
    /// [`get`](Self::get).
    pub fn expire(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        block_on(self.change(Mode::Blocking, key.as_ref(), Action::Expire))
    }

    /// The async form of [`expire`](Self::expire).
    #[expect(clippy::missing_errors_doc)]
    pub async fn expire_async(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(Mode::Async, key.as_ref(), Action::Expire).await
    }

    /// Applies an action that needs no hold, and gives whether it changed the key.
    pub(super) async fn change(&self, mode: Mode, key: &[u8], action: Action) -> Result<bool> {
        let (_, answer) = self.driver().ask_one(mode, self.op(self.name(key)?, action)).await;
        Ok(matches!(answer?, Answer::Done))
    }

    /// Forgets every settled key in this scope and those inside it. Gives their number.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get). Some keys may be gone by then.
    pub fn expire_all(&self) -> Result<u64> {
        block_on(self.expire_all_in(Mode::Blocking))
    }

    /// The async form of [`expire_all`](Self::expire_all).
    #[expect(clippy::missing_errors_doc)]
    pub async fn expire_all_async(&self) -> Result<u64> {
        self.expire_all_in(Mode::Async).await
    }

    async fn expire_all_in(&self, mode: Mode) -> Result<u64> {
        let mut list = self.list().in_states([State::Completed, State::Refused]);
        let mut expired = 0;
        while let Some(page) = list.next_page(mode).await {
            let ops = page?.into_iter().map(|entry| self.op(entry.name, Action::Expire)).collect();
            for (_, answer) in self.driver().ask(mode, ops).await {
                match answer {
                    Ok(Answer::Done) => expired += 1,
                    Ok(_) | Err(Error::Unsettled) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(expired)
    }
}
