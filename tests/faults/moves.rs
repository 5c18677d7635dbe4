//! A ledger's path comes to lead elsewhere while a handle has it open.

use std::assert_matches;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use onceledger::{Error, Ledger, Scope};

use crate::support::{ANY, Scratch, copy_directory, fill, granted, replayed};

fn open(path: &Path) -> Scope {
    Ledger::builder().segment_size(4096).open(path).unwrap().scope("s")
}

fn files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_handle_grants_nothing_once_its_path_leads_elsewhere() {
    let mishaps: [fn(&Scratch); 4] = [
        |scratch| fs::rename(scratch.join("real"), scratch.join("away")).unwrap(),
        |scratch| fs::remove_dir_all(scratch.join("real")).unwrap(),
        |scratch| files(&scratch.ledger()).keys().for_each(|file| fs::remove_file(file).unwrap()),
        |scratch| fs::remove_file(scratch.ledger()).unwrap(),
    ];
    for mishap in mishaps {
        let scratch = Scratch::new();
        fs::create_dir(scratch.join("real")).unwrap();
        std::os::unix::fs::symlink(scratch.join("real"), scratch.ledger()).unwrap();
        let first = open(&scratch.ledger());
        fill(&first, 0..1);
        mishap(&scratch);
        assert_matches!(first.claim("k", ANY), Err(Error::Moved(_)));

        fs::create_dir_all(scratch.join("real")).unwrap();
        let _attempt = granted(open(&scratch.ledger()).claim("k", ANY));
        assert_matches!(first.claim("k", ANY), Err(Error::Moved(_)));
    }
}

#[test]
fn a_copy_that_is_put_in_place_is_untouched_by_the_old_handle() {
    for by_file in [false, true] {
        let scratch = Scratch::new();
        let (path, copy) = (scratch.ledger(), scratch.join("copy"));
        fill(&open(&path), 0..100);
        copy_directory(&path, &copy);
        let old = open(&path);
        let held = old.claim_many((0..50).map(|key| (format!("held {key}"), ANY)));

        if by_file {
            for file in files(&copy).keys() {
                fs::rename(file, path.join(file.file_name().unwrap())).unwrap();
            }
        } else {
            fs::rename(&path, scratch.join("away"))
                .and_then(|()| fs::rename(&copy, &path))
                .unwrap();
        }
        let before = files(&path);
        for claim in held {
            assert_eq!(granted(claim).complete(&"x".repeat(1_000)).is_ok(), !by_file);
        }
        assert_eq!(old.ledger().compact().is_ok(), !by_file);
        assert!(!old.ledger().verify().is_ok_and(|report| report.is_sound()));
        drop(old);
        assert!(files(&path) == before, "the copy changed");
        if !by_file {
            assert_eq!(
                replayed::<String>(open(&scratch.join("away")).claim("held 49", ANY)).len(),
                1_000
            );
        }
    }
}

#[test]
fn a_directory_that_goes_while_it_is_being_opened_is_not_found() {
    let scratch = Scratch::new();
    let (path, away) = (scratch.ledger(), scratch.join("away"));
    fs::create_dir(&path).unwrap();
    std::thread::scope(|threads| {
        let mover = threads.spawn(|| {
            for _ in 0..5_000 {
                fs::rename(&path, &away).and_then(|()| fs::rename(&away, &path)).unwrap();
            }
        });
        while !mover.is_finished() {
            assert_matches!(Ledger::builder().open_existing(&path), Err(Error::NotFound(_)));
        }
    });
}
