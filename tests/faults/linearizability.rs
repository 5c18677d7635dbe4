//! Calls from real threads in real processes must look as if each took effect at one instant.

use std::collections::BTreeMap;

use onceledger::{Claim, Error, Ledger, Scope, State};
use porcupine_rs::{Model, Operation, check_operations};
use serde::{Deserialize, Serialize};

use crate::support::{ANY, Peer, Scratch, peer_argument, say};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Key {
    Absent,
    Held,
    Done(u32),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Call {
    /// It saw the key in one state, and left it in another.
    Changed(Key, Key),
    Saw(Key),
    Expired,
}

#[derive(Clone)]
struct Spec;

impl Model for Spec {
    type State = Key;
    type Op = Call;
    type Metadata = ();

    fn init() -> Key {
        Key::Absent
    }

    fn step(&key: &Key, &call: &Call) -> (bool, Key) {
        match call {
            Call::Changed(from, to) => (key == from, to),
            Call::Saw(seen) => (key == seen, key),
            Call::Expired => (matches!(key, Key::Done(_)), Key::Absent),
        }
    }
}

/// The key, when the call began and ended, and what it did.
type Event = (u8, i64, i64, Call);

/// One clock for all processes.
fn now() -> i64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

fn call_at_random(scope: &Scope, mut rng: fastrand::Rng) -> Vec<Event> {
    let mut events = Vec::new();
    for _ in 0..250 {
        let (key, began, mut attempt) = (rng.u8(..6), now(), None);
        let call = match rng.u8(..4) {
            0 => match scope.expire([key]) {
                Ok(true) => Call::Expired,
                Ok(false) => Call::Saw(Key::Absent),
                Err(Error::Unsettled) => Call::Saw(Key::Held),
                Err(error) => panic!("{error}"),
            },
            1 => Call::Saw(scope.get([key]).unwrap().map_or(
                Key::Absent,
                |entry| match entry.state {
                    State::InProgress => Key::Held,
                    _ => Key::Done(entry.result().unwrap().decode().unwrap()),
                },
            )),
            choice => {
                let claim = if choice == 2 {
                    scope.claim([key], ANY)
                } else {
                    futures_lite::future::block_on(scope.claim_async([key], ANY))
                };
                match claim.unwrap() {
                    Claim::Granted(granted) => {
                        attempt = Some(granted);
                        Call::Changed(Key::Absent, Key::Held)
                    }
                    Claim::Completed(stored) => Call::Saw(Key::Done(stored.decode().unwrap())),
                    Claim::InProgress(_) => Call::Saw(Key::Held),
                    other => panic!("{other:?}"),
                }
            }
        };
        events.push((key, began, now(), call));
        if let Some(attempt) = attempt {
            let (began, value) = (now(), rng.u32(..));
            let left = if value % 4 == 0 {
                attempt.release().map(|()| Key::Absent)
            } else {
                attempt.complete(&value).map(|()| Key::Done(value))
            };
            events.push((key, began, now(), Call::Changed(Key::Held, left.unwrap())));
        }
    }
    events
}

fn is_linearizable(events: &[Event]) -> bool {
    let mut by_key = BTreeMap::<_, Vec<Operation<Spec>>>::new();
    for &(key, call_time, return_time, op) in events {
        by_key.entry(key).or_default().push(Operation {
            client_id: None,
            call_time,
            return_time,
            op,
            metadata: None,
        });
    }
    by_key.values().all(|history| check_operations(history))
}

#[test]
fn three_processes_of_three_threads() {
    if let Some(argument) = peer_argument() {
        let (seed, path) = argument.split_once(' ').unwrap();
        let scope = Ledger::builder().segment_size(8 << 10).open(path).unwrap().scope("s");
        let mut rng = fastrand::Rng::with_seed(seed.parse().unwrap());
        let events = std::thread::scope(|threads| {
            let scope = &scope;
            let callers = [rng.fork(), rng.fork(), rng.fork()]
                .map(|rng| threads.spawn(move || call_at_random(scope, rng)));
            callers.map(|caller| caller.join().unwrap()).concat()
        });
        return say(serde_json::to_string(&events).unwrap());
    }

    let scratch = Scratch::new();
    let peers = [1, 2, 3].map(|seed| Peer::start(format!("{seed} {}", scratch.ledger().display())));
    let mut events = peers
        .map(|mut peer| serde_json::from_str::<Vec<Event>>(&peer.hear().unwrap()).unwrap())
        .concat();
    assert!(is_linearizable(&events));

    // The checker does reject a double grant.
    events.push(
        *events.iter().find(|(.., call)| matches!(call, Call::Changed(Key::Absent, _))).unwrap(),
    );
    assert!(!is_linearizable(&events));
}
