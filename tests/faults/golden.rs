//! What a released format stored must open in every later version. Never regenerate its files: a
//! new format gets a directory of its own.

use std::assert_matches;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use onceledger::{
    Cause, Claim, FOREVER, Fingerprint, Ledger, ManualClock, Outcome, Payload, Reason, Request,
    Scope, State,
};
use serde::Serialize;

use crate::support::{
    ANY, HOUR, Scratch, WEEK, copy_directory, granted, in_doubt, replayed, state,
};

/// `flushed` keys are in redb, and `recent` ones only in the journal.
const PLACES: [&str; 2] = ["flushed", "recent"];

pub fn golden(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/format-{format}"))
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

/// What format 2 added: a doubt that keeps its failure, and is to be forgotten.
fn write_failure(ledger: &Ledger, key: &str) {
    let scope = ledger.scope("mail").forget_doubts_after(WEEK);
    granted(scope.claim(key, ANY)).record::<Payload, ()>(Ok(Outcome::failed("502"))).unwrap();
}

#[test]
#[ignore = "writes the files of a new format"]
fn write() {
    assert!(!golden(2).exists());
    let scratch = Scratch::new();
    let ledger = open(&scratch.ledger(), &ManualClock::starting_at(start()));
    let scope = ledger.scope("charges");
    for key in ["tombstone", "expired"] {
        granted(scope.claim(key, ANY)).complete(&()).unwrap();
    }
    ledger.compact().unwrap();
    scope.expire("tombstone").unwrap();
    let _flushed = write_every_state(&scope.scope("flushed"));
    write_failure(&ledger, "flushed");
    ledger.compact().unwrap();
    write_failure(&ledger, "recent");
    let _recent = write_every_state(&scope.scope("recent"));
    scope.expire("expired").unwrap();
    ledger.stats().unwrap();
    copy_directory(&scratch.ledger(), &golden(2));
}

#[test]
fn a_format_1_ledger_migrates_whole() {
    let (scratch, clock) = (Scratch::new(), ManualClock::starting_at(start() + HOUR));
    copy_directory(&golden(1), &scratch.ledger());
    drop(open(&scratch.ledger(), &clock));
    assert_eq!(std::fs::read(scratch.ledger().join("onceledger.id")).unwrap()[8], 2);

    let ledger = open(&scratch.ledger(), &clock);
    assert_eq!(ledger.list().count(), 22);
    // A gateway may know these, so a retry must send them again, even after the key was freed.
    let keys = ["4b99c805c6634f383eab4b8f34c25f5f", "0d0d88a05abf5f35c5c94a4ca929bfc4"];
    let scopes = PLACES.map(|place| ledger.scope("charges").scope(place));
    for (scope, key) in scopes.iter().zip(keys) {
        assert_eq!(scope.get("in doubt").unwrap().unwrap().downstream_key(), key);
    }
    check_every_state(&ledger);
    for (scope, key) in scopes.iter().zip(keys) {
        in_doubt(scope.claim("in doubt", order())).did_not_happen().unwrap();
        assert_eq!(granted(scope.claim("in doubt", order())).downstream_key(), key);
    }
    clock.advance(WEEK);
    assert_eq!(ledger.sweep().unwrap(), 8);
}

#[test]
fn a_format_2_ledger_opens_whole() {
    let (scratch, clock) = (Scratch::new(), ManualClock::starting_at(start() + HOUR));
    copy_directory(&golden(2), &scratch.ledger());
    let ledger = open(&scratch.ledger(), &clock);
    assert_eq!(ledger.list().count(), 24);
    check_every_state(&ledger);
    for key in PLACES {
        let entry = ledger.scope("mail").get(key).unwrap().unwrap();
        assert_eq!(entry.failure().unwrap().decode::<&str>().unwrap(), "502");
        assert_eq!(entry.expires_at, Some(start() + WEEK));
    }

    // The marks of expired keys give their next use another downstream key, in a backup too.
    ledger.backup(scratch.join("copy")).unwrap();
    let ledgers =
        [ledger.clone(), open(&scratch.join("copy"), &clock), Ledger::temporary().unwrap()];
    for key in ["tombstone", "expired"] {
        let next_use = |ledger: &Ledger| {
            granted(ledger.scope("charges").claim(key, ANY)).downstream_key().to_owned()
        };
        let [kept, copied, fresh] = ledgers.each_ref().map(next_use);
        assert!(kept == copied && kept != fresh);
    }
    clock.advance(WEEK);
    assert_eq!(ledger.sweep().unwrap(), 10);
}

fn check_every_state(ledger: &Ledger) {
    assert!(ledger.verify().unwrap().is_sound());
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
        assert_eq!(
            get("completed").fingerprint.to_string(),
            "00d7ec4d2230e271ea4a07ecfbf7d1649457c1bf071b89b1c1caa43b92da3f9b"
        );
        assert_matches!(scope.claim("completed", ANY), Ok(Claim::Mismatch(_)));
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
    assert_eq!(attempt.downstream_key(), "e177ce60-2527-43b7-a561-60f2cfff75f3");
}
