//! Kills and failures around the transaction.

use std::assert_matches;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use onceledger::receipt::{Database, DatabaseError, Ending, Receipts};
use onceledger::{Ledger, RunError, State};

use super::shop::{Shop, Till};
use crate::support::{ANY, Peer, Scratch, granted, linger, peer_argument, say, state};

type Trap = Box<dyn Fn(&str) -> Result<(), DatabaseError> + Send + Sync>;

/// A database that calls `trap` before each transaction, and on both sides of its end.
struct Trapped<S> {
    shop: S,
    trap: Trap,
}

impl<S: Shop> Database for Trapped<S> {
    type Transaction<'a> = S::Transaction<'a>;

    fn in_transaction(
        &self,
        body: impl FnOnce(&S::Transaction<'_>) -> Ending,
    ) -> Result<(), DatabaseError> {
        (self.trap)("begin")?;
        let (mut ending, mut trapped) = (Ending::RollBack, Ok(()));
        self.shop.in_transaction(|transaction| {
            ending = body(transaction);
            trapped = (self.trap)(&format!("before {ending:?}"));
            if trapped.is_ok() { ending } else { Ending::RollBack }
        })?;
        trapped.and_then(|()| (self.trap)(&format!("after {ending:?}")))
    }

    fn lock_receipt(
        open: &S::Transaction<'_>,
        id: &[u8],
    ) -> Result<Option<Vec<u8>>, DatabaseError> {
        S::lock_receipt(open, id)
    }

    fn insert_receipt(
        open: &S::Transaction<'_>,
        id: &[u8],
        new: &[u8],
    ) -> Result<(), DatabaseError> {
        S::insert_receipt(open, id, new)
    }

    fn remove_receipt(open: &S::Transaction<'_>, id: &[u8]) -> Result<(), DatabaseError> {
        S::remove_receipt(open, id)
    }

    fn receipt_ids(
        open: &S::Transaction<'_>,
        after: &[u8],
        limit: u16,
    ) -> Result<Vec<Vec<u8>>, DatabaseError> {
        S::receipt_ids(open, after, limit)
    }
}

fn open<S: Shop>(
    directory: &Path,
    trap: impl Fn(&str) -> Result<(), DatabaseError> + Send + Sync + 'static,
) -> Receipts<Trapped<S>> {
    let database = Trapped { shop: S::open(&directory.join("shop")), trap: Box::new(trap) };
    let ledger = Ledger::open(directory.join("ledger")).unwrap();
    Receipts::new(&ledger.scope("orders"), Arc::new(database))
}

fn place<S: Shop>(orders: &Receipts<Trapped<S>>, open: &S::Transaction<'_>) -> super::shop::Placed {
    let trap = &orders.database().trap;
    trap("before the work").unwrap();
    let placed = S::place(open);
    trap("after the work").unwrap();
    placed
}

/// Kills `app` at each of its steps in turn, and its recovery at the same step. Then it finishes.
fn kill_at_every_step<S: Shop>(app: fn(&Receipts<Trapped<S>>)) {
    if let Some((step, directory)) = peer_argument().as_deref().and_then(|to| to.split_once(':')) {
        let left = AtomicU32::new(step.parse().unwrap());
        let orders = open::<S>(Path::new(directory), move |here| {
            if left.fetch_sub(1, SeqCst) == 0 {
                say(here);
                linger();
            }
            Ok(())
        });
        app(&orders);
        say("settled");
        linger();
    }
    let mut killed_at = Vec::new();
    while killed_at.last().is_none_or(|last| last != "settled") {
        let step = killed_at.len();
        for recovery_steps in [None, Some(step % 3)] {
            let scratch = Scratch::new();
            let kill = |step| Peer::start(format!("{step}:{}", scratch.join("").display())).hear();
            killed_at.truncate(step);
            killed_at.push(kill(step).unwrap());
            recovery_steps.map(|steps| kill(steps).unwrap());

            let orders = open::<S>(&scratch.join(""), |_| Ok(()));
            app(&orders);
            assert_eq!(orders.database().shop.rows(), 1, "after {killed_at:?}");
            let entry = orders.scope().get("a").unwrap().unwrap();
            assert_eq!(entry.result().unwrap().decode::<u64>().unwrap(), 1);
        }
    }
    let last = ["before the work", "after the work", "before Commit", "after Commit", "settled"];
    assert_eq!(killed_at[killed_at.len() - last.len()..], last);
}

pub fn after_a_kill_at_any_step_a_retry_leaves_one_row<S: Shop>() {
    kill_at_every_step::<S>(|orders| {
        assert_eq!(orders.run("a", ANY, |open, _| place(orders, open)).unwrap().value, 1);
    });
}

pub fn after_a_kill_at_any_step_a_pass_and_a_take_leave_one_row<S: Shop>() {
    kill_at_every_step::<S>(|orders| {
        orders.scope().accept("a", ANY).unwrap();
        orders.scope().reconcile().unwrap();
        for attempt in orders.scope().take(1).unwrap() {
            attempt.run(|ctx| orders.transact(&ctx, |open| place(orders, open))).unwrap();
        }
    });
}

pub fn a_failed_commit_is_resolved_either_way<S: Shop>() {
    for (failing, then) in [
        ("begin", None),
        ("before Commit", Some(State::InDoubt)),
        ("after Commit", Some(State::InDoubt)),
    ] {
        let scratch = Scratch::new();
        let fail =
            move |here: &str| if here == failing { Err("disk error".into()) } else { Ok(()) };
        let orders = open::<S>(&scratch.join(""), fail);
        let failed = orders.run("a", ANY, |open, _| S::place(open));
        assert_matches!(failed, Err(RunError::NotDone(_) | RunError::Unknown(_)));
        assert_eq!(state(orders.scope(), "a"), then);
        drop(orders);

        let orders = open::<S>(&scratch.join(""), |_| Ok(()));
        let ran = orders.run("a", ANY, |open, _| S::place(open)).unwrap();
        assert_eq!((ran.value, ran.replayed), (1, failing == "after Commit"));
    }
}

pub fn a_restored_ledger_finds_the_receipt_of_its_doubt<S: Shop>() {
    let till = Till::<S>::new();
    let attempt = granted(till.orders.scope().claim("a", ANY));
    till.orders.scope().ledger().backup(till.scratch.join("backup")).unwrap();
    attempt.run(|ctx| Ok(till.transact(&ctx))).unwrap();
    till.orders.prune().unwrap();

    let restored = Ledger::open_existing(till.scratch.join("backup")).unwrap();
    let orders = Receipts::new(&restored.scope("orders"), till.orders.database().clone());
    assert_eq!(orders.scope().reconcile().unwrap().completed, 1);
}
