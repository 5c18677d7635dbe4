//! `reconcile`, with a gateway's export.

use std::fmt::Write;

use onceledger::State;
use serde_json::{Value, json};

use super::site::{Finished, complete, doubt, sh};
use super::{count, doubt_all, downstream_key, new_site};
use crate::support::{ANY, granted, replayed, state};

fn differences(report: &Finished) -> Vec<String> {
    let tell = |line: &Value| {
        let detail = line["detail"].as_str().unwrap_or_default();
        Some(format!("{} {}: {detail}", line["difference"].as_str()?, line["key"].as_str()?))
    };
    report.lines().iter().filter_map(tell).collect()
}

#[test]
fn an_export_with_a_header_and_downstream_keys_matches() {
    let site = new_site();
    let scope = site.scope();
    let (mut csv, mut array) = ("id,Idempotency Key,order\n".to_owned(), Vec::new());
    for order in ["001", "002", "003", "004", "005"] {
        complete(&scope, order);
        let key = downstream_key(&scope, order);
        writeln!(csv, "ch_{order},{key},{order}").unwrap();
        array.push(json!({ "request": { "idempotency_key": key } }));
    }
    let array = serde_json::to_string_pretty(&array).unwrap();
    for (flags, file) in [
        ("--downstream-field idempotency_key", &csv),
        ("--key-field ORDER", &csv),
        ("--downstream-field /request/idempotency_key", &array),
    ] {
        let report = site.feed(&format!("reconcile - {flags}"), &[], file).exits(0);
        assert!(report.out.starts_with("5 matched"), "{flags}");
    }
    site.feed("reconcile -", &[], &csv).exits(1).says("--downstream-field");

    doubt(&scope, "006");
    let wrong_column = site.feed("reconcile - --downstream-field id --missing lost", &[], &csv);
    wrong_column.exits(1).says("free no missing doubt");
}

#[test]
fn a_wrong_amount_is_a_difference_and_another_spelling_is_not() {
    let site = new_site();
    let scope = site.scope();
    for key in ["a", "b", "c", "d", "e"] {
        let result = json!({"paid": {"amount": 4.5}, "account": "007"});
        granted(scope.claim(key, ANY)).complete(&result).unwrap();
    }
    complete(&scope, "f");
    let file = "id;amount;account;status\n\
                a;4.50;007;succeeded\nb;4,50;007;PAID\nc;45;007;paid\nd;4.5;7;paid\n\
                e;4.5;007;failed\nf;4.5;007;paid\n;9;009;paid\nTotal;72;;\n";
    let words = "reconcile - --json --key-field id --where status=succeeded --where status=paid \
                 --compare amount=/paid/amount --compare account";
    let expected = [
        "only_here e: ",
        "only_there : its \"id\" is empty",
        "differs c: amount is 4.5 here, and 45 there",
        "differs d: account is 007 here, and 7 there",
        "differs f: the result has no field \"/paid/amount\"; the result has no field \"account\"",
    ];
    assert_eq!(differences(&site.feed(words, &[], file).exits(1)), expected);
}

#[test]
fn apply_completes_what_the_file_proves_and_frees_nothing() {
    let site = new_site();
    let scope = site.scope();
    let sheet = "id,amount\npaid,5\nwrong,5\npending,5\nabsent,5\n";
    site.feed("each --key-field id", &sh("exit 28"), sheet).exits(70);
    site.write(
        "report.csv",
        "id,charge,amount,status\npaid,ch_1,5,ok\nwrong,ch_2,50,ok\npending,,5,pending\n",
    );

    let apply = "reconcile report.csv --key-field id --compare amount --json --apply";
    site.call(&format!("{apply} --yes")).exits(64).says("--where status=");
    site.call(&format!("{apply} --where status=ok")).exits(77);
    assert_eq!(count(&scope, State::InDoubt), 4);

    let applied = site
        .call(&format!("{apply} --where status=ok --result-field charge --missing lost -y"))
        .exits(1);
    let expected = [
        "differs wrong: amount is 5 here, and 50 there",
        "in_doubt_but_there paid: ",
        "in_doubt_left_out pending: status is pending",
    ];
    assert_eq!(differences(&applied), expected);
    assert_eq!(count(&scope, State::InDoubt), 3);
    let missing = std::fs::read_to_string(site.path("lost")).unwrap();
    let absent = format!(r#""default","absent","{}""#, downstream_key(&scope, "absent"));
    assert_eq!(missing.lines().skip(1).collect::<Vec<_>>(), [absent]);
    let paid = scope.get("paid").unwrap().unwrap();
    assert_eq!(replayed::<Value>(scope.claim("paid", paid.fingerprint)), json!({"charge": "ch_1"}));
    assert_eq!(
        paid.history().last().unwrap().note,
        r#"report.csv, line 2: {"amount":"5","charge":"ch_1","id":"paid","status":"ok"}"#
    );
}

#[test]
fn a_row_that_could_be_another_charge_proves_nothing() {
    let site = new_site();
    let scope = site.scope();
    complete(&scope.scope("first"), "shared");
    doubt(&scope.scope("second"), "shared");
    complete(&scope, "again");
    site.call("expire again --reason resend --yes").exits(0);
    doubt(&scope, "again");
    let applied = site.feed("reconcile - --apply --yes", &[], "shared\nagain\n").exits(1);
    applied.says("is in another scope too").says("was expired");
    assert_eq!(count(&scope, State::InDoubt), 2);

    let file = format!("key\n{}\n", downstream_key(&scope, "again"));
    site.feed("reconcile - --downstream-field key --apply --yes", &[], file).exits(1);
    assert_eq!(state(&scope, "again"), Some(State::Completed));
}

#[test]
fn a_file_too_large_to_hold_gives_the_same_answer() {
    let site = new_site();
    doubt_all(&site.scope(), 0..200);
    // With their notes, these rows take more than the shards keep in memory.
    let (mut file, note) = ("id,note\n".to_owned(), "é".repeat(30_000));
    for id in (50..400).chain([60]) {
        writeln!(file, "{id},{note}").unwrap();
    }
    let words = "reconcile - --key-field id --compare note --apply --yes --json";
    let totals = site.feed(words, &[], file).exits(1).lines().pop().unwrap();
    let names = ["completed", "in_doubt_not_there", "only_there", "there_twice"];
    assert_eq!(names.map(|name| &totals["totals"][name]), [150, 50, 200, 1]);
}
