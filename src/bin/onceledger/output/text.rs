//! Making users' text safe to print.

use std::fmt::Write;

/// Control characters, and the invisible ones that break lines, reorder text or hide in it.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61C}' | '\u{200B}' | '\u{200E}' | '\u{200F}' | '\u{FEFF}')
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Whether it is all printable ASCII, as most text is. With no early exit, the check vectorises.
pub fn is_plain(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'))
}

fn push_escaped(text: &mut String, bytes: &[u8]) {
    // Writing to a `String` cannot fail.
    let _ = write!(text, "{}", bytes.escape_ascii());
}

pub fn printable(text: &str) -> String {
    if is_plain(text.as_bytes()) {
        return text.to_owned();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            push_escaped(&mut safe, c.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// A key, spelled so that `--escaped` reads it back and no two keys look alike for an escape.
pub fn key(key: &[u8]) -> String {
    let mut safe = String::with_capacity(key.len());
    for chunk in key.utf8_chunks() {
        safe.push_str(&printable(&chunk.valid().replace('\\', "\\\\")));
        push_escaped(&mut safe, chunk.invalid());
    }
    safe
}

pub fn scope(path: &[String]) -> String {
    printable(&path.join(" > "))
}

pub fn key_in_scope(path: &[String], name: &[u8]) -> String {
    format!("key \"{}\" in scope \"{}\"", key(name), scope(path))
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Puts an apostrophe wherever a spreadsheet could see a formula begin: at the start of the cell,
/// and after a semicolon, which is where it splits cells in many locales. One that was there
/// already gets another, so that the change can be undone.
pub fn without_formulas(cell: &str) -> String {
    let mut safe = String::with_capacity(cell.len() + 1);
    for piece in cell.split_inclusive(';') {
        let start = piece.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if piece.starts_with('\'')
            || start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        {
            safe.push('\'');
        }
        safe.push_str(piece);
    }
    safe
}
