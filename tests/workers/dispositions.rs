//! What a worker says about each kind of message. Both forms of the loop must agree.

use std::assert_matches;
use std::time::Duration;

use futures_lite::{future::block_on, stream};
use onceledger::worker::{Delivery, Disposition, Obstacle, Worker};
use onceledger::{Ctx, Error, Fingerprint, Ledger, ManualClock, Outcome, Resolution, Scope, State};

use crate::support::{ANY, HOUR, granted, in_doubt, state};

type Handled = Result<Outcome<String, &'static str>, &'static str>;
type Script = Delivery<&'static str>;

/// A message is the name of what its handler does.
fn act(what: &str, ctx: &Ctx) -> Handled {
    match what {
        "done" => Ok(Outcome::Done("receipt".into())),
        "huge" => Ok(Outcome::Done("x".repeat(2000))),
        "refuse" => Ok(Outcome::refused("declined")),
        "offline" => Ok(Outcome::not_done("offline")),
        "timeout" => Err("timeout"),
        "overtaken" => {
            ctx.renew(Duration::ZERO).unwrap();
            in_doubt(ctx.scope().claim(ctx.key(), ANY)).refuse("by another").unwrap();
            Ok(Outcome::Done("late".into()))
        }
        _ => panic!("the handler must not run"),
    }
}

fn describe(disposition: Disposition<&str>) -> String {
    match disposition {
        Disposition::Acknowledge(settled) => {
            let verdict = if settled.refused { "refused" } else { "done" };
            let when = if settled.replayed { "before" } else { "now" };
            let result = settled.result.map(|result| result.decode::<String>().unwrap());
            format!("{verdict} {when}: {}", result.as_deref().unwrap_or("no result"))
        }
        Disposition::Redeliver { after, why } => format!("in {after:?}: {why:?}"),
        Disposition::SetAside(Obstacle::Invalid(_)) => "aside: Invalid".into(),
        Disposition::SetAside(why) => format!("aside: {why:?}"),
    }
}

struct Bench {
    scope: Scope,
    clock: ManualClock,
    is_async: bool,
}

impl Bench {
    fn both() -> [Self; 2] {
        [false, true].map(|is_async| {
            let clock = ManualClock::new();
            let ledger = Ledger::builder().clock(clock.clone()).max_payload(1000).temporary();
            Self { scope: ledger.unwrap().scope("jobs"), clock, is_async }
        })
    }

    #[track_caller]
    fn expect<const N: usize>(&self, script: [(Script, &str); N]) {
        let (deliveries, expected): (Vec<_>, Vec<_>) = script.into_iter().unzip();
        let (worker, mut said) = (Worker::new(&self.scope), Vec::new());
        let mut answer = |_, disposition| said.push(describe(disposition));
        let ended = if self.is_async {
            block_on(worker.run_async(
                stream::iter(deliveries),
                async |what, ctx| act(what, &ctx),
                async |what, disposition| answer(what, disposition),
            ))
        } else {
            worker.run([deliveries], |what, ctx| act(what, &ctx), answer)
        };
        ended.unwrap();
        assert_eq!(said, expected);
    }
}

fn job(key: &str, what: &'static str) -> Script {
    Delivery::new(key, ANY, what)
}

#[test]
fn settled_work_is_acknowledged_and_runs_once() {
    for bench in Bench::both() {
        bench.expect([
            (job("a", "done"), "done now: receipt"),
            (job("a", "never"), "done before: receipt"),
            (job("b", "refuse"), "refused now: declined"),
            (job("c", "huge"), "done now: no result"),
            (job("b", "never"), "refused before: declined"),
            (job("c", "never"), "done before: no result"),
            (job("a", "done").within("tenant"), "done now: receipt"),
        ]);
    }
}

#[test]
fn a_busy_key_is_never_acknowledged_or_set_aside_and_runs_once_released() {
    for mut bench in Bench::both() {
        bench.scope = bench.scope.wait_for_duplicates(HOUR);
        let holder = granted(bench.scope.claim("a", ANY));
        bench.expect([
            (job("a", "never"), "in 1s: Busy"),
            (job("a", "never").number(u32::MAX), "in 3600s: Busy"),
        ]);
        holder.release().unwrap();
        bench.expect([(job("a", "done").number(u32::MAX), "done now: receipt")]);
    }
}

#[test]
fn released_work_comes_back_later_each_time_up_to_the_cap() {
    for mut bench in Bench::both() {
        bench.scope = bench.scope.max_deliveries(3);
        bench.expect([
            (job("a", "offline"), r#"in 1s: NotDone("offline")"#),
            (job("a", "offline").number(2), r#"in 2s: NotDone("offline")"#),
            (job("a", "offline").number(3), r#"aside: OutOfAttempts(Some("offline"))"#),
        ]);
        assert_eq!(state(&bench.scope, "a"), None);
    }
}

#[test]
fn mismatches_doubts_and_bad_keys_are_set_aside_without_harming_their_neighbours() {
    for bench in Bench::both() {
        bench.expect([
            (job("a", "done"), "done now: receipt"),
            (Delivery::new("a", Fingerprint::of_bytes("other"), "never"), "aside: Mismatch"),
            (job("b", "timeout"), r#"aside: Unknown("timeout")"#),
            (job("b", "never"), "aside: InDoubt(OutcomeUnknown)"),
            (job("c", "done"), "done now: receipt"),
            (job("", "never"), "aside: Invalid"),
            (job(&"k".repeat(1025), "never"), "aside: Invalid"),
            (job("d", "never").within(""), "aside: Invalid"),
            (job("c", "never"), "done before: receipt"),
        ]);
        assert!(bench.scope.take_doubt("b").unwrap().is_some(), "the worker let go of the doubt");
    }
}

#[test]
fn doubts_that_are_safe_to_repeat_come_back_until_out_of_attempts() {
    for mut bench in Bench::both() {
        bench.scope = bench.scope.retry_doubts(2);
        bench.expect([
            (job("a", "timeout"), r#"in 1s: Unknown("timeout")"#),
            (job("a", "timeout"), r#"in 2s: Unknown("timeout")"#),
            (job("a", "never"), "aside: OutOfAttempts(None)"),
        ]);
    }
}

#[test]
fn a_doubt_too_young_for_the_hook_keeps_its_message() {
    for mut bench in Bench::both() {
        bench.scope = bench.scope.reconcile_with(HOUR, |_| anyhow::Ok(Resolution::Retry));
        drop(bench.scope.claim("a", ANY));
        bench.expect([
            (job("a", "never"), "in 1s: InDoubt(Dropped)"),
            (job("a", "never").number(25), "aside: InDoubt(Dropped)"),
        ]);
        bench.clock.advance(HOUR);
        bench.expect([(job("a", "done"), "done now: receipt")]);
    }
}

#[test]
fn a_message_that_keeps_killing_its_worker_is_set_aside() {
    for mut bench in Bench::both() {
        let retry = |_| anyhow::Ok(Resolution::Retry);
        bench.scope = bench.scope.max_deliveries(3).reconcile_with(Duration::ZERO, retry);
        (0..3).for_each(|_| drop(granted(bench.scope.claim("a", ANY))));
        bench.expect([(job("a", "never"), "aside: OutOfAttempts(None)")]);
        assert_eq!(state(&bench.scope, "a"), Some(State::InDoubt));
    }
}

#[test]
fn a_dead_letter_that_is_sent_again_resumes_its_paused_key() {
    for mut bench in Bench::both() {
        bench.scope = bench.scope.max_deliveries(2);
        let first = granted(bench.scope.claim("a", ANY));
        first.save_step("reserve", &12).unwrap();
        first.release().unwrap();
        bench.expect([
            (job("a", "offline"), r#"aside: OutOfAttempts(Some("offline"))"#),
            (job("a", "done"), "done now: receipt"),
        ]);
    }
}

#[test]
fn an_outcome_that_was_not_recorded_is_not_acknowledged() {
    for bench in Bench::both() {
        bench.expect([
            (job("a", "overtaken"), "in 1s: Ledger(Superseded)"),
            (job("a", "never"), "refused before: by another"),
        ]);
    }
}

#[test]
fn a_scope_with_a_bad_name_stops_the_worker_and_sets_nothing_aside() {
    let worker = Worker::new(&Ledger::temporary().unwrap().scope(""));
    let ended =
        worker.run([[job("a", "never")]], |what, ctx| act(what, &ctx), |_, _| panic!("answered"));
    assert_matches!(ended, Err(Error::EmptyScope));
}

#[test]
fn a_result_is_checked_as_run_checks_it_and_a_failure_is_kept() {
    let scope = Ledger::temporary().unwrap().scope("jobs");
    let mut said = Vec::new();
    let deliveries = ["odd", "fails", "fails"].map(|key| Delivery::new(key, ANY, key));
    let handle = |key: &&str, _| match *key {
        "odd" => anyhow::Ok(Outcome::Done(Some(None::<u8>))),
        _ => Ok(Outcome::failed("502")),
    };
    Worker::new(&scope).run([deliveries], handle, |_, it| said.push(it)).unwrap();
    let [Disposition::Acknowledge(odd), failures @ ..] = &said[..] else { panic!("{said:?}") };
    assert_matches!(odd.result, Err(onceledger::Error::ResultNotSaved(_)));
    assert_matches!(failures, [Disposition::SetAside(Obstacle::Failed(a)), Disposition::SetAside(Obstacle::Failed(b))] if a == b
    );
}

#[test]
fn a_failing_message_backs_off_and_is_set_aside_though_its_queue_does_not_count() {
    let worker = Worker::new(&Ledger::temporary().unwrap().scope("jobs").max_deliveries(4));
    let mut delays = Vec::new();
    for _ in 0..5 {
        let fail = |(): &(), _| Ok::<Outcome<(), _>, _>(Outcome::not_done(()));
        let note = |(), said| match said {
            Disposition::Redeliver { after, .. } => delays.push(Some(after.as_secs())),
            _ => delays.push(None),
        };
        worker.run([[Delivery::new("k", ANY, ())]], fail, note).unwrap();
    }
    assert_eq!(delays, [Some(1), Some(2), Some(4), None, Some(1)]);
}

#[tokio::test]
async fn a_worker_with_borrowing_closures_can_be_spawned() {
    let worker = Worker::new(&Ledger::temporary().unwrap().scope("jobs"));
    let task = tokio::spawn(async move {
        let (prefix, mut seen, mut answers) = (String::from("to "), Vec::new(), 0);
        let deliveries = futures_lite::stream::once(Delivery::new("k", ANY, String::from("ann")));
        let handle = async |message: &String, _ctx| {
            seen.push(format!("{prefix}{message}"));
            anyhow::Ok(Outcome::Done(()))
        };
        worker.run_async(deliveries, handle, async |_, _| answers += 1).await.unwrap();
        (seen, answers)
    });
    assert_eq!(task.await.unwrap(), (vec!["to ann".to_owned()], 1));
}
