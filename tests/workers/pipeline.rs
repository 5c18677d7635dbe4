//! The order of a worker's claims, settles and answers, and what stopping it leaves behind.

use std::assert_matches;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use futures_lite::{future, stream};
use onceledger::worker::{Delivery, Disposition, Obstacle, Worker};
use onceledger::{Ctx, Error, Ledger, Outcome, State};

use crate::support::{ANY, Peer, Scratch, linger, peer_argument, say, state};

fn job(n: u32) -> Delivery<u32> {
    Delivery::new(n.to_string(), ANY, n)
}

#[expect(clippy::trivially_copy_pass_by_ref, clippy::unnecessary_wraps, reason = "a handler")]
fn done(n: &u32, _: Ctx) -> anyhow::Result<Outcome<u32, anyhow::Error>> {
    Ok(Outcome::Done(*n))
}

#[test]
fn a_message_is_answered_after_its_settle_which_carried_the_next_claim() {
    let scratch = Scratch::new();
    let [jobs, seen] = [(); 2].map(|()| Ledger::open(scratch.ledger()).unwrap().scope("jobs"));
    let mut states = Vec::new();
    let answer = |n: u32, _| states.push([n, n + 1].map(|key| state(&seen, key.to_string())));
    Worker::new(&jobs).run([0..2, 2..3].map(|keys| keys.map(job)), done, answer).unwrap();

    let (completed, held) = (Some(State::Completed), Some(State::InProgress));
    assert_eq!(states, [[completed, held], [completed, None], [completed, None]]);
}

#[test]
fn every_message_is_answered_before_the_worker_waits_for_a_batch() {
    let answered = Cell::new(0);
    let batches = [0..3, 3..3, 3..4, 4..4].into_iter().map(|keys| {
        assert_eq!(answered.get(), keys.start);
        keys.map(job)
    });
    let worker = Worker::new(&Ledger::temporary().unwrap().scope("jobs"));
    worker.run(batches, done, |_, _| answered.set(answered.get() + 1)).unwrap();
    assert_eq!(answered.get(), 4);
}

#[tokio::test]
async fn a_spawned_worker_answers_while_its_stream_is_idle() {
    let worker = Worker::new(&Ledger::temporary().unwrap().scope("jobs"));
    let (queue, deliveries) = async_channel::unbounded();
    let (answers, answered) = async_channel::unbounded();
    let running = tokio::spawn(async move {
        let handle = async |n: &u32, ctx| {
            tokio::task::yield_now().await;
            done(n, ctx)
        };
        let answer = async move |n, said| answers.send((n, said)).await.unwrap();
        worker.run_async(deliveries, handle, answer).await
    });
    for n in 0..3 {
        queue.send(job(n)).await.unwrap();
        let said = tokio::time::timeout(Duration::from_mins(1), answered.recv()).await;
        assert_matches!(said, Ok(Ok((of, Disposition::Acknowledge(_)))) if of == n);
    }
    drop(queue);
    running.await.unwrap().unwrap();
}

#[test]
fn a_panic_in_an_answer_leaves_no_doubt_about_work_that_never_began() {
    let jobs = Ledger::temporary().unwrap().scope("jobs");
    let run = || Worker::new(&jobs).run([(0..2).map(job)], done, |_, _| panic!("no broker"));
    catch_unwind(AssertUnwindSafe(run)).unwrap_err();
    assert_eq!([state(&jobs, "0"), state(&jobs, "1")], [Some(State::Completed), None]);
}

#[test]
fn cancelling_outside_the_handler_leaves_no_doubt() {
    for polls in 1..8 {
        let jobs = Ledger::temporary().unwrap().scope("jobs");
        let (worker, ran) = (Worker::new(&jobs), RefCell::new(Vec::new()));
        let handle = async |n: &u32, ctx| {
            ran.borrow_mut().push(*n);
            done(n, ctx)
        };
        let answer = async |_, _| future::yield_now().await;
        let mut running = Box::pin(worker.run_async(stream::iter((0..9).map(job)), handle, answer));
        for _ in 0..polls {
            assert!(future::block_on(future::poll_once(&mut running)).is_none());
            // It queues behind what the worker submitted, so the next poll gets further.
            state(&jobs, "absent");
        }
        drop(running);
        for n in 0..9 {
            let expected = ran.borrow().contains(&n).then_some(State::Completed);
            assert_eq!(state(&jobs, n.to_string()), expected, "key {n} after {polls} polls");
        }
    }
}

#[test]
fn draining_lets_the_message_in_hand_finish_and_takes_no_other() {
    let ledger = Ledger::temporary().unwrap();
    let (mut queue, mut said) = ((0..5).map(job), Vec::new());
    let handle = |n: &u32, ctx| {
        assert_eq!(ledger.drain(Duration::ZERO), 1);
        done(n, ctx)
    };
    Worker::new(&ledger.scope("jobs")).run([&mut queue], handle, |_, how| said.push(how)).unwrap();
    assert_matches!(said[..], [Disposition::Acknowledge(_)]);
    assert_eq!(queue.len(), 4);
}

#[test]
fn a_message_that_arrives_during_a_drain_goes_back() {
    let ledger = Ledger::temporary().unwrap();
    let batches = (0..5).map(|n| {
        ledger.drain(Duration::ZERO);
        [job(n)]
    });
    let mut said = Vec::new();
    Worker::new(&ledger.scope("jobs")).run(batches, done, |_, how| said.push(how)).unwrap();
    let [Disposition::Redeliver { why: Obstacle::Ledger(Error::Draining), .. }] = said[..] else {
        panic!("{said:?}");
    };
}

/// Works through every key from 0, and says which it acknowledges.
fn work_until_killed(directory: &Path) -> ! {
    let ledger = Ledger::builder().segment_size(4096).open(directory.join("ledger")).unwrap();
    let mut effects =
        std::fs::File::options().create(true).append(true).open(directory.join("effects")).unwrap();
    let handle = |n: &u32, ctx| {
        effects.write_all(&n.to_le_bytes())?;
        done(n, ctx)
    };
    let answer = |n, said| {
        if matches!(said, Disposition::Acknowledge(settled) if !settled.replayed) {
            say(n);
        }
    };
    Worker::new(&ledger.scope("jobs")).run([(0..100_000).map(job)], handle, answer).unwrap();
    linger()
}

#[test]
fn a_kill_leaves_at_most_one_doubt_and_every_acknowledged_key_completed() {
    if let Some(directory) = peer_argument() {
        work_until_killed(Path::new(&directory));
    }
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(5));
    let mut doubts = 0;
    for _ in 0..10 {
        let mut peer = Peer::start(scratch.join(""));
        let mut acknowledged: Vec<_> = (0..rng.u32(1..40)).map(|_| peer.hear().unwrap()).collect();
        peer.kill();
        acknowledged.extend(std::iter::from_fn(|| peer.hear()));

        let jobs = Ledger::open(scratch.ledger()).unwrap().scope("jobs");
        assert!(acknowledged.iter().all(|key| state(&jobs, key) == Some(State::Completed)));
        let before = std::mem::replace(&mut doubts, jobs.doubts().count());
        assert!(doubts <= before + 1, "{before} doubts became {doubts}");
    }
    let effects = std::fs::read(scratch.join("effects")).unwrap();
    assert_eq!(effects.chunks(4).collect::<BTreeSet<_>>().len(), effects.len() / 4);
}
