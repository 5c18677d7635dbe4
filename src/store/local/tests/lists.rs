use fastrand::Rng;

use super::*;
use crate::proto::{Cause, Name, Policy};
use crate::store::Census;

fn path(segments: &[&str]) -> ScopePath {
    segments.iter().fold(ScopePath::default(), |path, segment| path.join(segment).unwrap())
}

fn op_on(store: &LocalStore, name: Name, policy: Policy, action: Action) -> Op {
    Op { name, policy: Arc::new(policy), ..op(store, 0, action) }
}

fn take(store: &LocalStore, scope: &ScopePath, policy: Policy, limit: usize) -> Vec<Name> {
    let take = op_on(store, scope.queue_name(), policy, Action::Take { limit, nested: true });
    let Ok(Answer::Taken(taken)) = apply(store, take) else { panic!("no answer to a take") };
    taken.into_iter().map(|(name, _)| name).collect()
}

struct Item {
    name: Name,
    lane: Option<String>,
    is_waiting: bool,
}

#[test]
fn takes_and_counts_agree_with_a_plain_list_across_flushes_and_handles() {
    let scopes = [path(&["a"]), path(&["a", "b"]), path(&["a", "b", "c"]), path(&["d"])];
    for seed in 0..6 {
        let (machine, clock, mut rng) =
            (Machine::new(seed), ManualClock::new(), Rng::with_seed(seed));
        let stores = [(); 2].map(|()| Arc::new(open(&machine, &clock).unwrap()));
        let mut items = Vec::<Item>::new();
        for step in 0..250u32 {
            let (store, scope) = (rng.choice(&stores).unwrap(), rng.choice(&scopes).unwrap());
            clock.advance(Duration::from_millis(1));
            store.maintain(rng.choice([Effort::Minimal, Effort::Routine]).unwrap()).unwrap();
            if rng.u8(..5) < 3 {
                let name = scope.name(&step.to_le_bytes()).unwrap();
                let lane = rng.bool().then(|| rng.u8(..3).to_string());
                let policy = Policy { lane: lane.clone(), ..Policy::default() };
                let accept = Action::Accept(Fingerprint::NONE, None);
                apply(store, op_on(store, name.clone(), policy, accept)).unwrap();
                items.push(Item { name, lane, is_waiting: true });
                continue;
            }
            let is_offered = |at: &usize| {
                let Item { name, lane, is_waiting } = &items[*at];
                let is_ahead = |other: &Item| {
                    other.lane == *lane && other.name.view().scope() == name.view().scope()
                };
                *is_waiting
                    && name.view().scope().starts_with(scope.as_bytes())
                    && (lane.is_none() || !items[..*at].iter().any(is_ahead))
            };
            let expected: Vec<_> = (0..items.len()).filter(is_offered).take(2).collect();
            let taken = take(store, scope, Policy::default(), 2);
            assert!(taken.iter().eq(expected.iter().map(|&at| &items[at].name)), "{seed} {step}");
            for (at, name) in expected.into_iter().zip(taken).rev() {
                items[at].is_waiting = false;
                let action = match rng.u8(..12) {
                    0 => continue,
                    1 => Action::Abandon(Cause::Dropped),
                    _ => {
                        items.remove(at);
                        Action::Settle(Verdict::Completed, Payload::raw([]))
                    }
                };
                apply(store, op_on(store, name, Policy::default(), action)).unwrap();
            }
            let mut listed = Census::default();
            for entry in list(store.clone()) {
                listed.add_entry(&entry);
            }
            assert_eq!(store.clone().census().unwrap(), listed, "{seed} {step}");
            let counted = listed.0.values().flatten().map(|cohort| cohort.keys).sum::<u64>();
            assert_eq!(counted, items.len() as u64);
        }
        assert!(stores[0].verify().unwrap().is_sound());
    }
}

/// The calls to the disk that it takes to open a ledger of `count` items, take one and count them.
fn cost_of_a_take(count: u32, shape: &str) -> u32 {
    let (machine, clock) = (Machine::new(0), ManualClock::new());
    let roomy = || Config { segment_size: 8 << 20, ..config(&clock, machine.spawn().id) };
    let open = || LocalStore::open(Arc::new(machine.spawn()), roomy(), true).unwrap();
    let (store, top) = (open(), path(&["s"]));
    let accept = |key: u32| {
        let (scope, lane) = match shape {
            "lanes" => (top.clone(), Some(key.to_string())),
            "blocked" => (top.clone(), (key + 1 < count).then(String::new)),
            "scopes" => (top.join(&key.to_string()).unwrap(), None),
            _ => (top.clone(), None),
        };
        let (name, policy) =
            (scope.name(&key.to_le_bytes()).unwrap(), Policy { lane, ..Policy::default() });
        op_on(&store, name, policy, Action::Accept(Fingerprint::NONE, None))
    };
    let apply_all = |ops: Vec<Op>| store.apply(&Group { ops: &ops, ..Group::default() }).unwrap();
    apply_all((0..count).map(accept).collect());
    let doubts = match shape {
        "doubts" => count as usize,
        "blocked" => 1,
        _ => 0,
    };
    let abandon = |name| op_on(&store, name, Policy::default(), Action::Abandon(Cause::Dropped));
    apply_all(take(&store, &top, Policy::default(), doubts).into_iter().map(abandon).collect());
    if count < 5_000 {
        store.compact().unwrap();
    }
    store.close().unwrap();
    assert_eq!(store.log.replica().unflushed_items(), 0);
    drop(store);

    clock.advance(Duration::from_mins(1));
    machine.state().fuse = Some((Crash::Kill, u32::MAX));
    let store = Arc::new(open());
    let retry_cap = (shape == "doubts").then_some(3);
    assert_eq!(take(&store, &top, Policy { retry_cap, ..Policy::default() }, 1).len(), 1);
    let census = store.census().unwrap();
    assert_eq!(census.0[&b"s"[..]].iter().map(|cohort| cohort.keys).sum::<u64>(), u64::from(count));
    u32::MAX - machine.state().fuse.take().unwrap().1
}

#[test]
fn opening_taking_and_counting_read_little_however_many_keys_are_unsettled() {
    for shape in ["plain", "lanes", "blocked", "scopes", "doubts"] {
        let [few, many] = [200, 5_000].map(|count| cost_of_a_take(count, shape));
        assert!(many < few + 40, "{shape}: {few} calls, and then {many}");
    }
}

#[test]
fn meeting_a_doubt_that_nobody_will_act_on_writes_nothing() {
    let store = open(&Machine::new(0), &ManualClock::new()).unwrap();
    claim(&store, 0).unwrap();
    ask(&store, 0, Action::Abandon(Cause::Dropped)).unwrap();
    let before = store.log.replica().tail();
    for action in [Action::Claim(Fingerprint::NONE, None), Action::Examine] {
        let too_soon = Op { examine_after: 60_000, ..op(&store, 0, action) };
        assert!(matches!(apply(&store, too_soon), Ok(Answer::InDoubt(_))));
    }
    assert_eq!(store.log.replica().tail(), before);
}
