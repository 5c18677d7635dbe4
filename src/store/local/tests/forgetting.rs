use super::*;
use crate::proto::{Cause, Policy};

const HOUR: Duration = Duration::from_hours(1);

fn leave_in_doubt(store: &LocalStore, key: u32, forget_after: u64) {
    let policy = Arc::new(Policy { forget_after, ..Policy::default() });
    for action in [Action::Claim(Fingerprint::NONE, None), Action::Abandon(Cause::Dropped)] {
        apply(store, Op { policy: policy.clone(), ..op(store, key, action) }).unwrap();
    }
}

#[test]
fn upkeep_deletes_forgotten_doubts_wherever_they_lie_and_no_others() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = open(&machine, &clock).unwrap();
    for key in 0..300 {
        leave_in_doubt(&store, key, if key % 10 == 0 { u64::MAX } else { 3_600_000 });
        store.maintain(Effort::Minimal).unwrap();
    }
    assert_eq!(store.maintain(Effort::Routine).unwrap().swept, 0);
    clock.advance(2 * HOUR);
    // Some are flushed after their time has come, and some are still in the journal.
    store.log.seal().unwrap();
    store.maintain(Effort::Minimal).unwrap();
    drop(store);

    let store = Arc::new(open(&machine, &clock).unwrap());
    assert_eq!(list(store.clone()).len(), 30);
    assert_eq!(sweep(&store).unwrap(), 270);
    assert_eq!(store.verify().unwrap().records, 30);

    // With nothing left to forget, upkeep writes nothing.
    let before = store.log.replica().tail();
    clock.advance(1_000 * HOUR);
    assert!(!store.maintain(Effort::Routine).unwrap().rest.is_zero());
    assert_eq!(store.log.replica().tail(), before);
}
