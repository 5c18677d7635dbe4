//! The runbook's month end, against a gateway that pays whatever it is sent, however often.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::Value;

use super::new_site;
use super::site::{Finished, Site, complete, sh};
use crate::support::{HOUR, state};

const PAYOUTS: u64 = 5000;

/// Until the file `recovered` exists, 50 payouts meet an outage and 50 are lost on the way. Another
/// 50 time out after they are paid, 5 are declined, and after one the batch is killed.
const PAY: &str = r#"
    id=$ONCELEDGER_FIELD_PAYOUT_ID amount=$ONCELEDGER_FIELD_AMOUNT
    report() { echo "po_$id,$ONCELEDGER_DOWNSTREAM_KEY,$amount,$1" >> report.csv; }
    case $id in
        *13) [ -e recovered ] || exit 7 ;;
        *29) [ -e recovered ] || exit 28 ;;
        *999) report failed; exit 3 ;;
    esac
    report succeeded
    case $id in
        *57) exit 28 ;;
        02500) kill -9 $PPID; exit ;;
    esac
    echo "{\"id\": \"po_$id\", \"amount\": $amount}""#;

const RECONCILE: &str = "reconcile --scope payouts report.csv --json --compare amount \
                         --downstream-field idempotency_key --where status=succeeded";

fn amount(id: u64) -> String {
    format!("{}.{:02}", 10 + id % 900, id % 100)
}

fn pay(site: &Site, flags: &str) -> Finished {
    let words = "each --scope payouts --input payouts.csv --key-field payout_id --jobs 4 --json";
    site.call_with(&format!("{words} --refused-on 3 {flags}"), &sh(PAY))
}

fn numbers<const N: usize>(totals: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| totals[name].as_u64().unwrap())
}

fn totals(report: &Finished) -> Value {
    report.lines().pop().unwrap()["totals"].take()
}

#[test]
fn five_thousand_payouts_are_each_paid_once() {
    let site = new_site();
    let (mut sheet, mut resaved) = ("Payout ID,Name,Amount\n".to_owned(), String::new());
    for id in 1..=PAYOUTS {
        writeln!(sheet, "{id:05},\"Payee, no. {id}\",{}", amount(id)).unwrap();
        write!(resaved, "{};Payee, no. {id};{id:05}\r\n", amount(id)).unwrap();
    }
    site.write("payouts.csv", sheet);
    site.write("report.csv", "ID,Idempotency Key,Amount,Status\n");
    let forecast = pay(&site, "--dry-run").exits(0).says("would start a new ledger");
    assert_eq!(forecast.json()["would_run"], PAYOUTS);
    pay(&site, "").exits(70).says("the supervisor was killed");

    complete(&site.scope(), "kept for a week");
    site.let_pass(24 * HOUR);
    let [done, skipped, refused, doubts] =
        numbers(&pay(&site, "").exits(70).json(), ["done", "skipped", "refused", "in_doubt"]);
    // The kill also caught whatever the other three jobs were doing.
    assert!((151..=154).contains(&doubts) && done > 2000 && skipped > 2000, "{doubts} {done}");
    assert_eq!((refused, done + skipped + refused + doubts), (5, PAYOUTS));

    let found =
        totals(&site.call(&format!("{RECONCILE} --apply --yes --missing unpaid.csv")).exits(0));
    let [matched, proven, unpaid] = numbers(&found, ["matched", "completed", "in_doubt_not_there"]);
    assert!(proven >= 51 && unpaid >= 100, "{found}");
    assert_eq!((matched, proven + unpaid), (done + skipped, doubts));
    assert!(site.call("show 02500").exits(0).out.contains("resolved: report.csv, line "));

    let free = "resolve --scope payouts --input unpaid.csv --downstream-field downstream_key \
                --did-not-happen --reason absent --yes";
    assert_eq!(site.call(&format!("{free} --json")).exits(0).json()["resolved"], unpaid);
    site.write("recovered", "");
    assert_eq!(numbers(&pay(&site, "").exits(1).json(), ["done", "in_doubt"]), [unpaid, 0]);

    site.let_pass(31 * 24 * HOUR);
    assert_eq!(state(&site.scope(), "kept for a week"), None);
    site.write(
        "payouts.csv",
        format!("\u{FEFF}January;;\r\n;;\r\nAMOUNT;NAME;PAYOUT_ID\r\n{resaved}"),
    );
    assert_eq!(numbers(&pay(&site, "").exits(1).json(), ["done", "skipped"]), [0, PAYOUTS - 5]);
    assert_eq!(totals(&site.call(RECONCILE).exits(0))["matched"], PAYOUTS - 5);
    site.call("stats --fail-on-doubt 0s").exits(0);

    let report = std::fs::read_to_string(site.path("report.csv")).unwrap();
    let mut paid = BTreeSet::new();
    for line in report.lines().skip(1) {
        let [id, _, sent, _] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let id: u64 = id["po_".len()..].parse().unwrap();
        assert_eq!((paid.insert(id), sent), (true, &*amount(id)), "{id}");
    }
    assert!(paid.into_iter().eq(1..=PAYOUTS));
}
