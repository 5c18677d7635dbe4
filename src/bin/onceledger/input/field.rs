//! The names of fields. JSON spells them exactly, and people spell a table's as they please.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

/// A field that the user named: a table's column, a top-level field of JSON, or a JSON Pointer.
#[derive(Clone, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// What it matches in a table's header.
    pub(super) folded: String,
}

impl From<&str> for Field {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), folded: fold(name.strip_prefix('/').unwrap_or(name)) }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.name)
    }
}

fn is_gap(c: char) -> bool {
    c.is_whitespace() || matches!(c, '_' | '-')
}

/// A column's name as a command sees it: `Payout ID` is `payout_id`.
pub fn snake_case(name: &str) -> String {
    // Going through upper case makes one name of `Straße` and `STRASSE`.
    let name = name.nfkc().collect::<String>().to_uppercase().to_lowercase();
    name.split(is_gap).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// What all spellings of a column's name have in common, `PayoutID` among them. Fingerprints are
/// made from it, so it must never change.
pub fn fold(name: &str) -> String {
    snake_case(name).replace('_', "")
}

/// Whether `fold(name) == folded`. Every row asks, so ASCII is compared in place.
pub fn folds_to(name: &str, folded: &str) -> bool {
    if !name.is_ascii() {
        return fold(name) == folded;
    }
    name.chars().filter(|&c| !is_gap(c)).map(|c| c.to_ascii_lowercase()).eq(folded.chars())
}
