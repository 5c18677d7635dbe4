//! Group commit over a store that the test holds up and fails.

use std::sync::Arc;

use crossbeam::channel;

use super::Committer;
use crate::error::Error;
use crate::proto::{Action, Fingerprint, Op, ScopePath, Ticket};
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
