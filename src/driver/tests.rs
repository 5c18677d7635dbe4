//! Group commit over a store that the test holds up and fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam::channel;

use super::Committer;
use crate::error::Error;
use crate::proto::{Action, Answer, Fingerprint, Op, Payload, ScopePath, Ticket, Verdict};
use crate::store::{Failure, Group};

fn claim(serial: u64) -> Vec<Op> {
    vec![Op {
        name: ScopePath::default().name(&serial.to_le_bytes()).unwrap(),
        ticket: Ticket { owner: 1, serial },
        action: Action::Claim(Fingerprint::NONE, None),
        policy: Arc::default(),
        examine_after: 0,
    }]
}

#[test]
fn a_cancelled_claim_is_remembered_only_if_it_may_have_been_granted() {
    for uncertain in [false, true] {
        let ((began, beginning), (end, ending)) = (channel::unbounded(), channel::unbounded());
        let apply = move |group: &Group<'_>| {
            began.send(group.ops.len()).unwrap();
            Err(Failure { error: Error::Busy, uncertain: ending.recv().unwrap() })
        };
        let committer = Arc::new(Committer::new(Box::new(apply), Arc::new(|| {})));
        let served = committer.clone();
        let helper = std::thread::spawn(move || served.serve());

        // One is cancelled while the store has it, and one while it is still queued.
        let under_way = committer.submit(claim(1), false);
        assert_eq!(beginning.recv().unwrap(), 1);
        drop((under_way, committer.submit(claim(2), false)));
        end.send(uncertain).unwrap();
        beginning.recv().unwrap();

        committer.let_go(Vec::new(), false);
        end.send(uncertain).unwrap();
        assert_eq!(beginning.recv().unwrap() > 0, uncertain);
        end.send(uncertain).unwrap();
        committer.close();
        helper.join().unwrap();
    }
}

#[test]
fn a_group_carries_a_bounded_amount_of_results_and_keeps_their_order() {
    let (sizes, seen) = channel::unbounded();
    let apply = move |group: &Group<'_>| {
        sizes.send(group.ops.iter().map(|op| op.ticket.serial).collect::<Vec<_>>()).unwrap();
        Ok(group.ops.iter().map(|_| Ok(Answer::Done)).collect())
    };
    let committer = Arc::new(Committer::new(Box::new(apply), Arc::new(|| {})));
    for (serial, mebibytes) in (0..).zip([7, 7, 7, 17, 0, 7]) {
        let action = Action::Settle(Verdict::Completed, Payload::raw(vec![0; mebibytes << 20]));
        committer.let_go(vec![Op { action, ..claim(serial).remove(0) }], false);
    }
    committer.close();
    committer.serve();
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), [&[0, 1][..], &[2], &[3], &[4, 5]]);
}

#[test]
fn large_results_wait_for_their_share_of_memory_and_small_ones_never_do() {
    let budget = Arc::new(super::Budget::default());
    let (inside, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let alone = budget.share(200 << 20);
    assert!(alone.is_some() && budget.share(1 << 10).is_none());
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let _share = budget.share(16 << 20);
                most.fetch_max(inside.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
                std::thread::sleep(std::time::Duration::from_millis(5));
                inside.fetch_sub(1, Ordering::SeqCst);
            });
        }
        drop(alone);
    });
    assert!((1..=2).contains(&most.into_inner()));
}
