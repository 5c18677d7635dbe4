//! `stats`, `show`, `list` and `export`, on ledgers that a service has open.

use std::collections::BTreeMap;
use std::time::SystemTime;

use onceledger::{FOREVER, Fingerprint, Ledger, ManualClock, Payload, Request};
use serde_json::{Value, json};

use crate::site::{Finished, Site, complete, doubt};
use crate::support::{ANY, HOUR, fill, granted};

fn keys(listing: &Finished) -> Vec<String> {
    let key = |line: &Value| line["key"].as_str().unwrap().to_owned();
    let mut keys: Vec<_> = listing.lines().iter().map(key).collect();
    keys.sort();
    keys
}

/// A service whose clock is in the past. It has to close before the real clock is used.
fn service_at(site: &Site, time: SystemTime) -> (Ledger, ManualClock) {
    let clock = ManualClock::starting_at(time);
    let builder = Ledger::builder().clock(clock.clone()).retention(FOREVER);
    (builder.open(site.path("ledger")).unwrap(), clock)
}

#[test]
fn stats_count_a_live_ledger() {
    let site = Site::new();
    let charges = site.ledger().scope("charges");
    fill(&charges, 0..3);
    granted(charges.claim("declined", ANY)).refuse("no").unwrap();
    doubt(&charges.scope("tenant"), "lost");
    let _held = granted(charges.claim("held", ANY));
    site.call("run --scope charges --key 0 -- true").exits(65);
    for _ in 0..3 {
        site.call("run --key k -- true").exits(0);
    }

    let stats = site.call("stats --json").exits(0).json();
    let figures = ["completed", "refused", "in_doubt", "in_progress", "mismatches"];
    assert_eq!(figures.map(|name| &stats["scopes"]["charges"][name]), [3, 1, 1, 1, 1]);
    assert_eq!(stats["scopes"]["default"]["duplicates"], 2);
    assert!(stats["disk_bytes"].as_u64().unwrap() > 0);
    let table = site.call("stats").exits(0).out;
    let row = table.lines().find(|row| row.starts_with("default")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>().join(" "), "default 1 0 0 0 - 2 0");
}

#[test]
fn stats_fail_on_a_doubt_that_is_old_enough() {
    let site = Site::new();
    doubt(&service_at(&site, SystemTime::now() - 3 * HOUR).0.scope("charges"), "lost");
    site.call("stats").exits(0);
    site.call("stats --fail-on-doubt 4h").exits(0);
    site.call("stats --fail-on-doubt 2h --scope refunds").exits(0);
    site.call("stats --fail-on-doubt 2h").exits(70).says("\"charges\" has been in doubt for 3h");
}

#[test]
fn stats_fail_on_an_item_that_has_waited_too_long_however_often_it_was_tried() {
    let site = Site::new();
    let (ledger, clock) = service_at(&site, SystemTime::now() - 3 * HOUR);
    let inbox = ledger.scope("mail").scope("tenant");
    let _ = inbox.accept("item", ANY).unwrap();
    clock.advance(2 * HOUR);
    inbox.take(1).unwrap().remove(0).release().unwrap();
    drop((inbox, ledger));
    site.call("stats --fail-on-waiting 4h --fail-on-doubt 0s").exits(0);
    site.call("stats --fail-on-waiting 2h --scope refunds").exits(0);
    site.call("stats --fail-on-waiting 2h").exits(78).says("\"mail\" has waited for 3h");
}

#[test]
fn show_gives_the_state_the_result_and_the_history() {
    let site = Site::new();
    let charges = site.ledger().scope("charges");
    let request = Request::stored(&json!({"cents": 450})).unwrap();
    granted(charges.claim("k", request.clone())).leave_in_doubt().unwrap();
    let shown = site.call("show k --json").exits(0).json();
    assert_eq!((&shown["state"], &shown["request"]), (&json!("in_doubt"), &json!({"cents": 450})));

    let retry = charges.note("asked twice").take_doubt("k").unwrap().unwrap().retry().unwrap();
    retry.complete(&json!({"receipt": 7})).unwrap();
    let shown = site.call("show k --scope charges --json").exits(0).json();
    assert_eq!((&shown["attempts"], &shown["result"]), (&json!(2), &json!({"receipt": 7})));
    let retried = ["actor", "from", "to", "why", "note"].map(|field| &shown["history"][2][field]);
    assert_eq!(retried, ["service", "in_doubt", "in_progress", "retried", "asked twice"]);
    let table = site.call("show k").exits(0).out;
    assert!(table.contains("{\"receipt\":7}") && table.contains("retried: asked twice"), "{table}");
    site.call("show k --scope refunds").exits(67);
    site.call("show other").exits(67);
}

#[test]
fn any_result_shows_as_json() {
    let site = Site::new();
    let scope = site.scope();
    for (index, (result, expected)) in [
        (Payload::raw("text"), Some(json!("text"))),
        (Payload::raw([0xFF, 0]), Some(json!({"base64": "/wA="}))),
        (Payload::encode(&()).unwrap(), Some(Value::Null)),
        (
            Payload::encode(&(0.1f32, f64::NAN, u64::MAX)).unwrap(),
            Some(json!([0.1, "NaN", u64::MAX])),
        ),
        (Payload::encode(&BTreeMap::from([((1, 2), true)])).unwrap(), Some(json!({"[1,2]": true}))),
        (Payload::unavailable(), None),
    ]
    .into_iter()
    .enumerate()
    {
        granted(scope.claim(index.to_string(), ANY)).complete(result).unwrap();
        let shown = site.call(&format!("show {index} --json")).exits(0).json();
        assert_eq!(shown.get("result"), expected.as_ref());
    }
}

#[test]
fn list_selects_by_scope_state_time_and_key() {
    let site = Site::new();
    let day = |ago: u32| {
        jiff::Timestamp::try_from(SystemTime::now() - ago * 24 * HOUR)
            .unwrap()
            .strftime("%F")
            .to_string()
    };
    let (first_day, second_day) = (day(3), day(2));
    let midnight: jiff::Timestamp = format!("{first_day}T00:00Z").parse().unwrap();
    {
        let (ledger, clock) = service_at(&site, midnight.try_into().unwrap());
        complete(&ledger.scope("a"), "first");
        clock.advance(24 * HOUR);
        doubt(&ledger.scope("a").scope("b"), "second");
        complete(&ledger.scope("ab"), "third");
    }
    for (filter, expected) in [
        ("", "first second third"),
        ("--scope a", "first second"),
        ("--scope a --scope b", "second"),
        ("--state in-doubt", "second"),
        ("--state completed,refused", "first third"),
        ("--key second", "second"),
        ("--since DAY", "second third"),
        ("--until DAY", "first"),
        ("--since DAYT00:30+01:00", "second third"),
        ("--since DAYT00:30", ""),
        ("--since 24h", ""),
    ] {
        let filter = filter.replace("DAY", &second_day);
        let listed = keys(&site.call(&format!("list --json {filter}")).exits(0));
        assert_eq!(listed.join(" "), expected, "{filter}");
    }
    assert_eq!(site.call("list --limit 2").exits(0).out.lines().count(), 3);
    for bad in ["01/02/2020", "2020-01-02[Asia/Tokyo]", "1mo", "2020-01-02 --until 2020-01-01"] {
        site.call(&format!("list --since {bad}")).exits(64);
    }
}

#[test]
fn every_format_gives_every_key_and_is_quiet_on_a_closed_pipe() {
    let site = Site::new();
    fill(&site.scope(), 0..2000);
    for (words, headings) in
        [("list", 1), ("list --json", 0), ("export", 0), ("export --format csv", 1)]
    {
        assert_eq!(site.call(words).exits(0).out.lines().count(), 2000 + headings);
        let mut child = site.command(words, &[]).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(Finished::of(child).exits(0).err, "");
    }
    let exported = site.call("export --key 1999").exits(0).json();
    assert_eq!(
        (&exported["result"], &exported["history"][1]["to"]),
        (&json!(1999), &json!("completed"))
    );
}

#[test]
fn no_csv_cell_can_become_a_formula() {
    let site = Site::new();
    let scope = site.ledger().scope("=scope");
    let cases = [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        (" =1", "' =1"),
        ("\t=1", "\\t=1"),
        ("a;=1", "a;'=1"),
        ("'quoted", "''quoted"),
        ("a,\"b\"\n=c", "a,\"b\"\\n=c"),
    ];
    for (key, _) in cases {
        granted(scope.claim(key, ANY)).complete(&-5).unwrap();
    }
    let exported = site.call("export --format csv").exits(0).bytes;
    let rows = csv::Reader::from_reader(&*exported).into_records().map(Result::unwrap);
    let cells: Vec<_> = rows.map(|row| [0, 1, 8].map(|column| row[column].to_owned())).collect();
    assert_eq!(cells.len(), cases.len());
    for (_, cell) in cases {
        assert!(cells.contains(&["'=scope", cell, "'-5"].map(str::to_owned)), "{cell}");
    }
}

#[test]
fn users_text_cannot_drive_the_terminal() {
    const NASTY: &str = "a\u{1B}[2J\u{9B}\u{7F}\u{202E}\r\nb";
    let site = Site::new();
    let scope = Ledger::builder().actor(NASTY).open(site.path("ledger")).unwrap().scope(NASTY);
    granted(scope.note(NASTY).claim(NASTY, Fingerprint::NONE)).complete(NASTY).unwrap();
    let plain = ["stats", "stats --json", "list", "list --json", "export", "export --format csv"];
    let mut calls: Vec<_> = plain.iter().map(|words| site.call(words).exits(0)).collect();
    calls.push(site.call_with("show", &[NASTY]).exits(0));
    calls.push(site.call_with("expire --reason r --scope", &[NASTY, NASTY]).exits(77));
    calls.push(site.call_with("reconcile - --scope", &[NASTY]).exits(1));
    for Finished { out, err, .. } in calls {
        let text = out + &err;
        assert!(text.contains("[2J") && !text.contains("\nb"), "{text:?}");
        assert!(!text.contains(['\u{1B}', '\u{9B}', '\u{7F}', '\u{202E}', '\r']), "{text:?}");
    }
    assert_eq!(keys(&site.call("list --json")), [NASTY]);
}

#[test]
fn a_key_of_any_bytes_can_be_named_as_it_is_printed() {
    let site = Site::new();
    complete(&site.scope(), [(0..=255).collect(), b"\\x41\\n".to_vec()].concat());
    let listed = site.call("list --json").exits(0).json();
    let spelled = listed["key"].as_str().unwrap();
    assert_eq!(listed["key_escaped"], true);
    assert!(site.call("list").out.contains(spelled));
    site.call_with("show --escaped", &[spelled]).exits(0);
}

#[test]
fn every_view_of_a_key_has_its_downstream_key() {
    let site = Site::new();
    let attempt = granted(site.scope().claim("k", ANY));
    let sent = attempt.downstream_key().to_owned();
    attempt.complete("receipt").unwrap();
    for words in ["show k --json", "list --json", "export"] {
        assert_eq!(site.call(words).exits(0).json()["downstream_key"], sent, "{words}");
    }
    for words in ["show k", "list", "export --format csv"] {
        assert!(site.call(words).exits(0).out.contains(&sent), "{words}");
    }
}
