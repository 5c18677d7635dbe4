//! Recovery points.

use std::assert_matches;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use futures_lite::future::block_on;
use onceledger::{Ctx, Error, Ledger, Outcome, Resolution, RunError, State};

use crate::support::{ANY, Peer, Scratch, granted, in_doubt, linger, peer_argument, say, state};

const STEPS: [&str; 3] = ["reserve", "charge", "email"];

fn effects(directory: &Path) -> String {
    std::fs::read_to_string(directory.join("effects")).unwrap_or_default()
}

/// Fulfils an order, with a hook that asks the outside world about the step in question.
fn fulfil(directory: &Path, pause: impl Fn(String)) -> Vec<String> {
    let ledger = Ledger::open(directory.join("ledger")).unwrap();
    let world = directory.to_owned();
    let orders = ledger.scope("orders").reconcile_with(Duration::ZERO, move |ctx| {
        let saved = STEPS.iter().position(|step| Some(*step) == ctx.recovery_point().as_deref());
        let next = STEPS.get(saved.map_or(0, |saved| saved + 1));
        if let Some(step) = next.filter(|step| effects(&world).contains(**step)) {
            ctx.save_step(step, &step.to_uppercase())?;
        }
        anyhow::Ok(Resolution::Retry)
    });
    let mut file =
        std::fs::File::options().create(true).append(true).open(directory.join("effects")).unwrap();
    let mut step = |ctx: &Ctx, name: &str| {
        let result = ctx.step(name, || {
            pause(format!("before {name}"));
            write!(file, "{name} ")?;
            pause(format!("inside {name}"));
            anyhow::Ok(name.to_uppercase())
        });
        ledger.compact()?;
        pause(format!("after {name}"));
        result
    };
    let ran = orders.run("order-7", ANY, |ctx| {
        STEPS.iter().map(|name| step(&ctx, name)).collect::<anyhow::Result<_>>().map(Outcome::Done)
    });
    ran.unwrap().value
}

#[test]
fn after_a_kill_anywhere_each_step_has_happened_once() {
    if let Some((point, directory)) = peer_argument().as_deref().and_then(|to| to.split_once(':')) {
        fulfil(Path::new(directory), |here| {
            if here == point {
                say("paused");
                linger();
            }
        });
        return;
    }
    for step in STEPS {
        for moment in ["before", "inside", "after"] {
            let scratch = Scratch::new();
            let directory = scratch.join("");
            Peer::start(format!("{moment} {step}:{}", directory.display())).hear().unwrap();
            assert_eq!(fulfil(&directory, drop), ["RESERVE", "CHARGE", "EMAIL"]);
            assert_eq!(effects(&directory), "reserve charge email ", "{moment} {step}");
        }
    }
}

#[test]
fn steps_outlive_a_release_a_cleared_doubt_and_reopening_but_not_settling() {
    let scratch = Scratch::new();
    let reopen = || Ledger::open(scratch.ledger()).unwrap().scope("orders");
    let first = granted(reopen().claim("a", ANY));
    block_on(first.step_async("reserve", async || anyhow::Ok(12))).unwrap();
    first.step("charge", || Err::<u32, _>(anyhow::anyhow!("offline"))).unwrap_err();
    first.release().unwrap();
    assert_eq!(state(&reopen(), "a"), Some(State::Paused));

    drop(granted(reopen().claim("a", ANY)));
    in_doubt(reopen().claim("a", ANY)).did_not_happen().unwrap();
    let third = granted(reopen().claim("a", ANY));
    assert_eq!(third.step("reserve", || anyhow::Ok(99)).unwrap(), 12);
    assert_eq!(third.saved_step::<u32>("charge").unwrap(), None);
    third.complete(&()).unwrap();
    assert_eq!(reopen().get("a").unwrap().unwrap().steps(), []);
}

#[test]
fn an_accepted_item_resumes_after_its_last_step() {
    let orders = Ledger::temporary().unwrap().scope("orders");
    let orders = orders.redelivery_delay(Duration::ZERO, Duration::ZERO);
    orders.accept("a", ANY).unwrap();
    for shelf in [12, 99] {
        let attempt = orders.take(1).unwrap().pop().unwrap();
        assert_eq!(attempt.step("reserve", || anyhow::Ok(shelf)).unwrap(), 12);
        attempt.release().unwrap();
    }
}

#[test]
fn a_stale_holder_cannot_save_a_step_for_its_successor() {
    let orders = Ledger::temporary().unwrap().scope("orders");
    let stale = granted(orders.deadline(Duration::ZERO).claim("a", ANY));
    let _successor = in_doubt(orders.claim("a", ANY)).retry().unwrap();
    assert_matches!(stale.save_step("reserve", &1), Err(Error::Superseded));
    assert_eq!(orders.get("a").unwrap().unwrap().steps(), []);
}

#[test]
fn a_step_whose_result_cannot_be_saved_does_not_run_again() {
    let ledger = Ledger::builder().max_payload(100).temporary().unwrap();
    let (orders, mut runs) = (ledger.scope("orders").retry_doubts(9), 0);
    for _ in 0..2 {
        let ran = orders.run("a", ANY, |ctx| {
            let render = || {
                runs += 1;
                Ok::<_, Error>("x".repeat(200))
            };
            ctx.step("render", render).map(Outcome::Done)
        });
        assert_matches!(
            ran,
            Err(RunError::Unknown(Error::ResultNotSaved(_) | Error::ResultUnavailable))
        );
    }
    assert_eq!(runs, 1);
}

#[test]
fn a_step_past_a_limit_is_refused_before_it_runs() {
    let attempt = granted(Ledger::temporary().unwrap().scope("orders").claim("a", ANY));
    let refused = |name: &str| {
        let step = attempt.step(name, || -> Result<(), Error> { panic!("it ran") });
        assert_matches!(step, Err(Error::TooLarge { .. }));
    };
    refused(&"n".repeat(129));
    (0..256).for_each(|n| attempt.save_step(&n.to_string(), &n).unwrap());
    refused("one more");
}
