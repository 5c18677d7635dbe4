use super::*;

#[test]
fn listing_loads_none_of_the_index() {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let store = open(&machine, &clock).unwrap();
    for key in 0..128 {
        complete(&store, key, 8);
        claim(&store, 128 + key).unwrap();
        store.maintain(Effort::Routine).unwrap();
    }
    drop(store);

    let store = Arc::new(open(&machine, &clock).unwrap());
    assert_eq!(list(store.clone()).len(), 256);
    assert!(store.log.replica().index.is_unloaded());
    assert!(matches!(ask(&store, 0, Action::Get), Ok(Answer::Found(_))));
    assert!(!store.log.replica().index.is_unloaded());
}
