use std::assert_matches;
use std::io::Write;

use onceledger::{Claim, Error, Ledger, ManualClock, Payload, Request, Scope};

use crate::mount::Mounted;
use crate::support::{ANY, Scratch, WEEK, eventually, fill, granted, replayed};

/// A tmpfs, or the kind of filesystem that `FULL_DISK` names, with this many MiB free.
fn small_disk(path: &std::path::Path, mebibytes: u64) -> Mounted {
    match std::env::var("FULL_DISK") {
        Ok(kind) => Mounted::image(path, &kind, mebibytes),
        Err(_) => {
            Mounted::new(&["-t", "tmpfs", "-o", &format!("size={mebibytes}m")], "tmpfs", path)
        }
    }
}

/// Another program takes all the space.
fn hog(disk: &std::path::Path) -> std::fs::File {
    let mut hog = std::fs::File::create(disk.join("hog")).unwrap();
    for _ in 0..3 {
        while hog.write_all(&[0; 4096]).is_ok() {}
        let _ = hog.sync_all();
    }
    hog
}

/// Completes new keys until one is refused. Gives how many went in.
fn fill_up(scope: &Scope, prefix: &str) -> usize {
    let complete = |key: &usize| match scope.claim(format!("{prefix}{key}"), ANY) {
        Err(Error::Full) => false,
        claim => matches!(
            granted(claim).complete(Payload::raw([1; 600])),
            Ok(()) | Err(Error::ResultNotSaved(_))
        ),
    };
    let count = (0..1_000_000).take_while(complete).count();
    assert!(count < 1_000_000);
    count
}

#[test]
#[ignore = "mounts a filesystem, which needs root"]
fn a_full_filesystem_refuses_new_keys_and_recovers() {
    for segment_size in [256 << 10, 8 << 20] {
        let (scratch, clock) = (Scratch::new(), ManualClock::new());
        let disk = scratch.join("disk");
        let _mounted = small_disk(&disk, 12);
        let open = || {
            Ledger::builder()
                .clock(clock.clone())
                .segment_size(segment_size)
                .open(disk.join("ledger"))
                .unwrap()
        };
        let scope = open().scope("s");
        fill(&scope, 0..500);
        scope.ledger().compact().unwrap();
        let held = scope.claim_many((0..200).map(|key| (format!("held{key}"), ANY)));

        let hog = hog(&disk);
        fill_up(&scope, "a");
        for claim in held {
            let settled = granted(claim).complete(Payload::raw([1; 5000]));
            assert_matches!(settled, Ok(()) | Err(Error::ResultNotSaved(_)), "{settled:?}");
        }
        for scope in [scope.clone(), open().scope("s")] {
            assert!((0..500).all(|key| replayed::<u32>(scope.claim(key.to_string(), ANY)) == key));
            assert_matches!(scope.claim("held7", ANY), Ok(Claim::Completed(_)));
        }
        hog.set_len(0).unwrap();
        eventually("new keys go in", || scope.claim("after the hog", ANY).is_ok());

        // The ledger itself takes all the space, and gets it back as its keys expire.
        for round in ["b", "c", "d"] {
            let mut stored = 0;
            eventually("it holds many keys again", || {
                stored += fill_up(&scope, &format!("{round}{stored}-"));
                stored > 2000
            });
            clock.advance(WEEK);
        }
        assert!(scope.ledger().verify().unwrap().is_sound());
    }
}

#[test]
#[ignore = "mounts a filesystem, which needs root"]
fn a_filesystem_that_is_full_of_waiting_items_drains() {
    for is_shared in [false, true] {
        let scratch = Scratch::new();
        let disk = scratch.join("disk");
        let _mounted = small_disk(&disk, 40);
        let clock = ManualClock::new();
        let builder = Ledger::builder().clock(clock.clone());
        let open = || builder.clone().open(disk.join("ledger")).unwrap().scope("inbox");
        let (inbox, item) = (open(), Request::stored(&"x".repeat(1_000)).unwrap());
        let is_full = |key: &usize| match inbox.accept(key.to_string(), item.clone()) {
            Err(Error::Full) => true,
            accepted => accepted.map(|_| false).unwrap(),
        };
        let accepted = (0..100_000).find(is_full).unwrap();
        assert!(accepted > 2_000, "only {accepted} went in");
        drop(inbox);
        let _hog = is_shared.then(|| hog(&disk));

        let (inbox, mut left) = (open(), accepted);
        while left > 0 {
            let taken = inbox.take(50).unwrap_or_else(|error| panic!("{left} are left: {error}"));
            assert!(!taken.is_empty());
            left -= taken.len();
            let mut batch = inbox.ledger().batch();
            for attempt in taken {
                batch.complete(attempt, &());
            }
            batch.commit().into_iter().for_each(Result::unwrap);
        }
        assert!(inbox.ledger().verify().unwrap().is_sound());
        clock.advance(WEEK);
        let mut key = accepted;
        eventually("it takes many items again", || {
            while key < accepted + 2_000 && inbox.accept(key.to_string(), item.clone()).is_ok() {
                key += 1;
            }
            key == accepted + 2_000
        });
        println!("{accepted} items went in and out");
    }
}
