//! Waiting for a key to change, and for all holders to finish.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use event_listener::{Event, EventListener};
use twox_hash::XxHash3_64;

use super::mode::Mode;
use crate::proto::Name;

const STRIPES: usize = 256;
/// Changes through other handles are found by asking again, at growing intervals.
const POLLS: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(50)];

/// Keys share a fixed set of events, so a waiter that goes away leaves nothing behind.
pub(crate) struct Signals {
    stripes: Vec<Event>,
    watchers: AtomicUsize,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            stripes: (0..STRIPES).map(|_| Event::new()).collect(),
            watchers: AtomicUsize::new(0),
        }
    }
}

impl Signals {
    fn stripe(&self, scope: &[u8], key: &[u8]) -> &Event {
        &self.stripes[usize::from(
            (XxHash3_64::oneshot(scope) ^ XxHash3_64::oneshot(key)).to_le_bytes()[0],
        ) % STRIPES]
    }

    /// Wakes those who watch these keys, or their scopes' queues.
    pub(super) fn announce<'a>(&self, names: impl Iterator<Item = &'a Name>) {
        if self.watchers.load(Ordering::SeqCst) > 0 {
            for name in names.map(Name::view) {
                self.stripe(name.scope(), name.key()).notify(usize::MAX);
                self.stripe(name.scope(), &[]).notify(usize::MAX);
            }
        }
    }

    /// Watches a key, or a queue, for up to `timeout` from now.
    pub(crate) fn watch(&self, name: &Name, timeout: Duration) -> Watch<'_> {
        self.watchers.fetch_add(1, Ordering::SeqCst);
        let event = self.stripe(name.view().scope(), name.view().key());
        Watch { signals: self, event, listener: None, started: Instant::now(), timeout }
    }
}

pub(crate) struct Watch<'a> {
    signals: &'a Signals,
    event: &'a Event,
    listener: Option<EventListener>,
    started: Instant,
    timeout: Duration,
}

impl Watch<'_> {
    /// Waits until it is worth asking again. False once the time is up.
    pub(crate) async fn changed(&mut self, mode: Mode) -> bool {
        let waited = self.started.elapsed();
        if waited >= self.timeout {
            return false;
        }
        // The first call returns at once: the change may have come before anyone listened.
        if let Some(listener) = self.listener.take() {
            let poll = (waited / 4).clamp(POLLS[0], POLLS[1]);
            mode.listen(listener, poll.min(self.timeout.saturating_sub(waited))).await;
        }
        self.listener = Some(self.event.listen());
        true
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.signals.watchers.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Counts this handle's holds, and its calls that may be about to get one.
#[derive(Default)]
pub(crate) struct Holds {
    count: AtomicUsize,
    none: Event,
}

impl Holds {
    pub(crate) fn add(&self) {
        self.count.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn remove(&self) {
        if self.count.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.none.notify(usize::MAX);
        }
    }

    /// Counts a call until the guard is dropped.
    pub(crate) fn expect(&self) -> Expected<'_> {
        self.add();
        Expected(self)
    }

    /// Gives the number that are left after `timeout`.
    pub(crate) async fn wait_for_none(&self, mode: Mode, timeout: Duration) -> usize {
        let started = Instant::now();
        loop {
            let listener = self.none.listen();
            let (count, left) =
                (self.count.load(Ordering::SeqCst), timeout.saturating_sub(started.elapsed()));
            if count == 0 || left.is_zero() {
                return count;
            }
            mode.listen(listener, left).await;
        }
    }
}

pub(crate) struct Expected<'a>(&'a Holds);

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.0.remove();
    }
}
