//! The last handle can be dropped on any thread.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Wake, Waker};

use onceledger::Ledger;
use parking_lot::Mutex;

use crate::support::{ANY, Scratch, eventually, granted, replayed, state};

/// A task of an executor that has shut down: whoever wakes it drops it.
struct Abandoned(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>, AtomicBool);

impl Wake for Abandoned {
    fn wake(self: Arc<Self>) {
        *self.0.lock() = None;
        self.1.store(true, SeqCst);
    }
}

#[test]
fn a_claim_that_is_dropped_by_its_own_wake_up_takes_the_handle_along_and_frees_its_key() {
    // A reply can be ready at the first poll, and then nothing is woken.
    let scratch = std::iter::repeat_with(Scratch::new).take(50).find(|scratch| {
        let scope = Ledger::open(scratch.ledger()).unwrap().scope("s");
        granted(scope.claim("done", ANY)).complete(&1).unwrap();
        // This leaves a count for the closing handle to save.
        assert_eq!(replayed::<u8>(scope.claim("done", ANY)), 1);

        let claim = async move { drop(scope.claim_async("k", ANY).await) };
        let task = Arc::new(Abandoned(Mutex::new(Some(Box::pin(claim))), AtomicBool::new(false)));
        let waker = Waker::from(task.clone());
        let polled =
            task.0.lock().as_mut().unwrap().as_mut().poll(&mut Context::from_waker(&waker));
        eventually("the task is dropped", || polled.is_ready() || task.1.load(SeqCst));
        polled.is_pending()
    });

    let scope = Ledger::open(scratch.as_ref().unwrap().ledger()).unwrap().scope("s");
    eventually("the key is free", || state(&scope, "k").is_none());
}
