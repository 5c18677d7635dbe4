//! Reconcile hooks: on a retry, in a pass, and on a timer.

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_lite::future::{self, block_on};
use onceledger::{
    Claim, Ctx, Error, Fingerprint, Ledger, ManualClock, Reconciled, Request, Resolution, Scope,
    State,
};

use crate::support::{
    ANY, HOUR, MILLI, Peer, Scratch, eventually, granted, in_doubt, linger, peer_argument,
    replayed, say, state,
};

const NOW: Duration = Duration::ZERO;
const KEYS: [&str; 5] = ["complete", "refuse", "retry", "hold", "fail"];

/// Does what the key says.
#[expect(clippy::needless_pass_by_value, reason = "a hook")]
fn by_key(ctx: Ctx) -> Result<Resolution, &'static str> {
    match ctx.key() {
        b"complete" => Ok(Resolution::complete(&7)),
        b"refuse" => Ok(Resolution::refuse("declined")),
        b"retry" => Ok(Resolution::Retry),
        b"hold" => Ok(Resolution::Hold),
        _ => Err("the gateway is down"),
    }
}

/// A scope with each kind of hook, and all of `KEYS` in doubt.
fn doubted() -> [Scope; 2] {
    let plain = || {
        let scope = Ledger::temporary().unwrap().scope("charges");
        drop(scope.claim_many(KEYS.map(|key| (key, ANY))));
        scope
    };
    let slowly = |ctx| async {
        future::yield_now().await;
        by_key(ctx)
    };
    [plain().reconcile_with(NOW, by_key), plain().reconcile_with_async(NOW, slowly)]
}

fn counts(pass: Reconciled) -> [u64; 5] {
    [pass.completed, pass.refused, pass.freed, pass.held, pass.failed]
}

#[test]
fn every_kind_of_claim_gets_what_the_hook_found() {
    type Claimer = fn(&Scope) -> Vec<onceledger::Result<Claim>>;
    let claimers: [Claimer; 4] = [
        |scope| KEYS.map(|key| scope.claim(key, ANY)).into(),
        |scope| KEYS.map(|key| block_on(scope.claim_async(key, ANY))).into(),
        |scope| scope.claim_many(KEYS.map(|key| (key, ANY))),
        |scope| KEYS.map(|key| scope.ledger().batch().commit_and_claim(scope, key, ANY).1).into(),
    ];
    for claimer in claimers {
        for scope in doubted() {
            let [complete, refuse, retry, hold, fail] = claimer(&scope).try_into().unwrap();
            assert_eq!(replayed::<u32>(complete), 7);
            assert_matches!(refuse, Ok(Claim::Refused(why)) if why.decode::<&str>().is_ok());
            assert_eq!(granted(retry).attempt(), 2);
            drop((in_doubt(hold), in_doubt(fail)));
        }
    }
}

#[test]
fn a_pass_resolves_what_it_can_and_counts_it() {
    let passes: [fn(&Scope) -> _; 2] =
        [Scope::reconcile, |scope| block_on(scope.reconcile_async())];
    for pass in passes {
        for scope in doubted() {
            assert_eq!(counts(pass(&scope).unwrap()), [1; 5]);
            let doubt = Some(State::InDoubt);
            let states = [Some(State::Completed), Some(State::Refused), None, doubt, doubt];
            assert_eq!(KEYS.map(|key| state(&scope, key)), states);
            assert_eq!(counts(pass(&scope).unwrap()), [0, 0, 0, 1, 1]);
        }
    }
}

#[test]
fn a_pass_covers_nested_scopes_and_many_flushed_doubts_but_no_neighbour() {
    let ledger = Ledger::builder().segment_size(4096).temporary().unwrap();
    let charges = ledger.scope("charges");
    for tenant in 0..30 {
        let keys = (0..20).map(|n| (n.to_string(), ANY));
        drop(charges.scope(tenant.to_string()).claim_many(keys));
    }
    drop(ledger.scope("charges2").claim("0", ANY));
    let _live = granted(charges.claim("live", ANY));

    let hook = |ctx: Ctx| anyhow::Ok(Resolution::complete(&ctx.scope().path()[1]));
    assert_eq!(counts(charges.reconcile_with(NOW, hook).reconcile().unwrap()), [600, 0, 0, 0, 0]);
    assert_eq!(replayed::<String>(charges.scope("17").claim("3", ANY)), "17");
    assert_eq!(state(&ledger.scope("charges2"), "0"), Some(State::InDoubt));
}

#[test]
fn the_hook_is_not_asked_too_early_nor_about_another_request() {
    let (clock, asked) = (ManualClock::new(), Arc::new(AtomicU32::new(0)));
    let ledger = Ledger::builder().clock(clock.clone()).temporary().unwrap();
    let count = asked.clone();
    let charges = ledger.scope("charges").reconcile_with(HOUR, move |_| {
        count.fetch_add(1, SeqCst);
        anyhow::Ok(Resolution::Retry)
    });
    let attempt = granted(charges.claim("a", ANY));
    // The age counts from the end of the work, not from its start.
    clock.advance(2 * HOUR);
    attempt.leave_in_doubt().unwrap();
    clock.advance(HOUR.saturating_sub(MILLI));
    in_doubt(charges.claim("a", ANY));
    assert_eq!(charges.reconcile().unwrap().held, 1);
    clock.advance(MILLI);
    assert_matches!(charges.claim("a", Fingerprint::of_bytes("b")), Ok(Claim::Mismatch(_)));
    assert_eq!(asked.load(SeqCst), 0);
    drop(granted(charges.claim("a", ANY)));
    assert_eq!(asked.load(SeqCst), 1);
}

#[test]
fn after_a_kill_the_hook_sees_the_key_the_request_and_the_recovery_point() {
    if let Some(path) = peer_argument() {
        let charges = Ledger::open(path).unwrap().scope("charges");
        let attempt = granted(charges.claim("order-7", Request::stored("tea").unwrap()));
        attempt.save_step("reserve", &12).unwrap();
        charges.ledger().compact().unwrap();
        say(attempt.downstream_key());
        linger();
    }
    let scratch = Scratch::new();
    let downstream_key = Peer::start(scratch.ledger()).hear().unwrap();
    let charges = Ledger::open(scratch.ledger()).unwrap().scope("charges");
    let hook = move |ctx: Ctx| {
        assert_eq!((ctx.key(), ctx.downstream_key()), (&b"order-7"[..], &*downstream_key));
        assert_eq!(ctx.input::<&str>()?, "tea");
        assert_eq!(ctx.recovery_point().as_deref(), Some("reserve"));
        anyhow::Ok(Resolution::complete(&()))
    };
    assert_eq!(charges.reconcile_with(NOW, hook).reconcile().unwrap().completed, 1);
}

#[test]
fn a_late_holder_who_reports_first_beats_the_hook() {
    let charges = Ledger::temporary().unwrap().scope("charges");
    let late = parking_lot::Mutex::new(Some(granted(charges.deadline(NOW).claim("a", ANY))));
    let hooked = charges.reconcile_with(NOW, move |ctx| {
        assert_matches!(ctx.scope().claim("a", ANY)?, Claim::InProgress(_), "one asks at a time");
        late.lock().take().unwrap().complete(&1)?;
        anyhow::Ok(Resolution::Retry)
    });
    assert_eq!(replayed::<u32>(hooked.claim("a", ANY)), 1);
}

#[test]
fn a_hook_that_panics_or_is_cancelled_leaves_the_doubt_for_the_next_caller() {
    let [charges, _] = doubted();
    let panicking = charges.reconcile_with(NOW, |_| -> anyhow::Result<_> { panic!("a bug") });
    in_doubt(panicking.claim("hold", ANY));
    in_doubt(block_on(panicking.claim_async("hold", ANY)));

    let (asking, asked) = async_channel::bounded(1);
    let hanging = charges.reconcile_with_async(NOW, move |_| {
        asking.try_send(()).unwrap();
        future::pending::<anyhow::Result<_>>()
    });
    let claim = async { panic!("{:?}", hanging.claim_async("hold", ANY).await) };
    block_on(future::or(claim, asked.recv())).unwrap();
    in_doubt(charges.claim("hold", ANY));
}

#[test]
fn a_timer_keeps_passing_until_it_is_dropped() {
    let [charges, _] = doubted();
    let timer = charges.reconcile_every(MILLI).unwrap();
    for tenant in ["a", "b"].map(|name| charges.scope(name)) {
        drop(tenant.claim("complete", ANY));
        eventually("a pass", || state(&tenant, "complete") == Some(State::Completed));
    }
    drop(timer);
    drop(charges.scope("c").claim("complete", ANY));
    assert_eq!(charges.reconcile().unwrap().completed, 1);
}

#[test]
fn a_doubt_that_makes_the_hook_panic_does_not_keep_a_pass_from_the_others() {
    let charges = Ledger::temporary().unwrap().scope("charges");
    drop(charges.claim_many((0..200).map(|n| (n.to_string(), ANY))));
    let hook = |ctx: Ctx| {
        assert!(ctx.key().len() > 1, "a bug");
        anyhow::Ok(Resolution::Retry)
    };
    let pass = charges.reconcile_with(NOW, hook).reconcile().unwrap();
    assert_eq!(counts(pass), [0, 0, 190, 0, 10]);
}

#[tokio::test]
async fn an_async_timer_ends_with_a_drain() {
    let [_, charges] = doubted();
    let timer = tokio::spawn(charges.clone().reconcile_until_drained(MILLI));
    while charges.get_async("retry").await.unwrap().is_some() {
        tokio::time::sleep(MILLI).await;
    }
    assert_eq!(charges.ledger().drain_async(HOUR).await, 0);
    timer.await.unwrap();
    assert_matches!(charges.reconcile_async().await, Err(Error::Draining));
}

#[test]
fn a_thread_of_passes_refuses_an_async_hook_and_says_what_to_call() {
    let scope = onceledger::Ledger::temporary().unwrap().scope("charges");
    let scope = scope.reconcile_with_async(MILLI, async |_| anyhow::Ok(Resolution::Hold));
    let refusal = scope.reconcile_every(MILLI).unwrap_err();
    assert!(refusal.to_string().contains("reconcile_until_drained"));
}
