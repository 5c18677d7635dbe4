//! Holders past their deadlines, and keys that are used again.

use std::assert_matches;
use std::sync::mpsc;
use std::time::Duration;

use onceledger::receipt::Error;
use onceledger::{Outcome, State};

use super::shop::{Shop, Till};
use crate::support::{ANY, HOUR, MILLI, WEEK, granted, replayed, state};

pub fn a_stale_holder_does_nothing_whatever_became_of_its_key<S: Shop>() {
    let meanwhile: [fn(&Till<S>); 5] = [
        |_| {},
        |till| assert_eq!(till.order("a"), 1),
        |till| assert_eq!(till.orders.scope().reconcile().unwrap().freed, 1),
        |till| granted(till.orders.scope().claim("a", ANY)).refuse("no stock").unwrap(),
        |till| {
            till.order("a");
            till.clock.advance(WEEK);
            assert_eq!(till.orders.prune().unwrap(), 1);
        },
    ];
    for happen in meanwhile {
        let till = Till::<S>::new();
        let stale = granted(till.orders.scope().deadline(HOUR).claim("a", ANY));
        till.clock.advance(HOUR);
        happen(&till);
        let rows = till.rows();
        let is_absent = state(till.orders.scope(), "a").is_none();
        let _successor = is_absent.then(|| granted(till.orders.scope().claim("a", ANY)));
        let Outcome::NotDone(error) = till.transact(&stale) else { panic!("the work ran") };
        assert_matches!(error.downcast_ref(), Some(Error::NotHolder));
        assert_eq!(till.rows(), rows);
    }
}

pub fn a_resolver_waits_for_a_transaction_that_is_under_way<S: Shop>() {
    let till = Till::<S>::new();
    let slow = granted(till.orders.scope().deadline(HOUR).claim("a", ANY));
    let (overdue, wait) = mpsc::channel();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let placed = till.orders.transact(&slow, |transaction| {
                till.clock.advance(HOUR);
                overdue.send(()).unwrap();
                // Long enough for a resolver that did not wait to see no receipt.
                std::thread::sleep(50 * MILLI);
                S::place(transaction)
            });
            assert_matches!(placed, Ok(Outcome::Done(1)));
        });
        wait.recv().unwrap();
        assert_eq!(replayed::<u64>(till.orders.scope().claim("a", ANY)), 1);
    });
}

pub fn a_retry_that_skips_the_hook_gets_the_first_result<S: Shop>() {
    let till = Till::<S>::new();
    let blind = till.orders.scope().retry_doubts(9);
    till.transact(&granted(blind.claim("a", ANY)));
    assert_matches!(till.transact(&granted(blind.claim("a", ANY))), Outcome::Done(1));
    drop(granted(blind.claim("a", ANY)));
    assert_eq!((till.order("a"), till.rows()), (1, 1));
}

pub fn a_key_that_is_used_again_is_not_fooled_by_its_old_receipt<S: Shop>() {
    // The clock stands still between the two uses, unless the key expires by itself.
    let forgettings: [fn(&Till<S>); 2] =
        [|till| till.clock.advance(WEEK), |till| assert!(till.orders.scope().expire("a").unwrap())];
    let false_starts: [fn(&Till<S>); 3] = [
        |_| {},
        |till| drop(granted(till.orders.scope().claim("a", ANY))),
        |till| {
            let queue = till.orders.scope().redelivery_delay(Duration::ZERO, Duration::ZERO);
            queue.accept("a", ANY).unwrap();
            let fail = |ctx| till.orders.transact::<u64, _>(&ctx, |_| anyhow::bail!("no stock"));
            queue.take(1).unwrap().remove(0).run(fail).unwrap_err();
            drop(queue.take(1).unwrap());
            assert_eq!(state(&queue, "a"), Some(State::InDoubt));
        },
    ];
    for forget in forgettings {
        for false_start in false_starts {
            let till = Till::<S>::new();
            assert_eq!(till.order("a"), 1);
            forget(&till);
            false_start(&till);
            assert_eq!([till.order("a"), till.order("a")], [2, 2]);
        }
    }
}
