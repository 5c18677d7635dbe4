//! What spreadsheets do to the text of a cell.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// What a formula leaves in its cell when it fails.
const FORMULA_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];

/// How a row of sums is labelled. Taken for a key, it would pay the whole sheet again.
const TOTALS: [&str; 14] = [
    "total",
    "totals",
    "subtotal",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "итого",
    "合計",
    "合计",
    "総計",
    "总计",
];

/// Spreadsheets show a number of this many digits, or more, with an exponent.
const ROUNDED_DIGITS: u32 = 12;

/// Files that were joined have a byte order mark wherever one of them began.
pub fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{FEFF}').trim()
}

/// One spelling of text that looks the same: accents are joined to their letters, which macOS
/// keeps apart, and the no-break spaces of web pages are plain.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfc().map(|c| if matches!(c, '\u{A0}' | '\u{202F}') { ' ' } else { c }).collect()
}

/// What a value counts as in a fingerprint. Saving a sheet again turns `4.50` into `4.5` or `4,5`.
/// Three digits after the mark could be thousands, so those stay as they are.
pub fn canonical(value: &str) -> Cow<'_, str> {
    let is_amount = |&(whole, cents): &(&str, &str)| {
        let digits = whole.strip_prefix('-').unwrap_or(whole);
        let is_padded = digits.len() > 1 && digits.starts_with('0');
        is_digits(digits) && !is_padded && is_digits(cents) && cents.len() <= 2
    };
    let Some((whole, cents)) = value.split_once(['.', ',']).filter(is_amount) else {
        return composed(value);
    };
    match cents.trim_end_matches('0') {
        "" => whole.into(),
        cents => format!("{whole}.{cents}").into(),
    }
}

/// A cell's value, without the space around it.
pub fn value(cell: &str) -> Cow<'_, str> {
    let text = trim(cell);
    // Exports write `="007"` to save its zeros, and a CSV parser passes over quotes after a space.
    let quoted = text.strip_prefix('=').or((!cell.starts_with('"')).then_some(text));
    match quoted.and_then(|text| text.strip_circumfix('"', '"')) {
        Some(inside) if !inside.replace("\"\"", "").contains('"') => {
            inside.trim().replace("\"\"", "\"").into()
        }
        _ => text.into(),
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The exponent of `1.23457E+15`. Ids in hex have no plus sign.
fn exponent(value: &str) -> Option<u32> {
    let (mantissa, exponent) = value.split_once('+')?;
    let mantissa = mantissa.strip_suffix(['E', 'e'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, "0"));
    exponent.parse().ok().filter(|_| is_digits(whole) && is_digits(fraction))
}

/// Why a value cannot be what its author meant, if it cannot.
pub fn damage(value: &str) -> Option<&'static str> {
    if exponent(value).is_some_and(|exponent| exponent >= ROUNDED_DIGITS - 1) {
        return Some(ROUNDED);
    }
    FORMULA_ERRORS.contains(&value).then_some("which is the error of a formula")
}

const ROUNDED: &str = "which a spreadsheet has rounded; export it again with that column as text";

/// As [`damage`], for a key, where any other spelling would run its row again.
pub fn damage_to_key(value: &str) -> Option<&'static str> {
    let is_whole = |(whole, zeros): (&str, &str)| is_digits(whole) && matches!(zeros, "0" | "00");
    let label = value.trim_end_matches(':');
    if exponent(value).is_some() {
        Some(ROUNDED)
    } else if value.split_once(['.', ',']).is_some_and(is_whole) {
        Some("which was saved as a number; export it again with that column as text")
    } else if label.len() <= 12 && TOTALS.contains(&&*label.to_lowercase()) {
        Some("so it is a row of sums; remove it")
    } else {
        damage(value)
    }
}
