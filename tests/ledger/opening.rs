use std::assert_matches;
use std::fs;

use onceledger::{Error, Ledger};

use crate::support::{ANY, Scratch, fill, granted, replayed};

#[test]
fn a_path_that_holds_something_else_is_left_alone() {
    let scratch = Scratch::new();
    let (file, directory) = (scratch.join("file"), scratch.join("directory"));
    fs::write(&file, "text").unwrap();
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("photo.jpg"), "text").unwrap();

    assert_matches!(Ledger::open(&file), Err(Error::NotALedger(_)));
    assert_matches!(Ledger::open(&directory), Err(Error::NotALedger(_)));
    assert_eq!(fs::read(file).unwrap(), b"text");
    assert_eq!(fs::read_dir(directory).unwrap().count(), 1);
}

#[test]
fn open_existing_never_creates() {
    let scratch = Scratch::new();
    assert_matches!(Ledger::open_existing(scratch.ledger()), Err(Error::NotFound(_)));
    assert!(!scratch.ledger().exists());
    fs::create_dir(scratch.ledger()).unwrap();
    assert_matches!(Ledger::open_existing(scratch.ledger()), Err(Error::NotFound(_)));
    assert_eq!(fs::read_dir(scratch.ledger()).unwrap().count(), 0);
}

#[test]
fn a_newer_format_or_required_feature_is_refused_but_an_ignorable_one_is_not() {
    for (word, opens) in [(1, false), (2, false), (3, true)] {
        let scratch = Scratch::new();
        drop(Ledger::open(scratch.ledger()).unwrap());
        let path = scratch.ledger().join("onceledger.id");
        let mut bytes = fs::read(&path).unwrap();
        bytes[8 * word] += 1;
        let checksum = twox_hash::XxHash3_64::oneshot(&bytes[..64]);
        bytes[64..72].copy_from_slice(&checksum.to_le_bytes());
        fs::write(&path, &bytes).unwrap();

        match Ledger::open(scratch.ledger()) {
            Err(Error::NewerFormat { .. }) if !opens => assert_eq!(fs::read(path).unwrap(), bytes),
            other => assert!(opens && other.is_ok(), "{other:?}"),
        }
    }
}

#[test]
fn racing_creators_share_one_ledger() {
    let scratch = Scratch::new();
    let path = scratch.join("several/levels/down");
    std::thread::scope(|threads| {
        for key in 0..6 {
            let path = &path;
            threads.spawn(move || fill(&Ledger::open(path).unwrap().scope("s"), key..key + 1));
        }
    });
    assert_eq!(Ledger::open_existing(path).unwrap().list().count(), 6);
}

#[test]
#[cfg(unix)]
fn files_are_private_unless_configured() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    for (builder, files, directory) in
        [(Ledger::builder(), 0o600, 0o700), (Ledger::builder().file_mode(0o660), 0o660, 0o770)]
    {
        let path = scratch.join(&files.to_string());
        builder.open(&path).unwrap().compact().unwrap();
        assert_eq!(mode(&path), directory);
        assert!(fs::read_dir(path).unwrap().all(|entry| mode(&entry.unwrap().path()) == files));
    }
}

#[test]
fn an_attempt_keeps_its_ledger_open() {
    let scratch = Scratch::new();
    let open = || Ledger::open(scratch.ledger()).unwrap().scope("s");
    let attempt = granted(open().claim("k", ANY));
    attempt.complete(&1).unwrap();
    assert_eq!(replayed::<u8>(open().claim("k", ANY)), 1);
}

#[test]
fn a_handle_left_behind_by_recycled_segments_catches_up() {
    let scratch = Scratch::new();
    let open = || {
        Ledger::builder()
            .segment_size(4096)
            .janitor(false)
            .open(scratch.ledger())
            .unwrap()
            .scope("s")
    };
    let (idle, busy) = (open(), open());
    fill(&idle, 0..1);
    for start in (1..1000).step_by(50) {
        fill(&busy, start..start + 50);
    }
    assert!(busy.expire("0").unwrap());
    assert!(idle.get("0").unwrap().is_none());
    assert!((1..1001).all(|key| replayed::<u32>(idle.claim(key.to_string(), ANY)) == key));
}
