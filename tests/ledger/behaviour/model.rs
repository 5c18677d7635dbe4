//! Random calls through two handles, against a plain map.

use std::collections::BTreeMap;

use onceledger::{Attempt, Claim, Doubt, Error, Fingerprint, Ledger, ManualClock, Scope, State};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::site::Site;
use crate::support::HOUR;

const KEYS: u8 = 5;
const RETENTION_HOURS: u32 = 10;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Claim { amount: bool },
    Complete(u32),
    Refuse(u32),
    Release,
    Drop,
    Retry,
    Expire,
    Wait(u32),
    Sweep,
    Reopen,
}

fn calls() -> impl Strategy<Value = Vec<(Call, u8, bool)>> {
    let call = prop_oneof![
        8 => prop::bool::weighted(0.9).prop_map(|amount| Call::Claim { amount }),
        4 => any::<u32>().prop_map(Call::Complete),
        1 => any::<u32>().prop_map(Call::Refuse),
        2 => Just(Call::Release),
        2 => Just(Call::Drop),
        2 => Just(Call::Retry),
        1 => Just(Call::Expire),
        1 => (1..8u32).prop_map(Call::Wait),
        1 => Just(Call::Sweep),
        1 => Just(Call::Reopen),
    ];
    prop::collection::vec((call, 0..KEYS, any::<bool>()), 1..120)
}

enum Held {
    Attempt(Attempt),
    Doubt(Doubt),
}

struct Key {
    amount: bool,
    /// Whether an attempt's outcome was ever unknown.
    doubted: bool,
    held: Option<Held>,
    /// The state, the value, and the hour in which it was settled.
    settled: Option<(State, u32, u32)>,
}

impl Key {
    fn state(&self) -> State {
        match (&self.settled, &self.held) {
            (Some((state, ..)), _) => *state,
            (None, Some(Held::Attempt(_))) => State::InProgress,
            (None, _) => State::InDoubt,
        }
    }
}

#[derive(Default)]
struct Model {
    keys: BTreeMap<u8, Key>,
    hour: u32,
}

impl Model {
    fn claim(&mut self, scope: &Scope, key: u8, amount: bool) {
        let claim = scope.claim([key], Fingerprint::of(&amount).unwrap()).unwrap();
        let Some(known) = self.keys.get_mut(&key) else {
            let Claim::Granted(attempt) = claim else { panic!("a new key gave {claim:?}") };
            self.keys.insert(
                key,
                Key { amount, doubted: false, held: Some(Held::Attempt(attempt)), settled: None },
            );
            return;
        };
        assert_eq!(matches!(claim, Claim::Mismatch(_)), amount != known.amount);
        match (claim, known.settled) {
            (Claim::Mismatch(_), _) => {}
            (Claim::Completed(stored), Some((State::Completed, value, _)))
            | (Claim::Refused(stored), Some((State::Refused, value, _))) => {
                assert_eq!(stored.decode::<u32>().unwrap(), value);
            }
            (Claim::InProgress(_), None) if known.held.is_some() => {}
            (Claim::InDoubt(doubt), None) if known.held.is_none() => {
                known.held = Some(Held::Doubt(doubt));
            }
            (claim, _) => panic!("a key that is {} gave {claim:?}", known.state()),
        }
    }

    fn by_holder(&mut self, key: u8, call: Call) -> onceledger::Result<()> {
        let Some((held, known)) =
            self.keys.get_mut(&key).and_then(|known| Some((known.held.take()?, known)))
        else {
            return Ok(());
        };
        match call {
            Call::Complete(value) => known.settled = Some((State::Completed, value, self.hour)),
            Call::Refuse(value) => known.settled = Some((State::Refused, value, self.hour)),
            Call::Release if matches!(held, Held::Doubt(_)) || !known.doubted => {
                drop(self.keys.remove(&key));
            }
            _ => known.doubted = true,
        }
        match (held, call) {
            (Held::Attempt(attempt), Call::Complete(value)) => attempt.complete(&value),
            (Held::Attempt(attempt), Call::Refuse(value)) => attempt.refuse(&value),
            (Held::Attempt(attempt), Call::Release) => attempt.release(),
            (Held::Doubt(doubt), Call::Complete(value)) => doubt.complete(&value),
            (Held::Doubt(doubt), Call::Refuse(value)) => doubt.refuse(&value),
            (Held::Doubt(doubt), Call::Release) => doubt.did_not_happen(),
            (Held::Doubt(doubt), Call::Retry) => {
                self.keys.get_mut(&key).unwrap().held = Some(Held::Attempt(doubt.retry()?));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn expire(&mut self, scope: &Scope, key: u8) {
        match (scope.expire([key]), self.keys.get(&key).map(Key::state)) {
            (Ok(true), Some(State::Completed | State::Refused)) => drop(self.keys.remove(&key)),
            (Ok(false), None)
            | (Err(Error::Unsettled), Some(State::InProgress | State::InDoubt)) => {}
            other => panic!("{other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_ledger_agrees_with_a_map(calls in calls()) {
        let (site, clock) = (Site::new(), ManualClock::new());
        let open = || site.open(Ledger::builder().clock(clock.clone()).retention(RETENTION_HOURS * HOUR)).scope("s");
        let mut scopes = vec![open(), open()];
        let mut model = Model::default();
        for (call, key, handle) in calls {
            let scope = &scopes[usize::from(handle)];
            match call {
                Call::Claim { amount } => model.claim(scope, key, amount),
                Call::Expire => model.expire(scope, key),
                Call::Sweep => drop(scope.ledger().sweep()?),
                Call::Wait(hours) => {
                    clock.advance(hours * HOUR);
                    model.hour += hours;
                    model.keys.retain(|_, key| key.settled.is_none_or(|(.., hour)| model.hour < hour + RETENTION_HOURS));
                }
                Call::Reopen => {
                    (0..KEYS).try_for_each(|key| model.by_holder(key, Call::Drop))?;
                    scopes.clear();
                    scopes = vec![open(), open()];
                }
                _ => model.by_holder(key, call)?,
            }
            let mut listed: Vec<_> = scopes[0].list().map(Result::unwrap).map(|entry| (entry.key()[0], entry.state)).collect();
            listed.sort();
            prop_assert_eq!(listed, model.keys.iter().map(|(&key, known)| (key, known.state())).collect::<Vec<_>>());
        }
    }
}
