//! What each kind of work leaves in the database and the ledger.

use std::assert_matches;
use std::panic::{AssertUnwindSafe, catch_unwind};

use onceledger::receipt::{Ending, Error};
use onceledger::{Claim, Outcome, RunError, State};

use super::shop::{Placed, Shop, Till};
use crate::support::{ANY, granted, state};

pub fn only_done_work_commits<S: Shop>() {
    let till = Till::<S>::new();
    let end_with = |key, ending: fn() -> Placed| {
        let work = |transaction: &S::Transaction<'_>, _: &_| S::place(transaction).and(ending());
        let _ = catch_unwind(AssertUnwindSafe(|| till.orders.run(key, ANY, work)));
        state(till.orders.scope(), key)
    };
    assert_eq!(end_with("a", || Ok(Outcome::refused("no stock"))), Some(State::Refused));
    assert_eq!(end_with("b", || Ok(Outcome::not_done(anyhow::anyhow!("later")))), None);
    assert_eq!(end_with("c", || anyhow::bail!("a query failed")), None);
    assert_eq!(end_with("d", || panic!("a bug")), Some(State::InDoubt));
    assert_eq!((till.rows(), till.orders.database().receipts().len()), (0, 0));
    assert_eq!(["b", "c", "d", "b"].map(|key| till.order(key)), [1, 2, 3, 1]);
}

pub fn work_whose_result_cannot_be_kept_runs_once<S: Shop>() {
    let till = Till::<S>::new();
    let work = |transaction: &S::Transaction<'_>| {
        S::add_row(transaction);
        anyhow::Ok(Outcome::Done("x".repeat(200)))
    };
    till.orders.transact(&granted(till.orders.scope().claim("a", ANY)), work).unwrap();
    let again = till.orders.run("a", ANY, |transaction, _| work(transaction));
    assert_matches!(again, Err(RunError::Undecodable(onceledger::Error::ResultUnavailable)));
    assert_eq!(till.rows(), 1);
}

pub fn scopes_and_keys_never_share_a_receipt<S: Shop>() {
    let till = Till::<S>::new();
    let orders = till.orders.scope();
    let names: [(_, &[u8]); 4] = [
        (orders.clone(), b"a\xff\xfeb"),
        (orders.scope("a"), b"b"),
        (orders.scope("a").scope("b"), b"'); DROP TABLE orders; --"),
        (orders.scope("ab"), b"'); DROP TABLE orders; --"),
    ];
    for (scope, key) in &names {
        till.transact(&granted(scope.claim(key, ANY)));
    }
    assert_eq!(till.orders.prune().unwrap(), 0);
    assert_eq!((orders.reconcile().unwrap().completed, till.rows()), (4, 4));

    let stranger = granted(orders.ledger().scope("orders2").claim("a", ANY));
    let Outcome::NotDone(error) = till.transact(&stranger) else { panic!("the work ran") };
    assert_matches!(error.downcast_ref(), Some(Error::OtherScope));
}

pub fn an_unreadable_receipt_keeps_its_key_in_doubt<S: Shop>() {
    let till = Till::<S>::new();
    till.transact(&granted(till.orders.scope().claim("a", ANY)));
    let shop = till.orders.database();
    let id = shop.receipts().remove(0);
    for garbage in [&[][..], &[1; 24], &[2; 40]] {
        let spoil = |transaction: &S::Transaction<'_>| {
            S::remove_receipt(transaction, &id).unwrap();
            S::insert_receipt(transaction, &id, garbage).unwrap();
            Ending::Commit
        };
        shop.in_transaction(spoil).unwrap();
        assert_matches!(till.orders.scope().claim("a", ANY), Ok(Claim::InDoubt(_)));
    }
    let twice = |transaction: &S::Transaction<'_>| {
        S::insert_receipt(transaction, &id, b"another").unwrap_err();
        Ending::RollBack
    };
    shop.in_transaction(twice).unwrap();
}

pub fn the_async_forms_can_be_spawned<S: Shop>() {
    let till = Till::<S>::new();
    let orders = till.orders.clone();
    let task = async move {
        let attempt = granted(orders.scope().claim_async("a", ANY).await);
        orders.transact_async(&attempt, |transaction| S::place(transaction)).await.unwrap();
        attempt.leave_in_doubt_async().await.unwrap();
        let ran = orders.run_async("a", ANY, |transaction, _| S::place(transaction)).await;
        (ran.unwrap().value, orders.prune_async().await.unwrap())
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(runtime.spawn(task)).unwrap(), (1, 0));
}

#[cfg(feature = "rusqlite")]
#[test]
fn sqlite_writes_no_receipt_for_work_that_it_rolled_back_by_itself() {
    let till = Till::<onceledger::receipt::Sqlite>::new();
    let ran = till.orders.run("a", ANY, |transaction, _| {
        transaction.execute("INSERT OR ROLLBACK INTO orders VALUES (1), (1)", ()).unwrap_err();
        anyhow::Ok(Outcome::Done(()))
    });
    assert_matches!(ran, Err(RunError::NotDone(_)));
    assert_eq!(till.order("a"), 1);
}
