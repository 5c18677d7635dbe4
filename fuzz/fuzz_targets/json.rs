//! JSON fingerprints, against `serde_json`'s idea of what a text means.

#![no_main]

use onceledger::Fingerprint;
use serde_json::Value;

/// Whether parsing kept everything: it rounds floats, and drops repeated keys.
fn is_exact(value: &Value, text: &[u8]) -> bool {
    let printed = value.to_string();
    let colons = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b':').count();
    let escapes_colon = text.windows(5).any(|escape| escape.eq_ignore_ascii_case(b"u003a"));
    !has_float(value) && !escapes_colon && colons(printed.as_bytes()) == colons(text)
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(fields) => fields.values().any(has_float),
        _ => false,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut known: Vec<(Value, Fingerprint)> = Vec::new();
    for text in bytes.splitn(2, |&byte| byte == 0) {
        let fingerprint = Fingerprint::of_json(text);
        let _ = Fingerprint::of_json_without(text, &["a", "/*/b"]);
        let Ok(value) = serde_json::from_slice::<Value>(text) else { continue };
        let fingerprint = fingerprint.expect("serde_json accepts it");
        if is_exact(&value, text) {
            let respelled = serde_json::to_vec_pretty(&value).unwrap();
            assert_eq!(Fingerprint::of_json(&respelled).unwrap(), fingerprint);
            known.push((value, fingerprint));
        }
    }
    if let [(left, left_print), (right, right_print)] = &known[..] {
        assert_eq!(left == right, left_print == right_print);
    }
});
