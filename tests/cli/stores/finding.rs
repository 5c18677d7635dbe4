//! `show`, without being told where the key is.

use serde_json::json;

use super::site::{complete, doubt};
use super::{downstream_key, new_site};

#[test]
fn a_key_is_found_in_every_scope_however_nested() {
    let site = new_site();
    let charges = site.ledger().scope("charges");
    complete(&charges, "k");
    doubt(&charges.scope("eu").scope("tenant"), "k");
    complete(&site.scope().scope("tenant"), "k");
    let scopes = |words: &str| -> Vec<_> {
        site.call(words).exits(0).lines().iter().map(|line| line["scope"].clone()).collect()
    };
    let nested = json!(["charges", "eu", "tenant"]);
    assert_eq!(
        scopes("show k --json"),
        [json!(["charges"]), nested.clone(), json!(["default", "tenant"])]
    );
    assert_eq!(scopes("show k --json --scope charges --scope eu"), [nested]);
    site.call("show k --scope charges --scope us").exits(67);
}

#[test]
fn a_charge_leads_back_to_its_order_even_after_that_was_expired() {
    let site = new_site();
    let tenant = site.ledger().scope("charges").scope("tenant");
    complete(&tenant, "paid");
    doubt(&tenant, "lost");
    let [paid, lost] = ["paid", "lost"].map(|key| downstream_key(&tenant, key));
    for (key, spelling) in [("paid", paid.clone()), ("lost", lost.replace('-', "").to_uppercase())]
    {
        let shown = site.call(&format!("show --downstream {spelling} --json")).exits(0).json();
        assert_eq!((&shown["key"], &shown["scope"]), (&json!(key), &json!(["charges", "tenant"])));
    }
    site.call(&format!("show --downstream {paid} --scope refunds")).exits(67);

    site.call("expire --scope charges --key paid --reason resend --yes").exits(0);
    complete(&tenant, "paid");
    assert_ne!(downstream_key(&tenant, "paid"), paid);
    for scope in ["", "--scope charges"] {
        let shown = site.call(&format!("show --downstream {paid} {scope}")).exits(0).out;
        assert!(shown.contains("expired: resend"), "{shown}");
    }
    site.call("show --downstream 00000000-0000-4000-8000-000000000000").exits(67);
}
