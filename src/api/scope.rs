//! A namespace of keys, and the policy that its calls follow.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Ledger;
use super::hook::Hook;
use crate::driver::{Driver, Tally};
use crate::error::{Error, Result};
use crate::proto::{Action, Name, Op, Policy, ScopePath, Ticket, millis};

const MAX_NOTE: usize = 1024;

/// The keys of one operation, such as `"charges"`, and the policy for them.
///
/// A scope is cheap to make and to clone. Its policy lives in the value, not in the ledger: each
/// method that sets a part of it gives a new value for the same keys.
///
/// ```
/// use std::time::Duration;
///
/// let ledger = onceledger::Ledger::temporary()?;
/// let emails = ledger.scope("emails").retention(Duration::from_hours(24)).retry_doubts(3);
/// let of_tenant = emails.scope("tenant-42"); // other keys, same policy
/// assert_eq!(of_tenant.path(), ["emails", "tenant-42"]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scope(pub(super) Arc<Parts>);

#[derive(Clone)]
pub(super) struct Parts {
    pub ledger: Ledger,
    /// A bad name or note is reported by the first call, so that making a scope cannot fail.
    path: Result<ScopePath>,
    pub policy: Arc<Policy>,
    pub wait: Duration,
    pub hook: Option<Arc<Hook<Scope>>>,
    pub tally: Arc<Tally>,
}

impl Ledger {
    /// The scope called `name`. A path of scopes takes at most 1,024 bytes, and no name is empty.
    pub fn scope(&self, name: impl AsRef<str>) -> Scope {
        let path = ScopePath::default().join(name.as_ref());
        Scope(Arc::new(Parts {
            ledger: self.clone(),
            tally: self.driver().tallies.of(if path.is_ok() { name.as_ref() } else { "" }),
            path,
            policy: self.0.policy.clone(),
            wait: Duration::ZERO,
            hook: None,
        }))
    }
}

impl Scope {
    /// A scope inside this one, with keys of its own and the same policy.
    pub fn scope(&self, name: impl AsRef<str>) -> Self {
        self.with(|parts| {
            parts.path = self.0.path.clone().and_then(|path| path.join(name.as_ref()));
        })
    }

    /// How long keys first claimed through this scope are kept once they are settled.
    /// [`FOREVER`](crate::FOREVER) keeps them for good.
    pub fn retention(&self, retention: Duration) -> Self {
        self.with_policy(|policy| policy.retention = millis(retention))
    }

    /// Puts a key in doubt if its holder neither settles nor [renews](crate::Ctx::renew) within
    /// `deadline`. This is for work that can hang; a holder that dies needs no deadline.
    pub fn deadline(&self, deadline: Duration) -> Self {
        self.with_policy(|policy| policy.deadline = millis(deadline))
    }

    /// Runs work in doubt again, until it has had `max_attempts` or an hour has passed since its
    /// first doubt. It replaces any reconcile hook.
    ///
    /// This is only for work that is safe to repeat, for instance because the other side knows its
    /// [`downstream_key`](crate::Ctx::downstream_key). Gateways forget those keys, which is the
    /// reason for the hour; [`retry_doubts_within`](Self::retry_doubts_within) changes it.
    pub fn retry_doubts(&self, max_attempts: u32) -> Self {
        self.with(|parts| {
            Arc::make_mut(&mut parts.policy).retry_cap = Some(max_attempts);
            parts.hook = None;
        })
    }

    /// How long after a key's first doubt [`retry_doubts`](Self::retry_doubts) may run it again.
    /// Later, the key stays in doubt as [`TooLateToRetry`](crate::Cause::TooLateToRetry).
    ///
    /// Keep it well below the time for which the other side remembers a downstream key. For work
    /// that is harmless to repeat at any time, use [`FOREVER`](crate::FOREVER). If a holder dies,
    /// nobody sees when, so the time counts from the start of its attempt. It never counts from
    /// later than 12 hours into an attempt, since a machine can sleep in mid-call.
    pub fn retry_doubts_within(&self, window: Duration) -> Self {
        self.with_policy(|policy| policy.retry_window = Some(millis(window)))
    }

    /// Lets a key that was first claimed through this scope become absent once its doubt has
    /// stood for `span`. Its work can then run again, whether or not it happened. An accepted item
    /// is dropped with its doubt, even if it only ran out of attempts.
    ///
    /// By default a doubt stands until it is resolved. Forgetting suits work where a late repeat
    /// costs less than an operator's time, such as a notification.
    pub fn forget_doubts_after(&self, span: Duration) -> Self {
        self.with_policy(|policy| policy.forget_after = millis(span))
    }

    /// Has [`claim`](Self::claim) and [`run`](Self::run) wait up to `timeout` for a duplicate
    /// that is in progress, and then answer as if they had just been called. Batches never wait.
    pub fn wait_for_duplicates(&self, timeout: Duration) -> Self {
        self.with(|parts| parts.wait = timeout)
    }

    /// When an [accepted](Self::accept) item that was released can be taken again: after `first`,
    /// then twice as long each time, up to `longest`. The default is 1 second, up to an hour.
    pub fn redelivery_delay(&self, first: Duration, longest: Duration) -> Self {
        self.with_policy(|policy| {
            (policy.first_delay, policy.longest_delay) = (millis(first), millis(longest));
        })
    }

    /// How many attempts an [accepted](Self::accept) item gets: 25 by default. Released after the
    /// last, it is set aside among the [`doubts`](Self::doubts), as
    /// [`OutOfAttempts`](crate::Cause::OutOfAttempts).
    pub fn max_deliveries(&self, max_attempts: u32) -> Self {
        self.with_policy(|policy| policy.delivery_cap = max_attempts)
    }

    /// Says why, in the history of every key that is changed through the scope that this gives.
    /// At most 1,024 bytes.
    pub fn note(&self, note: impl Into<String>) -> Self {
        let note = note.into();
        self.with(|parts| match Error::check_size("note in bytes", note.len(), MAX_NOTE) {
            Ok(()) => Arc::make_mut(&mut parts.policy).note = note,
            Err(error) => parts.path = Err(error),
        })
    }

    /// The names of the scopes down to this one.
    pub fn path(&self) -> Vec<String> {
        self.0.path.as_ref().map_or_default(|path| path.queue_name().view().path())
    }

    /// The ledger that it belongs to.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// How long its claims [wait for a duplicate](Self::wait_for_duplicates).
    #[cfg(feature = "http")]
    pub(crate) fn wait(&self) -> Duration {
        self.0.wait
    }

    pub(super) fn with(&self, change: impl FnOnce(&mut Parts)) -> Self {
        let mut parts = Parts::clone(&self.0);
        change(&mut parts);
        Self(Arc::new(parts))
    }

    fn with_policy(&self, change: impl FnOnce(&mut Policy)) -> Self {
        self.with(|parts| change(Arc::make_mut(&mut parts.policy)))
    }

    /// The scope that holds `name`, which is this one or inside it, with this one's policy.
    pub(super) fn holding(&self, name: &Name) -> Self {
        if self.0.path.as_ref().is_ok_and(|path| path.as_bytes() == name.view().scope()) {
            return self.clone();
        }
        self.with(|parts| parts.path = Ok(name.view().scope_path()))
    }

    pub(super) fn driver(&self) -> &Driver {
        self.0.ledger.driver()
    }

    pub(crate) fn valid_path(&self) -> Result<&ScopePath> {
        if self.0.policy.retry_window.is_some() && self.0.policy.retry_cap.is_none() {
            return Err(Error::Unsupported("`retry_doubts_within` needs `retry_doubts` too"));
        }
        self.0.path.as_ref().map_err(Clone::clone)
    }

    pub(super) fn name(&self, key: &[u8]) -> Result<Name> {
        self.valid_path()?.name(key)
    }

    pub(super) fn op(&self, name: Name, action: Action) -> Op {
        self.op_under(self.driver().ticket(), name, action)
    }

    pub(super) fn op_under(&self, ticket: Ticket, name: Name, action: Action) -> Op {
        let policy = self.0.policy.clone();
        Op { name, ticket, action, policy, examine_after: 0 }
    }
}

impl fmt::Debug for Scope {
    /// Nested scopes often name users, so only the outermost shows.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.0.tally.scope).finish_non_exhaustive()
    }
}
