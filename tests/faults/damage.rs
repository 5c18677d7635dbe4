use std::assert_matches;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use onceledger::{Claim, Error, Ledger, Request, Scope, State};

use crate::support::{ANY, Scratch, copy_directory, fill, granted};

/// Keys below this are completed; the first two thirds of them are flushed.
const SETTLED: u32 = 150;

fn open(path: &Path) -> onceledger::Result<Scope> {
    Ok(Ledger::builder()
        .segment_size(32 << 10)
        .cache_size(1 << 20)
        .janitor(false)
        .open(path)?
        .scope("s"))
}

/// Makes a ledger, and gives its files as a crash and as a clean close leave them.
fn make(scratch: &Scratch, name: &str) -> [PathBuf; 2] {
    let [crashed, closed] = ["crashed", "closed"].map(|end| scratch.join(&format!("{name}-{end}")));
    let scope = open(&closed).unwrap();
    fill(&scope, 0..100);
    drop(granted(scope.claim("flushed doubt", ANY)));
    scope.accept("waiting", Request::stored(&1).unwrap()).unwrap();
    scope.ledger().compact().unwrap();
    drop(granted(scope.claim("recent doubt", ANY)));
    (100..SETTLED).step_by(10).for_each(|key| fill(&scope, key..key + 10));
    copy_directory(&closed, &crashed);
    [crashed, closed]
}

/// Opens a damaged ledger. Every answer must be the right one or `Damaged`, and in that case
/// `verify` must agree. Gives whether there was any.
fn check(path: &Path, case: &str) -> bool {
    let is_damage = |error: Error| assert_matches!(error, Error::Damaged(_), "{case}: {error}");
    let scope = match open(path) {
        Ok(scope) => scope,
        Err(error) => {
            return {
                is_damage(error);
                true
            };
        }
    };
    let mut is_damaged = false;
    let keys = (0..SETTLED)
        .map(|key| key.to_string())
        .chain(["flushed doubt".into(), "recent doubt".into()]);
    let keys: Vec<String> = keys.collect();
    for (key, claim) in keys.iter().zip(scope.claim_many(keys.iter().map(|key| (key, ANY)))) {
        match claim {
            Ok(Claim::Completed(stored)) => {
                assert_eq!(stored.decode::<u32>().unwrap().to_string(), *key, "{case}");
            }
            Ok(Claim::InDoubt(_)) if key.ends_with("doubt") => {}
            Ok(other) => panic!("{case}: {key} gave {other:?}"),
            Err(error) => {
                is_damaged = {
                    is_damage(error);
                    true
                }
            }
        }
    }
    match scope.list().collect::<Result<Vec<_>, _>>() {
        Ok(entries) => assert_eq!(entries.len(), keys.len() + 1, "{case}"),
        Err(error) => {
            is_damaged = {
                is_damage(error);
                true
            }
        }
    }
    let report = scope.ledger().verify().unwrap();
    assert!(!(is_damaged && report.is_sound()), "{case}: verify missed it");
    // Writing to a damaged archive must not panic either.
    scope.ledger().compact().unwrap_or_else(is_damage);
    !report.is_sound()
}

/// Salvage keeps only right answers, and owns up whenever it lost one.
fn check_salvage(path: &Path, to: &Path, case: &str) -> usize {
    let salvage = Ledger::salvage(path, to).unwrap_or_else(|error| panic!("{case}: {error}"));
    let entries = Ledger::open_existing(to).unwrap().list().map(Result::unwrap);
    let entries: BTreeMap<_, _> =
        entries.map(|entry| (String::from_utf8(entry.key().to_vec()).unwrap(), entry)).collect();
    let mut kept = 0;
    for (key, entry) in &entries {
        match entry.state {
            State::Completed => {
                assert_eq!(
                    entry.result().unwrap().decode::<u32>().unwrap().to_string(),
                    *key,
                    "{case}"
                );
                kept += 1;
            }
            State::Accepted => assert!(salvage.losses.is_empty(), "{case}"),
            state => assert_eq!(state, State::InDoubt, "{case}"),
        }
    }
    let is_whole = kept == SETTLED as usize && entries.len() == kept + 3;
    assert!(is_whole || !salvage.losses.is_empty(), "{case}: a silent loss");
    kept
}

fn files(directory: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Damages a copy of `source` and checks it. Gives whether it was noticed, and how many settled
/// keys were salvaged.
fn trial(source: &Path, file: &str, how: &str, damage: impl Fn(&Path)) -> (bool, usize) {
    let scratch = Scratch::new();
    let case = format!("{} {file} {how}", source.file_name().unwrap().display());
    let [used, salvaged] = ["used", "salvaged"].map(|name| {
        copy_directory(source, &scratch.join(name));
        damage(&scratch.join(name).join(file));
        scratch.join(name)
    });
    (check(&used, &case), check_salvage(&salvaged, &scratch.join("new"), &case))
}

#[test]
fn each_file_deleted_emptied_truncated_or_swapped() {
    let scratch = Scratch::new();
    let other = make(&scratch, "other");
    for (source, other) in make(&scratch, "ours").iter().zip(&other) {
        for file in files(source) {
            let len = fs::metadata(source.join(&file)).unwrap().len();
            let truncate = |to| {
                move |path: &Path| {
                    fs::File::options().write(true).open(path).unwrap().set_len(to).unwrap();
                }
            };
            let deleted = trial(source, &file, "deleted", |path| fs::remove_file(path).unwrap());
            let swapped = trial(source, &file, "swapped", |path| {
                fs::copy(other.join(&file), path).unwrap();
            });
            assert_eq!([deleted.0, swapped.0], [file != "ballast"; 2], "{file}");
            for to in [0, 40, 512, len / 4, len / 2, len - 1] {
                let (_, salvaged) = trial(source, &file, &format!("cut to {to}"), truncate(to));
                assert!(salvaged >= 50, "{file} cut to {to} cost more than it held");
            }
        }
    }
}

/// `DAMAGE_FLIPS` sets how many bits are tried in each file.
#[test]
fn bits_flipped_in_each_file() {
    let flips = std::env::var("DAMAGE_FLIPS").map_or(12, |text| text.parse().unwrap());
    let (scratch, mut rng, mut noticed) = (Scratch::new(), fastrand::Rng::with_seed(1), 0);
    for source in make(&scratch, "ours") {
        for file in files(&source) {
            let bytes = fs::read(source.join(&file)).unwrap();
            let used: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] != 0).collect();
            for _ in 0..if used.is_empty() { 0 } else { flips } {
                let (at, bit) = (used[rng.usize(..used.len())], rng.u8(..8));
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                noticed += u32::from(
                    trial(&source, &file, &format!("byte {at} bit {bit}"), |path| {
                        fs::write(path, &flipped).unwrap();
                    })
                    .0,
                );
            }
        }
    }
    assert!(noticed > flips);
}

#[test]
fn an_old_archive_beside_a_newer_journal_is_refused() {
    let scratch = Scratch::new();
    let [old, current] = make(&scratch, "ours");
    let scope = open(&current).unwrap();
    (0..5).for_each(|_| scope.ledger().compact().unwrap());
    drop(scope);
    fs::copy(old.join("records.redb"), current.join("records.redb")).unwrap();
    assert_matches!(open(&current), Err(Error::Damaged(_)));
}

#[test]
fn verify_names_a_rotten_record_and_salvage_keeps_the_rest() {
    let scratch = Scratch::new();
    let [_, path] = make(&scratch, "ours");
    let mut bytes = fs::read(path.join("records.redb")).unwrap();
    let copies: Vec<_> = memchr::memmem::find_iter(&bytes, b"s\xFF42").collect();
    for at in copies {
        bytes[at + 2] = b'9';
    }
    fs::write(path.join("records.redb"), bytes).unwrap();

    let scope = open(&path).unwrap();
    assert_matches!(scope.claim("42", ANY), Err(Error::Damaged(_)));
    let report = scope.ledger().verify().unwrap();
    assert!(
        report.damage[0].file == "records.redb" && report.damage[0].detail.contains("blocks"),
        "{report:?}"
    );
    assert_matches!(Ledger::salvage(&path, scratch.join("new")), Err(Error::InUse(_)));
    drop(scope);
    assert_eq!(check_salvage(&path, &scratch.join("new"), "one record"), SETTLED as usize - 1);
}

#[test]
fn a_missing_block_is_damage_and_not_a_removed_key() {
    let scratch = Scratch::new();
    let [_, source] = make(&scratch, "ours");
    // The first block has the unsettled records, and the others the settled ones.
    for block in 0..3 {
        let (noticed, _) =
            trial(&source, "records.redb", &format!("without block {block}"), |path| {
                let database = redb::Database::open(path).unwrap();
                let transaction = database.begin_write().unwrap();
                let (blocks, mut number) =
                    (redb::TableDefinition::<u64, &[u8]>::new("blocks"), 0..);
                let is_kept = |_: u64, _: &[u8]| number.next() != Some(block);
                transaction.open_table(blocks).unwrap().retain(is_kept).unwrap();
                transaction.commit().unwrap();
            });
        assert!(noticed, "block {block}");
    }
}
