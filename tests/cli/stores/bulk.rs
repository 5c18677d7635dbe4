//! `resolve`, `expire` and `keep`, on many keys.

use onceledger::{Reason, State};
use serde_json::json;

use super::site::{complete, doubt};
use super::{count, doubt_all, downstream_key, new_site};
use crate::support::{ANY, HOUR, WEEK, fill, replayed, state};

#[test]
fn a_filter_resolves_and_expires_every_key_and_records_each() {
    let site = new_site();
    let ledger = site.ledger();
    let charges = ledger.scope("charges");
    doubt_all(&charges.scope("tenant"), 0..1100);
    doubt(&ledger.scope("refunds"), "7");

    let resolve = "resolve --scope charges --state in-doubt --completed --result 5";
    let preview = site.call(&format!("{resolve} --dry-run --json")).exits(0).lines();
    assert_eq!(preview[1100], json!({"resolved": 1100, "skipped": 0, "dry_run": true}));
    site.call(&format!("{resolve} --reason paid")).exits(77).says("1100 keys");
    site.call(&format!("{resolve} --reason paid --until 1h --yes")).exits(0);
    assert_eq!(count(&charges, State::InDoubt), 1100);
    let resolved = site.call(&format!("{resolve} --reason paid --yes")).exits(0);
    assert_eq!(resolved.out, "Resolved 1100 keys.\n");
    assert_eq!(replayed::<u32>(charges.scope("tenant").claim("1099", ANY)), 5);

    let expire = "expire --scope charges --state completed --reason again";
    site.call(expire).exits(77).says("1100 keys");
    site.call(&format!("{expire} --yes --limit 1050")).exits(0);
    assert_eq!(count(&charges, State::Completed), 50);
    site.call(&format!("{expire} --yes")).exits(0);
    assert_eq!(count(&ledger.scope("onceledger.audit"), State::Completed), 1100);
    let shown = site.call("show 1099").exits(67).out;
    assert!(shown.contains("resolved: paid") && shown.contains("expired: again"), "{shown}");
    assert_eq!(state(&ledger.scope("refunds"), "7"), Some(State::InDoubt));
}

#[test]
fn keys_come_from_a_file_and_those_that_do_not_fit_are_named() {
    let site = new_site();
    let scope = site.scope();
    doubt_all(&scope, 0..5);
    complete(&scope, "done");
    let free = "resolve --input - --did-not-happen --reason absent --yes";
    let freed = site.feed(free, &[], "0\r\n\r\nunknown\r\ndone\r\n0\r\n1\r\n").exits(1);
    assert_eq!(freed.out, "Resolved 2 keys, and skipped 2.\n");
    freed.says("line 3: there is no key \"unknown\"").says("is completed, not in doubt");

    let [two, three] = ["2", "3"].map(|key| downstream_key(&scope, key).to_uppercase());
    site.write("report.csv", format!("Key;Status\n{two};Failed\n{three};pending\n"));
    let refuse = "resolve --input report.csv --downstream-field key --where status=failed";
    site.call(&format!("{refuse} --refused --reason declined --yes")).exits(0);
    let states = ["0", "2", "3"].map(|key| state(&scope, key));
    assert_eq!(states, [None, Some(State::Refused), Some(State::InDoubt)]);

    let expire = "expire --input - --key-field id --reason again --yes --json";
    let expired = site.feed(expire, &[], r#"[{"id": 2}, {"id": 3}]"#).exits(1);
    assert_eq!(expired.json(), json!({"expired": 1, "skipped": 1}));
    assert_eq!(state(&scope, "3"), Some(State::InDoubt));
}

#[test]
fn nothing_changes_unless_the_whole_file_can_be_read_and_was_named() {
    let site = new_site();
    fill(&site.scope(), 0..2);
    let expire = "expire --key-field id --reason again --yes";
    site.feed(&format!("{expire} --input -"), &[], "id\n0\n1.23457E+15\n").exits(64).says("line 3");
    site.call(&format!("{expire} --scope default --all")).exits(64);
    site.call(&format!("{expire} --scope default --state completed")).exits(64);
    let preview = site.call("expire --scope default --all --dry-run").exits(0).out;
    assert!(preview.ends_with("This would have expired 2 keys.\n"), "{preview}");
    assert_eq!(site.ledger().list().count(), 2);
}

#[test]
fn keep_saves_a_week_old_batch_from_running_again() {
    let site = new_site();
    let pay =
        |flags: &str| site.feed(&format!("each --key-field id {flags} -- true"), &[], "id\n1\n2\n");
    pay("--retention 7d").exits(0).says("2 done");
    fill(&site.ledger().scope("charges").scope("tenant"), 0..1100);
    doubt(&site.scope(), "lost");
    site.let_pass(6 * 24 * HOUR);

    assert_eq!(site.call("keep 1 --retention 1d").exits(0).out, "Kept 0 keys.\n");
    let preview = site.call("keep --all --dry-run").exits(0).out;
    assert_eq!(preview.matches("charges > tenant").count(), 1100);
    assert_eq!(site.call("keep --scope charges --all --retention 2w").out, "Kept 1100 keys.\n");
    assert_eq!(site.call("keep --scope default --all --reason upgrade").out, "Kept 3 keys.\n");
    assert_eq!(site.call("keep --scope default --all").out, "Kept 0 keys.\n");
    site.call("keep unknown").exits(67);
    site.call("resolve lost --completed --reason found").exits(0);

    site.let_pass(WEEK);
    assert_eq!(site.ledger().scope("charges").list().count(), 1100);
    site.let_pass(5 * WEEK);
    site.call("sweep").exits(0);
    pay("").exits(0).says("0 done, 2 skipped");
    assert_eq!(site.ledger().scope("charges").list().count(), 0);
    let history = site.scope().get("lost").unwrap().unwrap().history().to_vec();
    assert!(history.iter().any(|event| (event.reason, &*event.note) == (Reason::Kept, "upgrade")));
}
