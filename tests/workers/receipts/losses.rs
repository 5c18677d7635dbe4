//! Receipts that are newer than the ledger, or older than this release.

use std::assert_matches;

use onceledger::receipt::{Ending, Error, Receipts};
use onceledger::{Fingerprint, Ledger, RunError};

use super::shop::{Shop, Till};
use crate::support::{ANY, HOUR, WEEK};

impl<S: Shop> Till<S> {
    /// Goes on with the same database and an empty ledger.
    fn lose_ledger(&mut self) {
        self.clock.advance(HOUR);
        let ledger = Ledger::builder().clock(self.clock.clone()).temporary().unwrap();
        self.orders = Receipts::new(&ledger.scope("orders"), self.orders.database().clone());
    }
}

pub fn a_receipt_settles_a_key_that_the_ledger_has_lost<S: Shop>() {
    let mut till = Till::<S>::new();
    assert_eq!([till.order("a"), till.order("b")], [1, 2]);
    till.orders.scope().expire("b").unwrap();
    assert_eq!(till.order("b"), 3);
    till.lose_ledger();

    assert_eq!(till.orders.prune().unwrap(), 0);
    let other = till.orders.run("a", Fingerprint::of_bytes("other"), |open, _| S::place(open));
    let Err(RunError::NotDone(why)) = other else { panic!("{other:?}") };
    assert_matches!(why.downcast_ref(), Some(Error::OtherRequest));
    drop(till.orders.scope().claim("a", Fingerprint::of_bytes("other")));
    assert_eq!(till.orders.scope().reconcile().unwrap().freed, 1);
    assert_eq!([till.order("a"), till.order("b"), till.rows()], [1, 3, 3]);

    // The keys are this ledger's now, and end as any others do.
    till.orders.scope().expire("b").unwrap();
    assert_eq!(till.order("b"), 4);
    till.clock.advance(WEEK);
    assert_eq!(till.order("a"), 5);
}

pub fn an_expired_key_loses_its_receipt_at_the_next_pruning<S: Shop>() {
    let till = Till::<S>::new();
    till.order("a");
    till.orders.scope().expire("a").unwrap();
    assert_eq!(till.orders.prune().unwrap(), 1);
}

pub fn a_receipt_of_format_1_counts_for_its_retention<S: Shop>() {
    let mut till = Till::<S>::new();
    till.orders.scope().run("now", ANY, |_| anyhow::Ok(onceledger::Outcome::Done(()))).unwrap();
    let now = till.orders.scope().get("now").unwrap().unwrap().created_at;
    let now = u64::try_from(now.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis());
    let receipt =
        [&[1][..], [1, 9, now.unwrap()].map(u64::to_le_bytes).as_flattened(), &[42]].concat();
    let write = |transaction: &S::Transaction<'_>| {
        for id in [b"orders\xFF\xFEa", b"orders\xFF\xFEb"] {
            S::insert_receipt(transaction, id, &receipt).unwrap();
        }
        Ending::Commit
    };
    till.orders.database().in_transaction(write).unwrap();

    till.lose_ledger();
    assert_eq!((till.order("a"), till.rows()), (42, 0));
    till.clock.advance(WEEK);
    assert_eq!(till.order("b"), 1);
}
