//! What format 1 stored must open in every later version. Never regenerate these files: a new
//! format gets a directory of its own.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use onceledger::{
    Cause, FOREVER, Fingerprint, Ledger, ManualClock, Payload, Reason, Request, Scope, State,
};
use serde::Serialize;

use crate::support::{
    ANY, HOUR, Scratch, WEEK, copy_directory, granted, in_doubt, replayed, state,
};

/// `flushed` keys are in redb, and `recent` ones only in the journal.
const PLACES: [&str; 2] = ["flushed", "recent"];

fn golden() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/format-1")
}

fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(500_000)
}

fn open(path: &Path, clock: &ManualClock) -> Ledger {
    Ledger::builder()
        .clock(clock.clone())
        .segment_size(8 << 10)
        .janitor(false)
        .actor("golden")
        .open(path)
        .unwrap()
}

fn order() -> Request {
    Request::stored(&("tea", 450)).unwrap()
}

/// Puts a key in every state, and gives the holds that the crash is to find.
fn write_every_state(scope: &Scope) -> impl Sized + use<> {
    let claim = |key| granted(scope.claim(key, order()));
    claim("completed").complete(&BTreeMap::from([("receipt", 7)])).unwrap();
    claim("refused").refuse("declined").unwrap();
    claim("raw").complete(Payload::raw([0, 255])).unwrap();
    claim("unavailable").complete(Payload::unavailable()).unwrap();
    granted(scope.retention(FOREVER).note("kept").claim("forever", ANY)).complete(&()).unwrap();
    claim("in doubt").leave_in_doubt().unwrap();
    scope.accept("accepted", order()).unwrap();
    let paused = claim("paused");
    paused.save_step("reserve", &12).unwrap();
    paused.release().unwrap();
    drop((claim("examined"), claim("retried")));
    (
        claim("in progress"),
        in_doubt(scope.claim("examined", order())),
        in_doubt(scope.claim("retried", order())).retry(),
    )
}

#[test]
#[ignore = "writes the files of a new format"]
fn write() {
    assert!(!golden().exists());
    let scratch = Scratch::new();
    let ledger = open(&scratch.ledger(), &ManualClock::starting_at(start()));
    let scope = ledger.scope("charges");
    for key in ["tombstone", "expired"] {
        granted(scope.claim(key, ANY)).complete(&()).unwrap();
    }
    ledger.compact().unwrap();
    scope.expire("tombstone").unwrap();
    let _flushed = write_every_state(&scope.scope("flushed"));
    ledger.compact().unwrap();
    let _recent = write_every_state(&scope.scope("recent"));
    scope.expire("expired").unwrap();
    ledger.stats().unwrap();
    copy_directory(&scratch.ledger(), &golden());
}

#[test]
fn a_format_1_ledger_opens_whole() {
    let (scratch, clock) = (Scratch::new(), ManualClock::starting_at(start() + HOUR));
    copy_directory(&golden(), &scratch.ledger());
    let ledger = open(&scratch.ledger(), &clock);
    assert!(ledger.verify().unwrap().is_sound());
    assert_eq!(ledger.list().count(), 22);
    let stats = ledger.stats().unwrap().scopes["charges"];
    assert_eq!((stats.completed, stats.refused, stats.in_doubt, stats.duplicates), (8, 2, 8, 4));

    for scope in PLACES.map(|place| ledger.scope("charges").scope(place)) {
        let get = |key| scope.get(key).unwrap().unwrap();
        assert_eq!(
            replayed::<BTreeMap<String, u8>>(scope.claim("completed", order()))["receipt"],
            7
        );
        assert_eq!(
            (get("completed").created_at, get("completed").expires_at),
            (start(), Some(start() + WEEK))
        );
        assert_eq!(
            (get("refused").state, get("refused").result().unwrap().decode().unwrap()),
            (State::Refused, "declined")
        );
        assert_eq!(get("raw").result(), Some(&Payload::raw([0, 255])));
        assert_eq!(get("unavailable").result(), Some(&Payload::unavailable()));
        let forever = get("forever");
        let event = &forever.history()[1];
        assert_eq!(
            (forever.expires_at, event.reason, &*event.actor, &*event.note),
            (None, Reason::Settled, "golden", "kept")
        );

        let doubts = ["in doubt", "in progress", "examined", "retried"]
            .map(|key| (get(key).cause.unwrap(), get(key).attempt));
        assert_eq!(
            doubts,
            [
                (Cause::OutcomeUnknown, 1),
                (Cause::HolderDied, 1),
                (Cause::Dropped, 1),
                (Cause::HolderDied, 2)
            ]
        );
        assert_eq!(scope.take(9).unwrap().remove(0).input::<(&str, u32)>().unwrap(), ("tea", 450));
        let (last_token, resumed) = (get("retried").token, granted(scope.claim("paused", order())));
        assert_eq!(resumed.saved_step::<u8>("reserve").unwrap(), Some(12));
        assert!(resumed.token() > last_token);
    }
    assert_eq!(["tombstone", "expired"].map(|key| state(&ledger.scope("charges"), key)), [None; 2]);

    clock.advance(WEEK);
    assert_eq!(ledger.sweep().unwrap(), 8);
}

/// The expected bytes are written out from `docs/fingerprints.md`, not taken from the code.
#[test]
fn fingerprints_and_downstream_keys_never_change() {
    #[derive(Serialize)]
    enum Kind {
        Plain,
        Gift { to: char },
    }
    #[derive(Serialize)]
    #[expect(clippy::option_option)]
    struct Order {
        tags: HashSet<u16>,
        cents: i64,
        coupon: Option<u8>,
        kinds: [Kind; 2],
        rest: (bool, f32, Option<Option<u8>>),
    }
    let sha256 = |bytes: &[u8]| <[u8; 32]>::from(<sha2::Sha256 as sha2::Digest>::digest(bytes));

    let kinds = [Kind::Plain, Kind::Gift { to: 'é' }];
    let order = Order {
        tags: [300, 2].into(),
        cents: -450,
        coupon: None,
        kinds,
        rest: (true, 1.5, Some(None)),
    };
    let canonical =
        b"\x01V{s\x04rest[t.\0\0\0\0\0\0\xF8\x3F?n;s\x04tags(+\x02+\xAC\x02;s\x05cents-\xC2\x03\
        s\x05kinds[v\x05Plainuv\x04Gift{s\x02tos\x02\xC3\xA9;;;";
    assert_eq!(*Fingerprint::of(&order).unwrap().as_bytes(), sha256(canonical));

    let json =
        Fingerprint::of_json(br#"{"b": [4.50, 1200, -0, null, false], "a": "\u00e9"}"#).unwrap();
    assert_eq!(
        *json.as_bytes(),
        sha256(b"\x01J{s\x01as\x02\xC3\xA9s\x01b[d\x0545e-1d\x0412e2d\x010uf;;")
    );
    assert_eq!(
        Fingerprint::of_bytes("abc").to_string(),
        "68556bb978ee87a20e2942b2dcfae179a70fdcb148f89637a03d3d958dd55728"
    );

    let attempt = granted(Ledger::temporary().unwrap().scope("charges").claim("order-1", ANY));
    assert_eq!(attempt.downstream_key(), "eb35f8386b97ca558fb9945dd1a4e852");
}
