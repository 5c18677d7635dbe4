use std::assert_matches;
use std::error::Error as StdError;
use std::pin::pin;
use std::time::Duration;

use futures_lite::future::{block_on, poll_once};
use onceledger::{Claim, Ctx, Outcome, RunError, State};

use super::Rig;
use crate::support::{ANY, HOUR, granted, replayed, state};

/// Polls a future once, lets the ledger finish what that started, and drops it.
fn cancel<F: Future>(rig: &Rig, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    let output = block_on(poll_once(&mut future));
    rig.scope.get("a call that queues behind it").unwrap();
    output
}

#[test]
fn a_cancelled_claim_leaves_the_key_as_it_was() {
    let rig = Rig::new();
    let retrying = rig.scope.retry_doubts(9);
    let mut cancelled = 0;
    // A reply can be ready at the first poll, and then there is nothing to cancel.
    for round in 0..10 {
        let [new, batched, late] = ["new", "batched", "late"].map(|key| format!("{key}{round}"));
        let holder = granted(rig.scope.deadline(HOUR).claim(&late, ANY));
        rig.clock.advance(HOUR);
        let finished = (
            cancel(&rig, rig.scope.claim_async(&new, ANY)),
            cancel(&rig, rig.scope.claim_many_async([(&batched, ANY)])),
            cancel(&rig, retrying.claim_async(&late, ANY)),
        );
        if let (None, None, None) = finished {
            cancelled += 1;
            assert_eq!((state(&rig.scope, new), state(&rig.scope, batched)), (None, None));
            let entry = rig.scope.get(&late).unwrap().unwrap();
            assert_eq!(
                (entry.state, entry.attempt, entry.token),
                (State::InDoubt, 1, holder.token())
            );
            holder.complete(&()).unwrap();
        }
    }
    assert!(cancelled > 0);
}

#[test]
fn a_submitted_settle_finishes_though_nobody_waits() {
    let rig = Rig::new();
    drop(granted(rig.scope.claim("single", ANY)).complete_async(&1));
    let mut batch = rig.ledger.batch();
    batch.complete(granted(rig.scope.claim("batched", ANY)), &2);
    drop(batch.commit_async());
    assert_eq!(replayed::<u8>(rig.scope.claim("single", ANY)), 1);
    assert_eq!(replayed::<u8>(rig.scope.claim("batched", ANY)), 2);
}

#[test]
fn cancelling_in_mid_work_leaves_a_doubt() {
    let rig = Rig::new();
    let (begun, has_begun) = async_channel::bounded(1);
    let run = rig.scope.run_async("k", ANY, async |_| {
        begun.send(()).await.unwrap();
        std::future::pending::<anyhow::Result<Outcome<(), _>>>().await
    });
    block_on(futures_lite::future::or(async { drop(run.await) }, async {
        has_begun.recv().await.unwrap();
    }));
    assert_eq!(state(&rig.scope, "k"), Some(State::InDoubt));
}

#[test]
fn spawned_work_outlives_its_caller_and_reports_its_panic() {
    let rig = Rig::new();
    let scope = rig.scope.wait_for_duplicates(Duration::MAX);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ((begun, has_begun), (go, may_go)) =
            (async_channel::bounded(1), async_channel::bounded(1));
        let work = async move |_| {
            begun.send(()).await?;
            anyhow::Ok(Outcome::Done(may_go.recv().await?))
        };
        let caller = scope.clone();
        let caller =
            tokio::spawn(async move { caller.run_spawned(tokio::spawn, "k", ANY, work).await });
        has_begun.recv().await.unwrap();
        caller.abort();
        assert!(caller.await.unwrap_err().is_cancelled());
        go.send(7u8).await.unwrap();
        assert_eq!(replayed::<u8>(scope.claim_async("k", ANY).await), 7);

        let ran = scope
            .run_spawned::<(), (), _, _>(tokio::spawn, "panics", ANY, async |_| {
                panic!("in mid-work")
            })
            .await;
        assert_matches!(ran, Err(RunError::InDoubt(status)) if status.state == State::InDoubt);
    });
}

#[test]
fn every_twin_can_be_spawned() {
    let rig = Rig::new();
    let (ledger, scope) = (rig.ledger.clone(), rig.scope.clone());
    let calls = async move {
        let Claim::Granted(attempt) = scope.claim_async("k", ANY).await? else {
            panic!("not granted")
        };
        attempt.renew_async(HOUR).await?;
        attempt.leave_in_doubt_async().await?;
        assert!(futures_lite::StreamExt::next(&mut scope.doubts().into_stream()).await.is_some());
        let attempt = scope.take_doubt_async("k").await?.unwrap().retry_async().await?;
        attempt.refuse_async(&"no").await?;
        assert_eq!(scope.get_async("k").await?.unwrap().state, State::Refused);
        assert_eq!(ledger.stats_async().await?.scopes["charges"].refused, 1);
        assert!(ledger.verify_async().await?.is_sound());
        assert!(scope.expire_async("k").await?);
        assert_eq!((scope.expire_all_async().await?, ledger.sweep_async().await?), (0, 0));
        assert_eq!(ledger.drain_async(HOUR).await, 0);
        anyhow::Ok(())
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(runtime.spawn(calls)).unwrap().unwrap();
}

#[test]
fn run_fits_the_usual_error_types_and_closures() -> Result<(), Box<dyn StdError>> {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    shared::<Ctx>();
    shared::<onceledger::Ledger>();

    let rig = Rig::new();
    let text = String::from("7");
    let local = rig
        .scope
        .run("a", ANY, |_| Ok::<_, Box<dyn StdError>>(Outcome::Done(text.parse::<u8>()?)))?;
    let sendable = rig.scope.run("b", ANY, |_| {
        Ok::<_, Box<dyn StdError + Send + Sync>>(Outcome::Done(text.parse::<u8>()?))
    })?;
    let closure = block_on(
        rig.scope.run_async("c", ANY, async |_| anyhow::Ok(Outcome::Done(text.parse::<u8>()?))),
    )?;
    let block = block_on(
        rig.scope.run_async("d", ANY, |_| async { anyhow::Ok(Outcome::Done(text.parse::<u8>()?)) }),
    )?;
    assert_eq!([local.value, sendable.value, closure.value, block.value], [7; 4]);
    Ok(())
}
