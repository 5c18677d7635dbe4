//! The commands that act on a ledger as a whole.

use std::fmt::Write;
use std::path::Path;

use indicatif::HumanBytes;
use onceledger::Damage;
use serde_json::{Value, json};

use crate::args::Global;
use crate::exit::{Exit, Result};
use crate::location::Location;
use crate::output::{self, text};
use crate::progress::during;

pub fn sweep(global: &Global) -> Result {
    let swept = during("Sweeping", || Ok(global.open()?.sweep()?))?;
    let sentence = format!("Swept {}.", text::count(swept, "key"));
    output::report(global.json, &json!({ "swept": swept }), sentence)
}

pub fn compact(global: &Global) -> Result {
    let ledger = global.open()?;
    let before = ledger.stats()?.disk_bytes;
    during("Compacting", || Ok(ledger.compact()?))?;
    let after = ledger.stats()?.disk_bytes;
    let sentence = format!("Compacted from {} to {}.", HumanBytes(before), HumanBytes(after));
    output::report(global.json, &json!({ "bytes_before": before, "bytes_after": after }), sentence)
}

pub fn verify(global: &Global) -> Result {
    let found = during("Verifying", || Ok(global.open()?.verify()?))?;
    let verdict = if found.is_sound() { "The ledger is sound" } else { "The ledger is damaged" };
    let sentence = format!("{verdict}: {} passed.", text::count(found.records, "record"));
    let summary = json!({ "sound": found.is_sound(), "records": found.records });
    report_damage(global, summary, sentence, &found.damage)
}

pub fn backup(global: &Global, to: &Path) -> Result {
    let to = Location::of(to)?.directory()?;
    let keys = during("Copying", || Ok(global.open()?.backup(to)?))?;
    output::report(global.json, &json!({ "keys": keys }), copied(keys, to))
}

pub fn salvage(global: &Global, to: &Path) -> Result {
    let (from, to) = (global.location()?.directory()?, Location::of(to)?.directory()?);
    let salvage = during("Salvaging", || Ok(global.builder().salvage(from, to)?))?;
    let verdict = if salvage.losses.is_empty() {
        "Nothing was lost."
    } else {
        "Lost keys look new in the copy, so reconcile it before using it."
    };
    let sentence = format!("{} {verdict}", copied(salvage.keys, to));
    report_damage(global, json!({ "keys": salvage.keys }), sentence, &salvage.losses)
}

fn copied(keys: u64, to: &Path) -> String {
    format!("Copied {} to {}.", text::count(keys, "key"), text::printable(&to.to_string_lossy()))
}

fn report_damage(
    global: &Global,
    mut summary: Value,
    mut sentence: String,
    damage: &[Damage],
) -> Result {
    summary["damage"] =
        damage.iter().map(|part| json!({ "file": part.file, "detail": part.detail })).collect();
    for part in damage {
        // Writing to a `String` cannot fail.
        let _ = write!(sentence, "\n  {}", text::printable(&part.to_string()));
    }
    output::report(global.json, &summary, sentence)?;
    Ok(if damage.is_empty() { Exit::OK } else { Exit::DAMAGED })
}
