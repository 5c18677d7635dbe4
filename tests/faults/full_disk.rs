use std::io::Write;
use std::path::Path;
use std::process::Command;

use onceledger::{Claim, Error, Ledger, ManualClock, Payload, Scope};

use crate::support::{ANY, Scratch, WEEK, eventually, fill, granted, replayed};

struct Mounted<'a>(&'a Path);

impl<'a> Mounted<'a> {
    fn small_tmpfs(path: &'a Path) -> Self {
        std::fs::create_dir(path).unwrap();
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=12m", "tmpfs"])
            .arg(path)
            .status();
        assert!(mounted.unwrap().success());
        Self(path)
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("-l").arg(self.0).status();
    }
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
#[ignore = "mounts a tmpfs, which needs root"]
fn a_full_filesystem_refuses_new_keys_and_recovers() {
    for segment_size in [256 << 10, 8 << 20] {
        let (scratch, clock) = (Scratch::new(), ManualClock::new());
        let disk = scratch.join("disk");
        let _mounted = Mounted::small_tmpfs(&disk);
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

        // Another program takes all the space.
        let mut hog = std::fs::File::create(disk.join("hog")).unwrap();
        while hog.write_all(&[0; 4096]).is_ok() {}
        fill_up(&scope, "a");
        for claim in held {
            let settled = granted(claim).complete(Payload::raw([1; 5000]));
            assert!(matches!(settled, Ok(()) | Err(Error::ResultNotSaved(_))), "{settled:?}");
        }
        for scope in [scope.clone(), open().scope("s")] {
            assert!((0..500).all(|key| replayed::<u32>(scope.claim(key.to_string(), ANY)) == key));
            assert!(matches!(scope.claim("held7", ANY), Ok(Claim::Completed(_))));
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
