use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use onceledger::{Error, Fingerprint};
use serde::Serialize;

use crate::support::{Peer, peer_argument, say};

fn of(value: impl Serialize) -> Fingerprint {
    Fingerprint::of(&value).unwrap()
}

fn json(text: &str) -> Fingerprint {
    Fingerprint::of_json(text.as_bytes()).unwrap()
}

#[track_caller]
fn assert_distinct(fingerprints: &[Fingerprint]) {
    for (index, fingerprint) in fingerprints.iter().enumerate() {
        assert_eq!(fingerprints.iter().position(|other| other == fingerprint), Some(index));
    }
}

#[test]
fn order_names_and_absent_options_do_not_matter() {
    #[derive(Serialize)]
    struct Old {
        a: u8,
        b: &'static str,
    }
    #[derive(Serialize)]
    struct Inner {
        b: Option<String>,
        added: Option<u8>,
    }
    #[derive(Serialize)]
    struct New {
        #[serde(flatten)]
        inner: Inner,
        also_added: Option<u8>,
        a: i64,
    }

    let inner = Inner { b: Some("x".into()), added: None };
    assert_eq!(of(Old { a: 1, b: "x" }), of(New { inner, also_added: None, a: 1 }));
    assert_eq!(of((0..99).collect::<HashSet<u32>>()), of((0..99).collect::<BTreeSet<u32>>()));
}

#[test]
fn hashed_collections_agree_between_processes() {
    let value: HashMap<_, HashSet<_>> = (0..50).map(|n| (n, (0..n).collect())).collect();
    match peer_argument() {
        Some(_) => say(of(value)),
        None => assert_eq!(Peer::start("hash").hear(), Some(of(value).to_string())),
    }
}

#[test]
fn different_values_differ() {
    #[derive(Serialize)]
    enum Move {
        Charge(u8),
        Refund(u8),
    }
    #[derive(Serialize)]
    struct Patch {
        #[expect(clippy::option_option)]
        note: Option<Option<u8>>,
    }

    let sets = vec![HashSet::from([1]), HashSet::from([2])];
    assert_distinct(&[
        of([1, 2]),
        of([2, 1]),
        of(([1], [2])),
        of(&sets),
        of(sets.iter().rev().collect::<Vec<_>>()),
        of(("ab", "c")),
        of(("a", "bc")),
        of(1u64 << 53),
        of((1u64 << 53) + 1),
        of(1),
        of(-1),
        of(1.0),
        of("1"),
        of(()),
        of(None::<u8>),
        of(Some(None::<u8>)),
        of(Move::Charge(1)),
        of(Move::Refund(1)),
        of(Patch { note: None }),
        of(Patch { note: Some(None) }),
        of(BTreeMap::from([("note", None::<u8>)])),
        Fingerprint::of_bytes("1"),
        json("1"),
        Fingerprint::NONE,
    ]);
}

#[test]
fn json_is_compared_by_meaning() {
    let plain = json(r#"{"a":[1,true,null],"b":"é\n\"😀"}"#);
    assert_eq!(
        plain,
        json(
            "\u{FEFF}\r\n{ \"\\u0062\" : \"\\u00e9\\u000a\\\"\\ud83d\\ude00\",\r\n\t\"a\": [ 1 , true , null ] }\r\n"
        )
    );
    for same in [
        ["100", "1e2", "100.00", "0.001E+5"],
        ["0", "-0", "0.0e9", "-0.000"],
        ["-0.05", "-5e-2", "-0.050", "-50E-3"],
    ] {
        assert!(same.iter().all(|text| json(text) == json(same[0])), "{same:?}");
    }
    let texts = [
        "9007199254740992",
        "9007199254740993",
        "0.1000000000000000000000000000000000000001",
        "0.1",
        "1e400",
        "1e401",
        "1e99999999999999999999",
        "10e99999999999999999999",
        "1",
        "-1",
        "10",
        "\"1\"",
        "[1,2]",
        "[2,1]",
        "[12]",
        "[[1],2]",
        "{}",
        "[]",
        r#"{"a":null}"#,
        r#"{"a":1,"a":2}"#,
        r#"{"a":2,"a":1}"#,
    ];
    assert_distinct(&texts.map(json));
}

#[test]
fn only_the_named_fields_are_left_out() {
    let without = |text: &str| {
        Fingerprint::of_json_without(text.as_bytes(), &["sent_at", "/meta/a~1b"]).unwrap()
    };
    assert_eq!(without(r#"{"sent_at":1,"n":1,"meta":{"a/b":[2]}}"#), json(r#"{"n":1,"meta":{}}"#));
    assert_ne!(without(r#"{"order":{"sent_at":1}}"#), without(r#"{"order":{"sent_at":2}}"#));
}

#[test]
fn bad_and_deep_input_is_refused() {
    #[derive(Serialize)]
    struct Endless(Option<&'static Endless>);
    static ENDLESS: Endless = Endless(Some(&ENDLESS));

    for text in [&b""[..], b"{", b"[1,]", b"1 2", b"\"\xFF\"", b"\"\\ud800\""] {
        assert_matches!(Fingerprint::of_json(text), Err(Error::InvalidJson(_)), "{text:?}");
    }
    let nested =
        |depth| Fingerprint::of_json(["[".repeat(depth), "]".repeat(depth)].concat().as_bytes());
    assert!(nested(128).is_ok());
    assert_matches!(
        (nested(129), nested(1_000_000)),
        (Err(Error::TooDeep { .. }), Err(Error::TooDeep { .. }))
    );
    assert_matches!(Fingerprint::of(&ENDLESS), Err(Error::TooDeep { .. }));
}

#[derive(Serialize)]
struct Patch {
    #[serde(flatten)]
    fields: HashMap<&'static str, Option<u8>>,
}

#[test]
fn a_null_in_a_flattened_map_counts() {
    let patch = |fields: &[&'static str]| {
        of(Patch { fields: fields.iter().map(|&name| (name, None)).collect() })
    };
    assert_distinct(&[patch(&[]), patch(&["email"]), patch(&["phone"])]);
    assert!(!patch(&["email"]).matches(&patch(&[])));
}

#[test]
fn the_order_of_an_index_set_counts() {
    assert_distinct(&[of(indexmap::indexset! {1, 2}), of(indexmap::indexset! {2, 1})]);
}

/// How `serde_json` presents a number when any crate turns on its `arbitrary_precision`.
#[derive(Serialize)]
#[serde(rename = "$serde_json::private::Number")]
struct Precise {
    #[serde(rename = "$serde_json::private::Number")]
    text: &'static str,
}

#[test]
fn arbitrary_precision_changes_no_fingerprint_and_rounds_no_amount() {
    for text in ["0", "450", "-450", "-0", "4.5", "4.50", "1e3", "0.1", "18446744073709551615"] {
        let usual: serde_json::Value = serde_json::from_str(text).unwrap();
        assert_eq!(of([Precise { text }]), of([usual]), "{text}");
    }
    let long = ["123456789012345678901234", "123456789012345678901235", "1e999"];
    assert_distinct(&long.map(|text| of(Precise { text })));
}

#[test]
fn a_set_that_serde_hides_is_still_stored() {
    #[derive(Serialize, serde::Deserialize)]
    enum Change {
        Tagged { tags: HashSet<u32> },
    }
    #[derive(Serialize, serde::Deserialize)]
    struct Event {
        #[serde(flatten)]
        change: Change,
    }
    let event = Event { change: Change::Tagged { tags: (0..99).collect() } };
    onceledger::Payload::encode_checked(&event).unwrap();
}
