use std::assert_matches;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::net::IpAddr;

use onceledger::{Claim, Error, Fingerprint, Ledger, Outcome, Payload, Request, RunError, Scope};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Rig;
use crate::support::{ANY, granted, replayed, state};

fn assert_replays<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    scope: &Scope,
    make: impl Fn() -> T,
) {
    for replayed in [false, true] {
        let ran = scope
            .run(std::any::type_name::<T>(), ANY, |_| anyhow::Ok(Outcome::Done(make())))
            .unwrap();
        assert_eq!((ran.value, ran.replayed), (make(), replayed));
    }
}

#[test]
fn empty_and_awkward_values_replay() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    #[serde(untagged)]
    enum Untagged {
        Number(u64),
        Host { address: IpAddr },
    }
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    struct Flat {
        id: i128,
        #[serde(flatten)]
        rest: BTreeMap<String, IpAddr>,
    }

    let rig = Rig::new();
    let address: IpAddr = "::1".parse().unwrap();
    assert_replays(&rig.scope, || ());
    assert_replays(&rig.scope, || None::<u8>);
    assert_replays(&rig.scope, || 0);
    assert_replays(&rig.scope, Vec::<u8>::new);
    assert_replays(&rig.scope, || (0..50).collect::<HashSet<u32>>());
    assert_replays(&rig.scope, || serde_json::json!({"a": [1, -2, 0.5, null], "b": {}}));
    assert_replays(&rig.scope, || [Untagged::Number(1), Untagged::Host { address }]);
    assert_replays(&rig.scope, || Flat {
        id: i128::MIN,
        rest: [("peer".to_owned(), address)].into(),
    });
}

#[test]
fn raw_bytes_go_through_untouched() {
    let rig = Rig::new();
    for (key, bytes) in [("empty", &[][..]), ("binary", &[0xC1, 0, 0xFF])] {
        granted(rig.scope.claim(key, ANY)).complete(Payload::raw(bytes)).unwrap();
        assert_matches!(rig.scope.claim(key, ANY), Ok(Claim::Completed(stored)) if stored.bytes().unwrap() == bytes
        );
    }
}

#[test]
fn a_changed_type_replays_or_gives_its_bytes_and_never_runs_again() {
    #[derive(Serialize)]
    struct Receipt {
        id: &'static str,
    }
    #[derive(Deserialize)]
    struct Renamed {
        #[serde(default)]
        fee: u32,
        id: String,
    }

    let rig = Rig::new();
    granted(rig.scope.claim("k", ANY)).complete(&Receipt { id: "secret" }).unwrap();
    let Renamed { fee, id } = replayed(rig.scope.claim("k", ANY));
    assert_eq!((fee, &*id), (0, "secret"));

    let ran = rig.scope.run::<BTreeMap<String, u32>, String>("k", ANY, |_| panic!("ran again"));
    assert!(!format!("{ran:?} {}", ran.as_ref().unwrap_err()).contains("secret"));
    let Err(RunError::Undecodable(Error::Decode(error))) = ran else { panic!("it decoded") };
    assert_eq!(error.bytes(), b"\x81\xA2id\xA6secret");
}

#[test]
fn a_result_that_cannot_be_saved_still_settles_its_key() {
    struct Unencodable;
    impl Serialize for Unencodable {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("no"))
        }
    }

    let rig = Rig::new();
    let scope =
        rig.site.open(Ledger::builder().clock(rig.clock.clone()).max_payload(100)).scope("charges");
    granted(scope.claim("fits", ANY)).complete(Payload::raw([0; 100])).unwrap();
    let deep = (0..129).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    let why = |key, result| match granted(scope.claim(key, ANY)).complete(result) {
        Err(Error::ResultNotSaved(why)) => *why,
        other => panic!("{other:?}"),
    };
    assert_matches!(
        why("large", Ok(Payload::raw([0; 101]))),
        Error::TooLarge { size: 101, limit: 100, .. }
    );
    assert_matches!(why("broken", Payload::encode(&Unencodable)), Error::Encode(_));
    assert_matches!(why("deep", Payload::encode(&deep)), Error::TooDeep { limit: 128 });
    for key in ["large", "broken", "deep"] {
        let ran = scope.run::<(), ()>(key, ANY, |_| panic!("ran again"));
        assert_matches!(ran, Err(RunError::Undecodable(Error::ResultUnavailable)));
    }

    let request = Request::new(Fingerprint::NONE, Payload::raw([0; 101]));
    assert_matches!(scope.claim("request", request), Err(Error::TooLarge { .. }));
    assert_eq!(state(&scope, "request"), None);
}

#[test]
fn the_deepest_and_largest_results_replay() {
    let rig = Rig::new();
    assert_replays(&rig.scope, || {
        (0..128).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]))
    });

    let bytes = vec![7; 16 << 20];
    granted(rig.scope.claim("large", ANY)).complete(Payload::raw(&*bytes)).unwrap();
    rig.ledger.compact().unwrap();
    assert_matches!(rig.peer().claim("large", ANY), Ok(Claim::Completed(stored)) if stored.bytes().unwrap() == bytes
    );
}

#[test]
fn run_reports_a_value_that_would_not_replay_the_same() {
    #[derive(Serialize, Deserialize, Debug)]
    struct Skipping {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<u8>,
    }
    fn is_reported<T>(ran: Result<onceledger::Ran<T>, RunError<T, ()>>) -> bool {
        matches!(ran, Err(RunError::Unrecorded { cause: Error::ResultNotSaved(why), .. }) if matches!(*why, Error::NotReplayable { .. }))
    }

    let rig = Rig::new();
    assert!(is_reported(rig.scope.run("nested", ANY, |_| Ok(Outcome::Done(Some(None::<u8>))))));
    assert!(is_reported(
        rig.scope.run("skipping", ANY, |_| Ok(Outcome::Done(Skipping { notes: vec![] })))
    ));
    assert_matches!(rig.scope.claim("nested", ANY), Ok(Claim::Completed(stored)) if !stored.is_available()
    );
}
