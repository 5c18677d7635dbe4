use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::task::{Context, Wake, Waker};

use futures_lite::future::{FutureExt, block_on, yield_now};
use onceledger::{Ledger, Outcome, State};
use serde::{Deserialize, Serialize};

use crate::support::{ANY, eventually};

/// Stops the ledger's thread when that wakes it, between two waits at the barrier.
struct Brake(Barrier);

impl Wake for Brake {
    fn wake(self: Arc<Self>) {
        self.0.wait();
        self.0.wait();
    }
}

static ENCODED: AtomicUsize = AtomicUsize::new(0);

/// `run` decodes each value once, right after it encodes it.
#[derive(Serialize, Deserialize)]
#[serde(from = "String")]
struct Counted(String);

impl From<String> for Counted {
    fn from(text: String) -> Self {
        ENCODED.fetch_add(1, SeqCst);
        Self(text)
    }
}

#[test]
fn async_results_wait_to_be_encoded_and_are_recorded_even_if_dropped_meanwhile() {
    let scope = Ledger::builder().janitor(false).temporary().unwrap().scope("s");
    let (begun, idle) = (AtomicUsize::new(0), &mut Context::from_waker(Waker::noop()));
    let work = async |_| {
        begun.fetch_add(1, SeqCst);
        yield_now().await;
        anyhow::Ok(Outcome::Done(Counted("r".repeat(8 << 20))))
    };
    let mut runs = [1, 2, 3, 4, 5, 6, 7].map(|key| Box::pin(scope.run_async([key], ANY, work)));
    for (before, run) in runs.iter_mut().enumerate() {
        eventually("its work begins", || {
            run.poll(idle).is_pending() && begun.load(SeqCst) > before
        });
    }

    let brake = Arc::new(Brake(Barrier::new(2)));
    let waker = Waker::from(brake.clone());
    let mut calls = std::iter::repeat_with(|| Box::pin(scope.get_async("other")));
    let _call = calls.find_map(|mut call| {
        call.poll(&mut Context::from_waker(&waker)).is_pending().then_some(call)
    });
    brake.0.wait();
    let waiting = runs.iter_mut().map(|run| run.poll(idle)).filter(std::task::Poll::is_pending);
    let counts = (waiting.count(), ENCODED.load(SeqCst));
    let [kept @ .., dropped] = runs;
    drop(dropped);
    brake.0.wait();

    assert_eq!(counts, (7, 4));
    assert!(kept.into_iter().all(|run| block_on(run).is_ok()));
    assert_eq!(scope.get([7]).unwrap().unwrap().state, State::Completed);
}
