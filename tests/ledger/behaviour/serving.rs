//! The inbox runner.

use std::assert_matches;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use onceledger::{Cause, Ctx, Error, Outcome, Resolution, Scope, State};

use super::Rig;
use crate::support::{ANY, HOUR, eventually, state};

type Handled = anyhow::Result<Outcome<(), anyhow::Error>>;

/// Serves `scope`, in either form, for as long as `meanwhile` takes.
fn serve(
    is_async: bool,
    scope: &Scope,
    concurrency: usize,
    handle: impl Fn(Ctx) -> Handled + Send + Sync + 'static,
    meanwhile: impl FnOnce(),
) {
    let served = scope.clone();
    let runner = std::thread::spawn(move || {
        if !is_async {
            return served.serve(concurrency, handle);
        }
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
        let handle = Arc::new(handle);
        let handle = move |ctx| {
            let handle = handle.clone();
            async move { tokio::task::block_in_place(|| handle(ctx)) }
        };
        let task = async move { served.serve_async(tokio::spawn, concurrency, handle).await };
        runtime.block_on(runtime.spawn(task)).unwrap()
    });
    meanwhile();
    assert_eq!(scope.ledger().drain(HOUR), 0);
    runner.join().unwrap().unwrap();
}

#[test]
fn it_covers_nested_scopes_and_no_others_and_survives_failures_and_panics() {
    for is_async in [false, true] {
        let rig = Rig::new();
        let inbox = rig.scope.scope("inbox");
        let (tenant, beside) = (inbox.scope("tenant").scope("7"), rig.scope.scope("inboxes"));
        for scope in [&rig.scope, &beside] {
            scope.accept("outside", ANY).unwrap();
        }
        for key in ["panics", "fails"] {
            inbox.accept(key, ANY).unwrap();
        }
        let handle = |ctx: Ctx| match ctx.key() {
            b"panics" => panic!("in mid-work"),
            b"fails" => anyhow::bail!("timed out"),
            _ => {
                assert_eq!(ctx.scope().path(), ["charges", "inbox", "tenant", "7"]);
                Ok(Outcome::Done(()))
            }
        };
        serve(is_async, &inbox, 1, handle, || {
            tenant.accept("k", ANY).unwrap();
            eventually("it is done", || state(&tenant, "k") == Some(State::Completed));
        });
        let causes = ["panics", "fails"].map(|key| inbox.get(key).unwrap().unwrap().cause);
        assert_eq!(causes, [Some(Cause::Panicked), Some(Cause::OutcomeUnknown)]);
        for scope in [&rig.scope, &beside] {
            assert_eq!(state(scope, "outside"), Some(State::Accepted));
        }
    }
}

#[test]
fn it_runs_as_many_at_once_as_it_is_told_and_takes_no_more() {
    for is_async in [false, true] {
        let rig = Rig::new();
        for key in 0..5 {
            rig.scope.scope(key.to_string()).accept([key], ANY).unwrap();
        }
        let (gate, runs) = (Arc::new(Barrier::new(4)), Arc::new(AtomicUsize::new(0)));
        let (waits, counts) = (gate.clone(), runs.clone());
        let handle = move |_| {
            counts.fetch_add(1, Ordering::SeqCst);
            waits.wait();
            Ok(Outcome::Done(()))
        };
        serve(is_async, &rig.scope, 3, handle, || {
            eventually("three run", || runs.load(Ordering::SeqCst) == 3);
            assert_eq!(rig.ledger.drain(Duration::ZERO), 3);
            gate.wait();
        });
        let stats = rig.ledger.stats().unwrap().scopes["charges"];
        assert_eq!((stats.completed, stats.accepted), (3, 2));
    }
}

#[test]
fn it_asks_the_hook_about_doubts_and_runs_what_the_hook_frees() {
    for is_async in [false, true] {
        let rig = Rig::new();
        let scope = rig.scope.reconcile_with(Duration::ZERO, |_| anyhow::Ok(Resolution::Retry));
        let tenant = scope.scope("tenant");
        tenant.accept("k", ANY).unwrap();
        drop(tenant.take(1).unwrap());
        serve(
            is_async,
            &scope,
            2,
            |_| Ok(Outcome::Done(())),
            || {
                eventually("it is done", || state(&tenant, "k") == Some(State::Completed));
            },
        );
    }
}

#[test]
fn it_refuses_at_once_what_could_never_work() {
    let rig = Rig::new();
    let serve =
        |scope: &Scope, concurrency| scope.serve(concurrency, |_| anyhow::Ok(Outcome::Done(())));
    assert_matches!(serve(&rig.scope.scope(""), 1), Err(Error::EmptyScope));
    assert_matches!(serve(&rig.scope, 0), Err(Error::Unsupported(_)));
    let scope = rig.scope.reconcile_with_async(HOUR, async |_| anyhow::Ok(Resolution::Hold));
    assert_matches!(serve(&scope, 1), Err(Error::Unsupported(_)));
}
