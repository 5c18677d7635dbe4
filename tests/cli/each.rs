use serde_json::json;

use crate::site::{Finished, GATE, Site, rows, sh, ways_to_save};

const EACH: &str = "each --key-field id";
const RECORD: [&str; 4] = ["--", "sh", "-c", "cat >> effects"];

#[test]
fn a_failed_batch_can_be_run_again() {
    const EACH: &str = "each --key-field id --refused-on 9";
    let site = Site::new();
    let script = sh("echo $ONCELEDGER_KEY >> effects
        case $ONCELEDGER_KEY in 2) exit 9;; 3) kill -9 $$;; 4) [ -e gate ] || exit 75;; esac");
    site.feed(EACH, &script, rows(1..=5))
        .exits(70)
        .says("line 2: key \"2\" is refused: exit status 9")
        .says("2 done, 0 skipped, 1 refused, 1 in doubt, 1 released");
    site.open_gate();
    site.feed(EACH, &script, rows(1..=5))
        .exits(70)
        .says("1 done, 2 skipped, 1 refused, 1 in doubt");
    assert_eq!(site.effects(), ["1", "2", "3", "4", "5", "4"]);

    site.call("resolve 3 --completed --reason paid").exits(0);
    site.feed(EACH, &script, rows(1..=5)).exits(1).says("0 done, 4 skipped, 1 refused, 0 in doubt");
}

#[test]
fn a_batch_with_only_released_rows_asks_to_be_run_again() {
    let site = Site::new();
    site.feed(&format!("{EACH} --retry-failures -- false"), &[], rows(1..=2)).exits(75);
    site.feed(&format!("{EACH} -- true"), &[], rows(1..=2)).exits(0).says("2 done");
}

#[test]
fn a_bad_row_is_reported_by_line_and_the_others_go_on() {
    let long_key = format!("{{\"id\":\"{}\"}}", "k".repeat(1025));
    let deep = format!("{{\"id\":7,\"x\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let huge = format!("{{\"id\":8,\"x\":\"{}\"}}", "x".repeat(16 << 20));
    let bad: [(&[u8], &str); 14] = [
        (b"{\"id\":", "it is not JSON"),
        (b"{\"id\":5} {\"id\":6}", "it is not JSON"),
        (b"[{\"id\":5}]", "it is not a JSON object"),
        (b"{\"name\":5}", "it has no field \"id\""),
        (b"{\"id\":5,\"id\":6}", "it has the field \"id\" more than once"),
        (b"{\"id\":null}", "its \"id\" is neither"),
        (b"{\"id\":1.0}", "its \"id\" is neither"),
        (b"{\"id\":\"\"}", "its \"id\" is empty"),
        (b"{\"id\":\"a\\u0000\"}", "its key holds a NUL"),
        (b"{\"id\":\"caf\xE9\"}", "it is not UTF-8"),
        (b"{\"id\":5}\r{\"id\":6}", "it holds a bare carriage return"),
        (long_key.as_bytes(), "its key is longer than the limit"),
        (deep.as_bytes(), "the value nests deeper"),
        (huge.as_bytes(), "it is longer than the limit"),
    ];
    let middle = bad.map(|(row, _)| row).join(&b'\n');
    let site = Site::new();
    let mut ran = site.feed(EACH, &RECORD, [b"{\"id\":1}\n\n", &*middle, b"\n{\"id\":2}"].concat());
    for (index, (_, why)) in bad.iter().enumerate() {
        ran = ran.says(&format!("line {}: bad row: {why}", index + 3));
    }
    ran.exits(1).says("2 done, 0 skipped, 0 refused, 0 in doubt, 14 bad");
    assert_eq!(site.effects(), ["{\"id\":1}", "{\"id\":2}"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let text = "{\"id\":\"заказ-1\"}\n{\"id\":\"注文\",\"to\":\"مريم\"}\n{\"id\":3}\n";
    for (way, bytes) in ways_to_save(text) {
        let site = Site::new();
        site.feed(EACH, &RECORD, bytes).exits(0);
        assert_eq!(site.effects().join("\n") + "\n", text, "{way}");
        site.feed(EACH, &RECORD, text).exits(0).says("0 done, 3 skipped");
    }
}

#[test]
fn rows_are_data_and_long_numbers_are_exact() {
    let site = Site::new();
    let text = "{\"id\":\"$(touch oops); `touch oops`\"}\n\
                {\"id\":123456789012345678901234567890}\n\
                {\"id\":123456789012345678901234567891}\n";
    assert_eq!(site.feed(&format!("{EACH} -- cat"), &[], text).exits(0).out, text);
    assert!(!site.path("oops").exists());
    site.call("show 123456789012345678901234567891").exits(0);
}

#[test]
fn a_changed_row_is_a_mismatch_and_a_respelled_one_is_not() {
    let site = Site::new();
    let each = format!("{EACH} --ignore-field at --json");
    let input = "{\"id\":1,\"cents\":10,\"at\":1}\n\
                 { \"at\": 2, \"cents\": 10, \"id\": 1 }\n\
                 {\"id\":1,\"cents\":99}\n";
    let ran = site.feed(&each, &["--", "cat"], input).exits(1).says("\"cents\":10");
    let expected = json!({
        "done": 1, "skipped": 1, "refused": 0, "in_doubt": 0,
        "released": 0, "in_progress": 0, "mismatched": 1, "bad": 0,
    });
    assert_eq!(ran.json(), expected);
    assert_eq!(site.feed(&each, &["--", "true"], input).exits(1).json()["mismatched"], 3);
}

#[test]
fn jobs_run_side_by_side() {
    let site = Site::new();
    std::fs::write(site.path("rows"), rows(1..=4)).unwrap();
    let mut command = site.command(&format!("{EACH} --jobs 4"), &sh(GATE));
    let batch = command.stdin(std::fs::File::open(site.path("rows")).unwrap()).spawn().unwrap();
    site.await_effects(4);
    site.feed(EACH, &sh(GATE), rows(1..=4)).exits(75).says("4 in progress");
    site.open_gate();
    Finished::of(batch).exits(0).says("4 done");
}

#[test]
fn parallel_jobs_run_a_repeated_row_once_and_keep_lines_whole() {
    let site = Site::new();
    let script = sh("printf $ONCELEDGER_KEY; sleep 0.01; printf =$ONCELEDGER_KEY");
    let ran = site.feed(&format!("{EACH} -j 8"), &script, rows((0..90).map(|n| n / 3))).exits(0);
    let mut lines: Vec<_> = ran.out.lines().map(str::to_owned).collect();
    let mut expected: Vec<_> = (0..30).map(|id| format!("{id}={id}")).collect();
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);
    ran.says("30 done, 60 skipped");
}

#[test]
fn a_large_row_reaches_a_command_that_echoes_it_or_never_reads_it() {
    let row = format!("{{\"id\":1,\"x\":\"{}\"}}\n", "x".repeat(2_000_000));
    assert!(
        Site::new().feed(&format!("{EACH} -- cat"), &[], &row).exits(0).out == row,
        "the row changed"
    );
    Site::new().feed(&format!("{EACH} -- true"), &[], &row).exits(0).says("1 done");
}

#[test]
fn a_missing_command_stops_the_batch_and_uses_no_key() {
    let site = Site::new();
    let ran = site.feed(&format!("{EACH} -- ./missing"), &[], rows(1..=50)).exits(127);
    assert_eq!(ran.err.matches("cannot start").count(), 1);
    assert_eq!(site.ledger().list().count(), 0);
}

/// A row that an earlier release paid must never look like another row.
#[test]
fn a_rows_fingerprint_is_the_one_that_the_first_release_stored() {
    let site = Site::new();
    site.feed(&format!("{EACH} -- true"), &[], "{\"id\":1,\"cents\":450}").exits(0);
    assert_eq!(
        site.call("show 1 --json").json()["fingerprint"],
        "f2f57009c9f5a4e2645cf28c98df9dda304716c87e8d90fb37894444c068961b"
    );
}
