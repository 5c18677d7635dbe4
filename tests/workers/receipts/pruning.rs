//! Old receipts go, and no others.

use onceledger::receipt::Receipts;

use super::shop::{Shop, Till};
use crate::support::{ANY, HOUR, WEEK, granted};

pub fn only_the_receipts_of_forgotten_keys_go<S: Shop>() {
    let till = Till::<S>::new();
    let (orders, shop) = (till.orders.scope(), till.orders.database());
    let neighbour = Receipts::new(&orders.ledger().scope("refunds"), shop.clone());
    neighbour.run("a", ANY, |transaction, _| S::place(transaction)).unwrap();
    for n in 0..300 {
        let tenant = orders.scope((n % 3).to_string());
        tenant.run(n.to_string(), ANY, |ctx| Ok(till.transact(&ctx))).unwrap();
    }
    till.transact(&granted(orders.claim("in doubt", ANY)));
    let held = granted(orders.claim("held", ANY));
    till.transact(&held);
    assert_eq!(till.orders.prune().unwrap(), 0);

    till.clock.advance(100 * WEEK);
    assert_eq!((till.orders.prune().unwrap(), shop.receipts().len()), (300, 3));
    drop(held);
    assert_eq!(orders.reconcile().unwrap().completed, 2);
}

pub fn a_kept_key_keeps_its_receipt<S: Shop>() {
    let till = Till::<S>::new();
    let orders = till.orders.scope();
    till.order("settled");
    till.transact(&granted(orders.claim("in doubt", ANY)));
    for key in ["settled", "in doubt"] {
        assert!(orders.keep(key, 10 * WEEK).unwrap());
    }

    till.clock.advance(9 * WEEK);
    assert_eq!(till.orders.prune().unwrap(), 0);
    assert_eq!([till.order("settled"), till.order("in doubt"), till.rows()], [1, 2, 2]);
    till.clock.advance(WEEK);
    assert_eq!(till.orders.prune().unwrap(), 1);
    assert_eq!([till.order("settled"), till.order("in doubt")], [3, 2]);
}

pub fn the_table_levels_off_unasked<S: Shop>() {
    let till = Till::<S>::new();
    let mut rng = fastrand::Rng::with_seed(5);
    // 84 keys are live at a time.
    for _ in 0..600 {
        till.order(&rng.u64(..).to_string());
        till.clock.advance(2 * HOUR);
    }
    assert!((83..=84 + 64).contains(&till.orders.database().receipts().len()));
}
