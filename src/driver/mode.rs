//! Whether a caller may block. Each call is written once, as an `async fn` over its mode; in
//! blocking mode nothing of ours is ever pending.

use std::time::Duration;

use event_listener::{EventListener, Listener};
pub(crate) use futures_lite::future::block_on;
use futures_timer::Delay;

/// Longer waits are cut into several, so that no deadline overflows.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Blocking,
    Async,
}

impl Mode {
    pub(crate) async fn sleep(self, span: Duration) {
        match self {
            Self::Blocking => std::thread::sleep(span),
            Self::Async => Delay::new(span).await,
        }
    }

    /// Waits for the event, or for at most `timeout`.
    pub(crate) async fn listen(self, listener: EventListener, timeout: Duration) {
        let timeout = timeout.min(LONGEST_WAIT);
        match self {
            Self::Blocking => drop(listener.wait_timeout(timeout)),
            Self::Async => futures_lite::future::or(listener, Delay::new(timeout)).await,
        }
    }

    /// Runs work that blocks, on a pool's thread if the caller may not.
    pub(crate) async fn offload<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match self {
            Self::Blocking => work(),
            Self::Async => blocking::unblock(work).await,
        }
    }
}
