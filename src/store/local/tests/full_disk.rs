use super::*;
use crate::proto::{NEVER, Policy};

/// Asks again while the answer is `Later`, with the janitor's help.
fn patiently(store: &LocalStore, effort: Effort, op: &Op) -> Result<Answer> {
    for _ in 0..20 {
        match apply(store, op.clone()) {
            Ok(Answer::Later) => drop(store.maintain(effort)),
            answer => return answer,
        }
    }
    Err(Error::Busy)
}

fn fill_and_drain(
    store: &LocalStore,
    effort: Effort,
    size: impl Fn(u32) -> usize,
    before_draining: impl Fn(),
) -> u32 {
    let accept = |&key: &u32| {
        let action = Action::Accept(Fingerprint::NONE, Some(Payload::raw(vec![1; size(key)])));
        let _ = store.maintain(effort);
        match patiently(store, effort, &op(store, key, action)) {
            Err(Error::Full) => false,
            accepted => accepted.map(|_| true).unwrap(),
        }
    };
    let accepted = (0..100_000).find(|key| !accept(key)).unwrap();
    before_draining();

    let queue = ScopePath::default().join("s").unwrap().queue_name();
    let take = Op { name: queue, ..op(store, 0, Action::Take { limit: 8, nested: false }) };
    let mut left = accepted;
    while left > 0 {
        let taken = patiently(store, effort, &take)
            .unwrap_or_else(|error| panic!("{left} of {accepted} left: {error}"));
        let Answer::Taken(taken) = taken else { panic!("no answer to a take") };
        assert!(!taken.is_empty());
        for (name, _) in taken {
            let settle = Action::Settle(Verdict::Completed, Payload::raw([]));
            apply(store, Op { name, ..op(store, 0, settle) }).unwrap();
            left -= 1;
        }
    }
    accepted
}

#[test]
fn a_disk_that_holds_only_waiting_items_drains() {
    let sizes: [fn(u32) -> usize; 3] = [
        |_| 1_000,
        |key| 20 + key as usize % 500,
        |key| if key % 50 == 3 { 60_000 } else { 2_000 },
    ];
    for (seed, size) in (0..12).zip(sizes.into_iter().cycle()) {
        let machine = Machine::new(seed);
        let segment_size = if seed % 2 == 0 { 128 << 10 } else { 8 << 20 };
        let config = Config { segment_size, ..config(&ManualClock::new(), seed) };
        let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
        machine.state().free = 2_500_000;
        let effort = if seed % 4 < 2 { Effort::Routine } else { Effort::Minimal };
        // Another program takes whatever space the ledger has not made its own.
        let accepted = fill_and_drain(&store, effort, size, || machine.state().free = 0);
        assert!(accepted > 40, "seed {seed}: only {accepted} went in");
    }
}

#[test]
fn an_expire_that_finds_no_room_leaves_no_mark() {
    let is_refused = |&size: &usize| {
        let machine = Machine::new(1);
        let config = Config { segment_size: 8 << 20, ..config(&ManualClock::new(), 1) };
        let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
        complete(&store, 0, size);
        machine.state().free = 0;
        // Rewriting the record uses up the journal, except for a rest that varies with its size.
        (1..10_000).find(|more| ask(&store, 0, Action::Keep((1 << 40) + more)).is_err()).unwrap();
        let is_expired = ask(&store, 0, Action::Expire).is_ok();
        let read = op(&store, 0, Action::ReadMark);
        let mark = apply(&store, Op { name: read.name.view().mark_name(), ..read });
        let Ok(Answer::Marked { generation, .. }) = mark else { panic!("no answer") };
        assert_eq!(generation, u32::from(is_expired), "{size}");
        !is_expired
    };
    assert!((0..40).filter(is_refused).count() > 0);
}

#[test]
fn a_runner_past_its_deadline_settles_on_a_full_disk_after_retries_have_given_up() {
    const KEYS: u32 = 50;
    // Out of attempts, too late to retry, and one after the other.
    for caps in [&[1][..], &[9], &[1, 9]] {
        let (machine, clock) = (Machine::new(1), ManualClock::new());
        let config = Config { segment_size: 8 << 20, ..config(&clock, 1) };
        let store = LocalStore::open(Arc::new(machine.spawn()), config, true).unwrap();
        let claim_under = |key, policy| {
            let claim = op(&store, key, Action::Claim(Fingerprint::NONE, None));
            apply(&store, Op { policy: Arc::new(policy), examine_after: NEVER, ..claim }).unwrap()
        };
        complete(&store, KEYS, 0);
        for key in 0..KEYS {
            claim_under(key, Policy { deadline: 1, ..Policy::default() });
        }
        clock.advance(Duration::from_hours(2));
        for (key, &cap) in (0..KEYS).flat_map(|key| caps.iter().map(move |cap| (key, cap))) {
            let answer = claim_under(key, Policy { retry_cap: Some(cap), ..Policy::default() });
            let Answer::InDoubt(found) = answer else { panic!("no doubt") };
            assert!(found.status.cause.unwrap().is_set_aside());
        }

        machine.state().free = 0;
        // Rewriting another record uses up all of the journal that is not kept back.
        (1..10_000)
            .find(|more| ask(&store, KEYS, Action::Keep((1 << 40) + more)).is_err())
            .unwrap();
        for key in 0..KEYS {
            ask(&store, key, Action::Settle(Verdict::Completed, Payload::raw([]))).unwrap();
        }
    }
}
