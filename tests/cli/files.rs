//! The files that `each` reads, as spreadsheets save them. Every command has the same reader.

use serde_json::json;

use crate::site::{Site, complete, sh, ways_to_save};

const EACH: &str = "each --key-field payout_id";
const RECORD: [&str; 4] = ["--", "sh", "-c", "cat >> effects"];
const SHEET: &str = "payout_id,name,amount\n007,\"Müller, Zoë\",4.50\nné-2,O'Neil,9\n";

#[test]
fn a_command_gets_a_row_as_json_and_in_its_environment() {
    let site = Site::new();
    site.write(
        "sheet",
        "Payout ID,Name,Amount (EUR),Note\n007,\"$(touch oops) \"\"x\"\"\",4.50,\n",
    );
    let script = "cat; env | grep -e ^ONCELEDGER_FIELD -e ^ONCELEDGER_KEY | sort";
    let mut command = site.command(&format!("{EACH} --input sheet"), &sh(script));
    let printed = command.env("ONCELEDGER_FIELD_OUTER", "1").output().unwrap().stdout;
    let expected = r#"{"amount_(eur)":"4.50","name":"$(touch oops) \"x\"","note":"","payout_id":"007"}
ONCELEDGER_FIELD_AMOUNT_EUR=4.50
ONCELEDGER_FIELD_NAME=$(touch oops) "x"
ONCELEDGER_FIELD_NOTE=
ONCELEDGER_FIELD_PAYOUT_ID=007
ONCELEDGER_KEY=007
"#;
    assert_eq!(str::from_utf8(&printed).unwrap(), expected);
    assert!(!site.path("oops").exists());
}

#[test]
fn a_sheet_has_the_same_keys_and_fingerprints_however_it_was_saved() {
    let site = Site::new();
    site.feed(EACH, &RECORD, SHEET).exits(0).says("2 done");
    let with = |from, to: &str| SHEET.replacen(from, to, 1);
    let layouts = [
        ("semicolons", "payout_id;name;amount\n007;Müller, Zoë;4.50\nné-2;O'Neil;9\n".to_owned()),
        (
            "tabs, reordered",
            "amount\tname\tpayout_id\n4.50\tMüller, Zoë\t007\n9\tO'Neil\tné-2".into(),
        ),
        ("amounts shortened", with("4.50", "4.5").replace(",9", ",9.00")),
        ("decimal commas", with("4.50", "\"4,50\"")),
        ("no-break space", with(", Z", ",\u{A0}Z")),
        ("old Mac", SHEET.replace('\n', "\r")),
        ("title", format!("sep=,\n[Draft] Payouts,,\npayout_id\n,,\n{SHEET},,\n,,\n")),
        ("header in words", with("payout_id,name", " Payout ID ,NAME")),
        ("header in camel case", with("payout_id", "payoutId")),
        ("empty columns", SHEET.replace('\n', ",,\n").replacen(",,", ",note,", 1)),
        ("spaces", with("O'Neil,9", " \"O'Neil\", 9 ")),
        ("protected zeros", with("007", "=\"007\"")),
        ("separate accents", SHEET.replace('é', "e\u{301}").replace('ü', "u\u{308}")),
        ("repeated header", with("né-2", "\u{FEFF}payout_id,name,amount\nné-2")),
    ];
    for (way, bytes) in
        ways_to_save(SHEET).into_iter().chain(layouts.map(|(way, text)| (way, text.into())))
    {
        let ran = site.feed(EACH, &RECORD, bytes);
        assert_eq!(ran.err, "0 done, 2 skipped, 0 refused, 0 in doubt\n", "{way}");
    }
    for amount in ["45.0", "4.05", "4.500", "04.50", "-4.50"] {
        site.feed(EACH, &RECORD, with("4.50", amount)).exits(1).says("1 mismatched");
    }
}

/// A row that this release paid must never look like another row.
#[test]
fn a_sheets_fingerprint_never_changes() {
    let site = Site::new();
    site.feed(&format!("{EACH} -- true"), &[], "Payout ID,Cents,Note\n1,450,\n").exits(0);
    let same = r#"{"payoutid":"1","cents":"450"}"#;
    site.feed("each --key-field payoutid -- true", &[], same).exits(0).says("1 skipped");
}

#[test]
fn other_encodings_are_named_and_never_guessed() {
    let cases: [(&str, &[u8], &str); 3] = [
        ("windows-1252", b"payout_id\n\x80 caf\xE9\n", "€ café"),
        ("shift_jis", b"payout_id\n\x92\x8D\x95\xB6\n", "注文"),
        ("windows-1252", "\u{FEFF}payout_id\nmarké\n".as_bytes(), "marké"),
    ];
    let site = Site::new();
    site.feed(EACH, &RECORD, cases[0].1).exits(1).says("line 2: bad row: it is not UTF-8");
    for (encoding, bytes, key) in cases {
        site.feed(&format!("{EACH} --encoding {encoding}"), &RECORD, bytes).exits(0);
        site.call_with("show", &[key]).exits(0);
    }
    let broken = site.feed(&format!("{EACH} --encoding shift_jis"), &RECORD, b"payout_id\n\x92\n");
    broken.exits(1).says("could not be decoded");
}

#[test]
fn an_ambiguous_row_is_named_by_its_line_and_does_not_run() {
    let bad = [
        ("1.23457E+15,a,1", "its \"payout_id\" is 1.23457E+15, which a spreadsheet has rounded"),
        ("3,\"1,23457E+15\",1", "its \"name\" is 1,23457E+15, which a spreadsheet has rounded"),
        ("4.0,a,1", "its \"payout_id\" is 4.0, which was saved as a number"),
        ("5,a,#N/A", "its \"amount\" is #N/A"),
        ("6,a,1,234.50", "it has more than the header's 3 columns"),
        ("7,a", "it has only 2 of the header's 3 columns"),
        (",a,1", "its \"payout_id\" is empty"),
        ("8,a\0,1", "it holds a NUL"),
        ("Total,,99", "its \"payout_id\" is Total, so it is a row of sums"),
        ("Exported on Monday,,", "it has text in one column only"),
        ("9,\"a,1\r\n10,\"b\",1", "a quote is not closed"),
    ];
    let rows = bad.map(|(row, _)| row).join("\r\n");
    let sheet =
        format!("payout_id,name,amount\r\n1,\"two\r\nlines\",1\r\n\r\n{rows}\r\n12e4,b,1e+3");
    let site = Site::new();
    let mut ran = site.feed(EACH, &RECORD, sheet).exits(1).says("2 done");
    for (index, (_, why)) in bad.iter().enumerate() {
        ran = ran.says(&format!("line {}: bad row: {why}", index + 5));
    }
    assert_eq!(site.effects()[0], r#"{"amount":"1","name":"two\nlines","payout_id":"1"}"#);
}

#[test]
fn an_ambiguous_file_is_refused_with_its_cause() {
    let utf16: Vec<_> = SHEET.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [(&[u8], &str); 10] = [
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"\xD0\xCF\x11\xE0\xA1\xB1", "workbook"),
        (&utf16, "utf-16le"),
        (b"payout_id,caf\xE9\n1,2\n", "line 1: it is not UTF-8"),
        (b"payout_id,Amount,amount \n1,2,3\n", "line 1: two columns are named \"amount\""),
        (b"Payouts\nref;amount\n1;2\n", "the column \"payout_id\"; line 2 has: ref, amount"),
        (b"payout_id,77\nday,1\npayout_id,a,b\n1,2,3\n", "line 1 and line 3 could each be"),
        (b"payout_id,a\na,payout_id\n1,2\n", "line 2: it is a second header"),
        (b"payout_id,a\n\n1,\"open\n2,b\n", "line 3: a quote is not closed"),
        (b"[{\"payout_id\": 1", "not one JSON array"),
    ];
    let site = Site::new();
    for (file, why) in files {
        site.feed(EACH, &RECORD, file).exits(64).says(why);
    }
    assert_eq!(site.effects(), [""; 0]);
}

#[test]
fn an_array_is_the_same_rows_as_its_lines() {
    let site = Site::new();
    let array = "\u{FEFF}\n[\n  {\n    \"payout_id\": 1, \"to\": \"a  b\"\n  },\n  7\n]\n";
    site.feed(EACH, &RECORD, array).exits(1).says("item 2: bad row: it is not a JSON object");
    assert_eq!(site.effects(), [r#"{"payout_id": 1, "to": "a  b"}"#]);
    site.feed(EACH, &RECORD, "// note\n{\"to\":\"a  b\",\"payout_id\":1}")
        .exits(1)
        .says("1 skipped");
}

#[test]
fn a_key_of_several_fields_is_like_no_other() {
    let site = Site::new();
    let rows = [("a:b", "c"), ("a", "b:c"), ("a%3Ab", "c")];
    let rows = rows.map(|(month, id)| json!({ "month": month, "to": [{ "id": id }] }).to_string());
    let each = "each --key-field month --key-field /to/0/id";
    let ran = site.feed(each, &sh("echo $ONCELEDGER_KEY"), rows.join("\n")).exits(0);
    assert_eq!(ran.out, "a%3Ab:c\na:b%3Ac\na%253Ab:c\n");
}

#[test]
fn a_dry_run_counts_what_a_run_then_does() {
    let site = Site::new();
    let script = sh("echo $ONCELEDGER_KEY >> effects; [ $ONCELEDGER_KEY != 2 ] || [ -e gate ]");
    let each = |flags: &str, sheet| site.feed(&format!("{EACH} --json {flags}"), &script, sheet);
    each("--dry-run", "payout_id\n1\n").exits(0).says("would start a new ledger");
    assert!(!site.path("ledger").exists());
    each("", "payout_id,n\n1,a\n2,a\n").exits(70);
    complete(&site.scope(), "3");
    site.open_gate();

    let sheet = "payout_id,n\n1,a\n2,a\n3,a\n4,a\n4,a\n4,b\n,a\n";
    for (flags, would_run) in [("", 1), ("--retry-failures", 1), ("", 0)] {
        let effects = site.effects();
        let forecast = each(&format!("--dry-run {flags}"), sheet);
        assert_eq!(site.effects(), effects);
        let (ran, mut counts) = (each(flags, sheet), forecast.json());
        counts["done"] = counts.as_object_mut().unwrap().remove("would_run").unwrap();
        assert_eq!((&counts, forecast.code), (&ran.json(), ran.code));
        assert_eq!([&counts["done"], &counts["mismatched"], &counts["bad"]], [would_run, 2, 1]);
    }
}
